# planedb and Grafana, with an example trace, for one machine. See docs/grafana.md.
name: planedb

services:
  planedb:
    build: .
    command: [serve]
    environment:
      # Anyone who reaches the port can read, write and delete. Set tokens before publishing it beyond loopback.
      PLANEDB_NO_AUTH: "true"
      PLANEDB_ALLOW_HOST: planedb
    ports:
      - 127.0.0.1:7460:7460
    volumes:
      - traces:/data
    restart: unless-stopped

  # Posts the example trace and exits. Posting it again changes nothing.
  example:
    build: .
    command: [ingest, /made-up.xplane.pb, --run, example, --server, "http://planedb:7460"]
    volumes:
      - ./examples/made-up.xplane.pb:/made-up.xplane.pb:ro
    healthcheck:
      disable: true
    depends_on:
      planedb:
        condition: service_healthy

  grafana:
    image: grafana/grafana:12.4.10
    environment:
      PLANEDB_SERVER: http://planedb:7460
      # Infinity refuses an empty token.
      PLANEDB_TOKEN: unused
      # Fetched in the background, so Grafana and the Flight SQL dashboards work without it.
      GF_PLUGINS_PREINSTALL: yesoreyeram-infinity-datasource@3.11.1
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      # Answer only as localhost, so that no web site can reach Grafana by pointing its own name here.
      GF_SERVER_ENFORCE_DOMAIN: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/planedb/flight/run.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/planedb:ro
      - grafana:/var/lib/grafana
    depends_on:
      example:
        condition: service_completed_successfully
    restart: unless-stopped

volumes:
  traces:
  grafana:
