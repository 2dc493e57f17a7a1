"""A planedb server on a free loopback port."""

import http.client
import json
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.measure import PLANEDB, Cost, Rows, require, run


class Server:
    def __init__(self, address: str) -> None:
        self.address = address
        self._connection = http.client.HTTPConnection(address)
        self._connection.connect()
        self._connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def post(self, path: str, body: bytes) -> Any:
        self._connection.request("POST", path, body)
        reply = self._connection.getresponse()
        content = reply.read()
        require(reply.status in (200, 201), f"{path} replied {reply.status}: {content[:500]!r}")
        return json.loads(content)

    def get(self, path: str) -> bytes:
        self._connection.request("GET", path)
        reply = self._connection.getresponse()
        require(reply.status == 200, f"{path} replied {reply.status}")
        return reply.read()

    def query(self, sql: str) -> Rows:
        rows: Rows = self.post("/query", sql.encode())
        return rows

    def upload(self, trace: Path) -> Cost:
        return run(["curl", "--fail", "--noproxy", "*", "-X", "POST", "-T", trace, f"http://{self.address}/ingest"])


@contextmanager
def serve(data: Path) -> Iterator[Server]:
    command = [PLANEDB, "serve", "--data", str(data), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            address = next(line for line in process.stderr if "http://" in line).split("http://")[1].strip()
            log = threading.Thread(target=process.stderr.read)
            log.start()
            yield Server(address)
        finally:
            process.terminate()
        log.join()
