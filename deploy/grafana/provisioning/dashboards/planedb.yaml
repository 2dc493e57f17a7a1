apiVersion: 1
providers:
  - name: planedb
    folder: planedb
    type: file
    options:
      path: /etc/grafana/planedb/flight

  - name: planedb over HTTP
    folder: planedb over HTTP
    type: file
    options:
      path: /etc/grafana/planedb/http
