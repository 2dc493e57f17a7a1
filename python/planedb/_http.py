"""One request to a server, with every failure as an `Error`."""

import contextlib
import json
from pathlib import Path
from typing import IO
from urllib.parse import urlencode

import urllib3
from urllib3 import exceptions

from ._errors import Error
from ._ingest import Options, Report, read_report

_BLOCK_BYTES = 1 << 20


class Server:
    """Keeps no connection between requests, so threads and forked processes can share it."""

    def __init__(self, url: str, token: str | None, timeout: float | None = 600) -> None:
        self.url = url
        self.token = token
        self._timeout = timeout

    def ingest(self, file: Path, options: Options, source: str) -> Report:
        with file.open("rb") as body:
            # With the length, a server can refuse at once. A pipe has none, and goes in chunks.
            length = {"Content-Length": str(file.stat().st_size)} if file.is_file() else {}
            headers = {"Content-Type": "application/octet-stream"} | length
            return read_report(self._post("ingest", options.url_parameters() | {"source": source}, headers, body))

    def query(self, sql: str, params_json: str) -> bytes:
        body = f'{{"sql": {json.dumps(sql)}, "params": {params_json}}}'.encode()
        return self._post("query", {"format": "arrow"}, {"Content-Type": "application/json"}, body)

    def _post(self, route: str, parameters: dict[str, str], headers: dict[str, str], body: bytes | IO[bytes]) -> bytes:
        if self.token:
            headers = headers | {"Authorization": f"Bearer {self.token.strip()}"}
        url = f"{self.url}/{route}?{urlencode(parameters, errors='replace')}"
        # urllib3 applies its `connect` limit to each block that it sends, too.
        timeout = urllib3.Timeout(connect=self._timeout and min(self._timeout, 60), read=self._timeout)
        try:
            with urllib3.PoolManager(blocksize=_BLOCK_BYTES, timeout=timeout, retries=False) as pool:
                reply = pool.urlopen("POST", url, body=body, headers=headers, redirect=False)
        except exceptions.LocationValueError as error:
            raise Error("bad_url", f"{self.url} is not a server's URL: {error}") from error
        except (exceptions.ProtocolError, exceptions.ReadTimeoutError, exceptions.DecodeError) as error:
            raise Error("broken_reply", f"{self.url} gave no whole reply: {error}") from error
        except exceptions.HTTPError as error:
            raise Error("unreachable", f"cannot reach {self.url}: {error.__cause__ or error}") from error
        if not 200 <= reply.status < 300:
            raise self._refusal(reply)
        return reply.data

    def _refusal(self, reply: urllib3.BaseHTTPResponse) -> Error:
        retry_after = None
        with contextlib.suppress(exceptions.InvalidHeader, ValueError, OverflowError):
            retry_after = urllib3.Retry().get_retry_after(reply)
        try:
            error = json.loads(reply.data)["error"]
            code, message = str(error["code"]), str(error["message"])
        except (ValueError, LookupError, TypeError):
            code, message = "unexpected_reply", f"{self.url} replied {reply.status}: {reply.data[:200]!r}"
        return Error(code, message, reply.status, retry_after)
