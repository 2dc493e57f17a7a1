# Grafana fills in PLANEDB_SERVER and PLANEDB_TOKEN from its environment. The dashboards name these sources by uid.
apiVersion: 1
datasources:
  - name: planedb
    uid: planedb
    type: influxdb
    access: proxy
    url: $PLANEDB_SERVER
    jsonData:
      version: SQL
      dbName: planedb
      # This, and not the URL's scheme, decides whether the connection uses TLS.
      insecureGrpc: true
    secureJsonData:
      token: $PLANEDB_TOKEN

  - name: planedb over HTTP
    uid: planedb-http
    type: yesoreyeram-infinity-datasource
    access: proxy
    url: $PLANEDB_SERVER
    jsonData:
      auth_method: bearerToken
      allowedHosts: [$PLANEDB_SERVER]
      timeoutInSeconds: 300
    secureJsonData:
      bearerToken: $PLANEDB_TOKEN
