import os
import socket
import subprocess
import sys
import threading

import pytest
from planedb import _settings, _uploads
from support import BINARY, PATIENCE, ROOT, Mock, Server


@pytest.fixture
def nowhere():
    """A URL that refuses connections: its port is ours, and does not listen."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def spool(tmp_path):
    (tmp_path / "spool").mkdir()
    return tmp_path / "spool"


@pytest.fixture(autouse=True)
def isolated(monkeypatch, nowhere, spool):
    """Keeps each test from the user's settings, the default server and other tests' uploads."""
    for name in list(os.environ):
        if name.startswith("PLANEDB_") or name in _settings._LAUNCHER_RANKS:
            monkeypatch.delenv(name)
    monkeypatch.setenv("PLANEDB_BINARY", BINARY)
    monkeypatch.setenv("PLANEDB_SERVER", nowhere)
    monkeypatch.setenv("PLANEDB_SPOOL", str(spool))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT / "python"), str(ROOT / "python/tests")]))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    _uploads._start_afresh()
    yield
    monkeypatch.setenv("PLANEDB_EXIT_SECONDS", "0")
    _uploads._uploader.finish()


@pytest.fixture
def server(tmp_path, isolated):
    server = Server(tmp_path / "data")
    yield server
    server.kill()


@pytest.fixture
def mock():
    with Mock() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.released.set()
        mock.shutdown()


@pytest.fixture
def python():
    """Runs a program under `-W error`, with `planedb` and `Profiler` at hand."""

    def run(program, status=0, **env):
        program = f"import planedb\nfrom support import Profiler\n{program}"
        command = [sys.executable, "-W", "error", "-c", program]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status, done.stderr
        return done

    return run
