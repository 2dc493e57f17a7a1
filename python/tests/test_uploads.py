"""What becomes of a trace after a handler is given it."""

import email.utils
import os
import pickle
import random
import subprocess
import time
import tracemalloc
from pathlib import Path

import planedb
import pytest
from support import BINARY, PATIENCE, STORED, TRACE, Profiler, refusal, reply


def send(*arguments, **options):
    planedb.torch_handler(*arguments, **options)(Profiler())
    return planedb.flush(PATIENCE)


def kept(spool):
    return list(spool.glob("*/*.json"))


def test_arguments_override_the_environment(mock, monkeypatch, spool):
    for name, value in {"SERVER": mock.url, "RUN": "a", "RANK": "1", "TOKEN": "first"}.items():
        monkeypatch.setenv(f"PLANEDB_{name}", value)
    assert send()
    assert send(mock.url.removeprefix("http://") + "/", run="b &é", rank=0, labels={"n": 8}, token="second")

    first, second = mock.requests
    assert first.parameters.pop("source") == second.parameters.pop("source")
    assert first.parameters == {"run": "a", "rank": "1"}
    assert second.parameters == {"run": "b &é", "rank": "0", "label.n": "8"}
    assert [it.headers["Authorization"] for it in mock.requests] == ["Bearer first", "Bearer second"]
    assert first.body == TRACE.read_bytes()
    assert list(spool.iterdir()) == []


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({}, None),
        ({"SLURM_PROCID": "4"}, "4"),
        ({"SLURM_PROCID": "0", "OMPI_COMM_WORLD_RANK": "5"}, "5"),
        ({"SLURM_PROCID": "1", "RANK": "9"}, "9"),
        ({"RANK": "9", "PLANEDB_RANK": "0"}, "0"),
        ({"RANK": "-1"}, None),
        ({"PLANEDB_RANK": "", "RANK": "chief", "PMI_RANK": "2"}, "2"),
    ],
)
def test_the_rank_comes_from_the_innermost_launcher(mock, monkeypatch, variables, rank):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert send(mock.url)
    assert mock.requests[0].parameters.get("rank") == rank


def test_a_handler_pickles_and_does_not_show_its_token(mock):
    handler = pickle.loads(pickle.dumps(planedb.torch_handler(mock.url, token="hidden")))
    handler(Profiler())
    assert planedb.flush(PATIENCE)
    assert "hidden" not in repr(handler)


def test_the_job_does_not_wait_for_the_reply(mock, spool):
    mock.replies = [mock.held]
    planedb.torch_handler(mock.url)(Profiler())
    assert not planedb.flush(0)
    assert len(kept(spool)) == 1
    mock.released.set()
    assert planedb.flush(PATIENCE)
    assert kept(spool) == []


def test_a_file_is_streamed(server, tmp_path):
    padded = tmp_path / "padded.json"
    padded.write_text('[{"ph": "X", "name": "a", "ts": 1, "dur": 1, "pid": 1, "tid": 1}' + " " * (32 << 20) + "]")
    assert send(server.url)
    tracemalloc.start()
    planedb.torch_handler(server.url)(Profiler(padded))
    stored, (_, peak) = planedb.flush(PATIENCE), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert stored
    assert peak < 8 << 20


@pytest.mark.parametrize("failure", [b"", STORED[:-5], refusal(507, "disk_full"), reply(502, b"<html>"), reply(429)])
def test_a_failure_that_may_pass_is_retried_with_the_whole_file(mock, failure):
    mock.replies = [failure, STORED]
    seeded = random.getstate()
    assert send(mock.url)
    assert [it.body for it in mock.requests] == 2 * [TRACE.read_bytes()]
    assert random.getstate() == seeded


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_trace_even_in_a_flush(mock, as_date):
    not_before, arrivals = int(time.time()) + 3, []

    def busy(_):
        wait = email.utils.formatdate(not_before, usegmt=True) if as_date else 3
        return refusal(503, "busy", Retry_After=wait)

    mock.replies = [busy, lambda _: arrivals.append(time.time()) or STORED]
    planedb.torch_handler(mock.url)(Profiler())
    assert send(mock.url)
    assert len(arrivals) == 2
    assert min(arrivals) >= not_before - 0.01


def test_a_retry_after_beyond_our_patience_keeps_the_files_at_once(mock, spool):
    mock.replies = [refusal(429, "busy", Retry_After=3600)]
    assert not send(mock.url)
    assert not send(mock.url)
    assert (len(mock.requests), len(kept(spool))) == (1, 2)


def test_a_malformed_retry_after_leaves_the_backoff(mock):
    mock.replies = [refusal(503, "busy", Retry_After="soon"), STORED]
    assert send(mock.url)


def test_one_bad_trace_or_server_does_not_hold_up_the_rest(mock, nowhere):
    def answer(request):
        if request.parameters["run"] == "bad":
            return refusal(500, "internal")
        mock.released.set()
        return STORED

    mock.replies = [answer]
    for url, run in [(nowhere, "lost"), (mock.url, "bad"), (mock.url, "good")]:
        planedb.torch_handler(url, run=run)(Profiler())
    assert mock.released.wait(PATIENCE)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (refusal(400, "damaged_trace"), "because of damaged_trace"),
        (reply(401, b"who?"), "replied 401"),
        (reply(307, Location="/elsewhere"), "replied 307"),
        (reply(200, b"<html>Welcome</html>"), "not planedb's report"),
        (reply(200, {"traces": [], "skipped": []}), "names no trace"),
    ],
)
def test_a_refusal_is_not_retried_and_keeps_the_file(mock, spool, caplog, answer, reason):
    mock.replies = [answer, STORED]
    assert not send(mock.url, token="hidden")
    (file,) = kept(spool)
    assert file.read_bytes() == TRACE.read_bytes()
    assert reason in caplog.text and str(file) in caplog.text
    assert "hidden" not in caplog.text + file.with_name("send.sh").read_text()
    assert len(mock.requests) == 1
    assert send(mock.url)


def test_the_warnings_command_sends_the_same_trace(server, spool, monkeypatch, caplog):
    options = {"run": "-it's $odd", "rank": 2, "labels": {"a b": "c=d"}}
    monkeypatch.setenv("PLANEDB_RETRY_SECONDS", "0")
    server.kill()
    assert not send(server.url, **options)
    command = caplog.messages[-1].splitlines()[-1].strip()
    assert kept(spool)[0].with_name("send.sh").read_text().strip() == command

    server.start()
    (spool / "planedb").symlink_to(BINARY)
    subprocess.run(["/bin/sh", "-c", command], env=os.environ | {"PATH": str(spool)}, check=True)
    assert send(server.url, **options)
    rows = planedb.connect(server.url).query("SELECT run, rank, stat(labels, 'a b') AS label FROM traces").to_pylist()
    assert rows == [{"run": "-it's $odd", "rank": 2, "label": "c=d"}]


def test_a_bad_url_keeps_the_file(spool, caplog):
    assert not send("http://127.0.0.1:port")
    assert "bad_url" in caplog.text
    assert len(kept(spool)) == 1


def test_a_failed_export_is_a_warning(spool, monkeypatch, caplog):
    class Silent:
        def export_chrome_trace(self, path):
            pass

    class Partial:
        def export_chrome_trace(self, path):
            Path(path).write_text("[")
            raise OSError("disk full")

    planedb.torch_handler()(Silent())
    assert list(spool.iterdir()) == []
    planedb.torch_handler()(Partial())
    (file,) = kept(spool)
    monkeypatch.setenv("PLANEDB_SPOOL", str(file))
    assert not send()

    silent, partial, unwritable = caplog.messages
    assert "wrote no file" in silent
    assert "disk full" in partial and str(file.parent) in partial
    assert "NotADirectoryError" in unwritable
