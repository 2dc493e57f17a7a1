"""Recording into a store, and to a server that is not always up."""

import socket
import subprocess
from contextlib import contextmanager

import pytest
from rig import JOB, PATIENCE_SECONDS, PLANEDB, TIME_BY_OP, training, wait_until

SMALL_TRACES = ["--trace-records", 500, "--flush-ms", 20]
# Enough for several of those.
STEPS_FOR_CUTS = 200


@pytest.fixture
def address():
    """A loopback port that stays ours while no server is on it. It refuses connections, as it is only bound."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def store(rig):
    return ["--data", rig.folder / "store"]


@pytest.fixture
def server(address):
    return ["--server", f"http://{address}"]


@pytest.fixture
def spooled(rig, server):
    return [*server, "--spool", rig.folder / "spool"]


@pytest.fixture
def serving(rig, address, store):
    @contextmanager
    def serve():
        log = rig.folder / "server.log"
        with log.open("w") as stderr:
            process = subprocess.Popen(
                [PLANEDB, "serve", *store, "--listen", address], stderr=stderr, env=rig.environment
            )
        try:
            wait_until(lambda: "http://" in log.read_text() or process.poll() is not None, "the server")
            assert process.poll() is None, log.read_text()
            yield
        finally:
            process.terminate()
            process.wait(PATIENCE_SECONDS)

    return serve


def test_into_a_store(rig, store):
    with rig.start(JOB, "endless", to=store, options=["--run", "baseline", *SMALL_TRACES], env={"RANK": "2"}):
        rig.await_steps(STEPS_FOR_CUTS)
        rig.finish()
    assert rig.query(TIME_BY_OP, store) == training(rig.progress().steps)
    assert rig.query("SELECT DISTINCT run, rank, host IS NOT NULL FROM traces", store) == [("baseline", 2, True)]


def test_no_trace_is_lost_while_the_server_is_down(rig, server, spooled, serving):
    def stored_steps():
        return rig.value("SELECT count(*) FROM kernels WHERE op = 'reduce.3'", server)

    with rig.start(JOB, "endless", to=spooled, options=["--run", "baseline", *SMALL_TRACES]):
        with serving():
            rig.while_running(stored_steps, "a trace on the server")
        missed = rig.await_steps(STEPS_FOR_CUTS).steps
        with serving():
            rig.while_running(lambda: stored_steps() >= missed, "the spooled traces")
            rig.finish()
            assert rig.query(TIME_BY_OP, server) == training(rig.progress().steps)
            assert rig.query("SELECT run FROM runs", server) == [("baseline",)]


def test_the_next_job_sends_what_an_earlier_one_left(rig, server, spooled, serving):
    rig.record(JOB, "steps", 2, to=spooled, options=["--run", "earlier"])
    with serving():
        rig.record(JOB, "steps", 1, to=spooled, options=["--run", "later"])
        by_run = rig.query("SELECT run, count(*) FROM kernels GROUP BY 1 ORDER BY 1", server)
    assert by_run == [("earlier", 6), ("later", 3)]


def test_a_full_spool_loses_traces_and_says_so(rig, spooled):
    rig.record(JOB, "steps", 2, to=spooled, options=["--spool-mib", 0])
    assert len(rig.messages("spool is full")) == 1
    assert list((rig.folder / "spool").rglob("*.zst")) == []
