"""How each of Grafana's two data sources is told to run a query."""

import textwrap
from typing import Protocol

from .model import Column, Json


class Source(Protocol):
    """`reference` names a source in `provisioning/datasources`."""

    name: str
    title: str
    reference: Json

    def target(self, sql: str, columns: list[Column], series: bool) -> Json:
        """A panel's query. With `series`, its text columns tell time series apart."""

    def options(self, sql: str) -> Json:
        """A variable's query."""


class Flight:
    """The InfluxDB source in SQL mode, which speaks Arrow Flight SQL."""

    name = "flight"
    title = "planedb"
    reference: Json = {"type": "influxdb", "uid": "planedb"}

    def target(self, sql: str, columns: list[Column], series: bool) -> Json:
        shape = "time_series" if series else "table"
        return {"refId": "A", "editorMode": "code", "rawQuery": True, "format": shape, "rawSql": _tidy(sql)}

    def options(self, sql: str) -> Json:
        return {"refId": "variable", "query": _tidy(sql)}


class Http:
    """The Infinity plugin, which posts to `/query`."""

    name = "http"
    title = "planedb over HTTP"
    reference: Json = {"type": "yesoreyeram-infinity-datasource", "uid": "planedb-http"}

    def target(self, sql: str, columns: list[Column], series: bool) -> Json:
        return {
            "refId": "A",
            "type": "json",
            "source": "url",
            "parser": "backend",
            "format": "timeseries" if series else "table",
            "url": "/query",
            "url_options": {
                "method": "POST",
                "body_type": "raw",
                "body_content_type": "text/plain",
                "data": _tidy(sql),
            },
            "root_selector": "",
            "columns": [{"selector": it.name, "text": it.name, "type": it.type} for it in columns],
        }

    def options(self, sql: str) -> Json:
        query = self.target(sql, [Column("choice")], series=False)
        return {"refId": "variable", "queryType": "infinity", "infinityQuery": query}


def _tidy(sql: str) -> str:
    return textwrap.dedent(sql).strip()


SOURCES: list[Source] = [Flight(), Http()]
