"""The source of the Grafana dashboards. `python3 -m deploy.dashboards` writes their JSON."""
