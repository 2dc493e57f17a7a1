"""Import, exit and fork. Each program runs under `-W error`."""

import subprocess
import sys

import pytest
from support import STORED, refusal


def test_import_brings_in_nothing_heavy_and_sending_only_urllib3(mock):
    program = f"""
import sys, threading, planedb
def heavy():
    return sorted(sys.modules.keys() & {{"pyarrow", "numpy", "pandas", "polars", "torch", "jax", "paddle", "urllib3"}})
print(heavy(), threading.active_count())
from support import Profiler
planedb.torch_handler({mock.url!r})(Profiler())
print(planedb.flush(), heavy())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["[] 1", "True ['urllib3']"]


def test_exit_waits_for_retries_even_after_an_exception(mock, spool, python):
    mock.replies = [refusal(503, "busy"), STORED]
    python("planedb.torch_handler()(Profiler()); 1 / 0", status=1, PLANEDB_SERVER=mock.url)
    assert len(mock.requests) == 2
    assert list(spool.iterdir()) == []


@pytest.mark.parametrize("hangs", [False, True])
def test_exit_gives_up_on_a_server_that_is_down_or_hangs(mock, nowhere, spool, python, hangs):
    mock.replies = [mock.held]
    program = "for _ in range(2): planedb.torch_handler()(Profiler())"
    done = python(program, PLANEDB_SERVER=mock.url if hangs else nowhere, PLANEDB_EXIT_SECONDS="0.3")
    files = list(spool.glob("*/*.json"))
    assert [done.stderr.count(f"planedb ingest {file} ") for file in files] == [1, 1]
    assert "Traceback" not in done.stderr


def test_a_trace_from_a_later_exit_hook_is_sent_or_named(mock, spool):
    program = f"""
import atexit
atexit.register(lambda: planedb.torch_handler({mock.url!r})(Profiler()))
import planedb
from support import Profiler
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    # Some versions of Python start no thread during exit.
    named = [file for file in spool.glob("*/*.json") if str(file) in done.stderr]
    assert len(mock.requests) + len(named) == 1


def test_a_forked_child_sends_its_own_traces_and_not_its_parents(mock, spool, python):
    mock.replies = [refusal(503, "busy", Retry_After=1), STORED]
    program = """
import os, sys, warnings
warnings.filterwarnings("ignore", ".*multi-threaded")
planedb.torch_handler(run="parent")(Profiler())
if os.fork() == 0:
    planedb.torch_handler(run="child")(Profiler())
    sys.exit()
assert os.wait()[1] == 0
"""
    done = python(program, PLANEDB_SERVER=mock.url)
    assert sorted(it.parameters["run"] for it in mock.requests[1:]) == ["child", "parent"]
    assert list(spool.iterdir()) == []
    assert "not sent" not in done.stderr


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_multiprocessing_child_flushes_before_it_ends(mock, spool, python, method):
    mock.replies = [refusal(503, "busy"), STORED]
    program = f"""
import multiprocessing
child = multiprocessing.get_context({method!r}).Process(target=planedb.torch_handler(), args=(Profiler(),))
child.start()
child.join()
"""
    python(program, PLANEDB_SERVER=mock.url)
    assert len(mock.requests) == 2
    assert list(spool.iterdir()) == []
