"""The two ways in which trouble is told: an exception for a caller who waits, a warning for a job that must go on."""

import contextlib
import logging


class Error(Exception):
    """A query or an ingest failed.

    `code` is the server's, such as `bad_sql`, or else `unreachable`, `broken_reply`, `unexpected_reply`, `bad_url`,
    `no_binary` or `command_failed`. `status` is the HTTP status of a refusal, and `retry_after` the seconds for
    which it asked to be left alone.
    """

    def __init__(self, code: str, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.status = status
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def warn(message: str) -> None:
    """Never raises. It logs, since jobs commonly silence Python's `warnings` or turn them into exceptions."""
    with contextlib.suppress(Exception):
        logging.getLogger("planedb").warning("planedb: %s", message)
