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

  # The rest is a cluster, with a store of its own in a bucket. See docs/scaling.md.
  # `docker compose up worker` starts it alone, and `docker compose --profile cluster down` stops it.
  s3:
    profiles: [cluster]
    # A fork of MinIO, whose own images were withdrawn.
    image: &silo pgsty/silo:RELEASE.2026-11-12T00-00-00Z
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: &key planedb
      MINIO_ROOT_PASSWORD: &secret only-an-example
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/cluster"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  # Creates the bucket and exits.
  bucket:
    profiles: [cluster]
    image: *silo
    entrypoint: [mc, mb, --ignore-existing, s3/traces]
    environment:
      MC_HOST_s3: http://planedb:only-an-example@s3:9000
    depends_on:
      s3: {condition: service_healthy}

  node-1: &node
    profiles: [cluster]
    build: .
    # With --local-events 0, even a query over one small trace goes to the workers.
    command: [serve, --no-auth, --workers, "worker:7461", --local-events, "0"]
    environment:
      PLANEDB_DATA: s3://traces/planedb
      PLANEDB_WORKER_TOKEN: only-for-example-workers
      AWS_ENDPOINT: http://s3:9000
      AWS_ACCESS_KEY_ID: *key
      AWS_SECRET_ACCESS_KEY: *secret
    ports: ["127.0.0.1:7471:7460"]
    depends_on:
      bucket: {condition: service_completed_successfully}
    restart: unless-stopped

  node-2:
    <<: *node
    ports: ["127.0.0.1:7472:7460"]

  # The name `worker` has an address for each replica.
  worker:
    <<: *node
    command: [worker, --listen, "0.0.0.0:7461"]
    deploy: {replicas: 2}
    ports: []
    # The image's check is a query, which only a node takes.
    healthcheck: {disable: true}
    # A worker exits unless a node has made the store.
    depends_on:
      node-1: {condition: service_healthy}
      node-2: {condition: service_healthy}

volumes:
  traces:
  grafana:
  s3:
