"""S3 servers on loopback, and a relay that counts what passes to one."""

import os
import re
import socket
import socketserver
import subprocess
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.measure import require
from bench.workloads import CACHE, scratch

KEY, SECRET = "planedb-test", "planedb-test-secret"
REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1\.1\r\n")
WHOLE = b"HTTP/1.1 200 OK"


def minio_port() -> int:
    """That of the server which `.ci/s3` has started."""
    return int(os.environ["PLANEDB_TEST_S3_PORT"])


def new_store() -> str:
    return f"s3://traces/bench/{uuid.uuid4()}"


@contextmanager
def environment(port: int) -> Iterator[dict[str, str]]:
    """For a process with an empty cache. It names the keys and the endpoint, so that no others are looked for."""
    with scratch() as cache:
        keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        yield keys | {"AWS_ENDPOINT": f"http://127.0.0.1:{port}", "PLANEDB_CACHE": str(cache)}


@contextmanager
def folders_as_buckets(root: Path) -> Iterator[int]:
    """Has rclone serve each folder in `root` as a bucket, which spares copying a million files. Gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--addr", f"127.0.0.1:{port}", "--auth-key", f"{KEY},{SECRET}", "--read-only", "--config", "", "--quiet"]
    with subprocess.Popen([CACHE / "rclone" / "bin" / "rclone", "serve", "s3", root, *options], env={}) as process:
        try:
            while True:
                require(process.poll() is None, "rclone did not start")
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


class Meter(socketserver.ThreadingTCPServer):
    """Passes connections on to a port."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port: int = self.socket.getsockname()[1]
        self._upstream = upstream
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take(self) -> Counter[str]:
        """The requests by method since the last call, and as `bytes` what came back."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        with socket.create_connection(("127.0.0.1", self._upstream)) as server:
            threading.Thread(target=self._pump, args=(server, request, True), daemon=True).start()
            self._pump(request, server, False)

    def _pump(self, source: socket.socket, sink: socket.socket, is_reply: bool) -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                with self._lock:
                    if is_reply:
                        self._counts["bytes"] += len(chunk)
                    elif request := REQUEST.match(chunk):
                        self._counts[request[1].decode()] += 1
                # rclone sends a range with the status of a whole file, which object_store rightly refuses.
                if chunk.startswith(WHOLE) and b"\r\nContent-Range: " in chunk.partition(b"\r\n\r\n")[0]:
                    chunk = b"HTTP/1.1 206 Partial Content" + chunk.removeprefix(WHOLE)
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)
