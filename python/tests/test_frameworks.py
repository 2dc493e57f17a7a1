"""Real jobs on the CPU, and a real server."""

import importlib.util
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import planedb
import pytest
from support import PATIENCE, read_until

needs_paddle = pytest.mark.skipif(not importlib.util.find_spec("paddle"), reason="paddlepaddle is not installed")
JOBS = [
    pytest.param("torch", "kineto", "op = 'aten::addmm'", [1, 2, 4, 5, 7, 8], id="torch"),
    pytest.param("jax", "xplane", "module = 'jit_train_step'", [0, 1, 2, 3, 4, 5], id="jax"),
    pytest.param("paddle", "paddle", "phase = 'backward'", [1, 2, 4, 5, 7, 8], id="paddle", marks=needs_paddle),
]


@pytest.mark.parametrize(("framework", "format", "work", "steps"), JOBS)
def test_a_job_outlives_its_server_and_loses_no_trace(server, spool, framework, format, work, steps):
    db = planedb.connect(server.url)
    env = os.environ | {"PLANEDB_SERVER": server.url, "PLANEDB_RUN": "job", "RANK": "3"}
    command = [sys.executable, Path(__file__).parent / f"jobs/{framework}_job.py"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=env, text=True, bufsize=1, **pipes) as job:
        read_until(job.stdout, "cycle done")
        deadline = time.monotonic() + PATIENCE
        while not db.query("SELECT * FROM traces"):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        server.kill()
        job.stdin.write("\n")
        read_until(job.stderr, "will try again")
        read_until(job.stdout, "cycle done")
        server.start()
        _, complaints = job.communicate(timeout=PATIENCE)
    assert job.returncode == 0, complaints

    traces = db.query("SELECT run, rank, host, format, stat(labels, 'lr') AS lr FROM traces").to_pylist()
    assert traces == 3 * [{"run": "job", "rank": 3, "host": socket.gethostname(), "format": format, "lr": "0.1"}]
    found = db.query(f"SELECT DISTINCT step FROM events WHERE {work} ORDER BY 1").to_arrow()
    assert found["step"].to_pylist() == steps
    assert list(spool.iterdir()) == []


def test_the_rank_of_a_torch_process_group_outranks_the_launcher(server, python):
    program = """
import torch.distributed
from torch.testing._internal.distributed.fake_pg import FakeStore
torch.distributed.init_process_group("fake", store=FakeStore(), rank=5, world_size=8)
planedb.torch_handler()(Profiler())
"""
    python(program, PLANEDB_SERVER=server.url, SLURM_PROCID="0")
    assert planedb.connect(server.url).query("SELECT rank FROM traces").to_pylist() == [{"rank": 5}]


def test_jax_passes_on_the_blocks_exception_and_contains_its_own(server, spool, python):
    program = """
import jax
with planedb.jax_trace(run="outer"):
    with planedb.jax_trace(run="inner"):
        jax.numpy.ones(3).block_until_ready()
        raise SystemExit(7)
"""
    done = python(program, status=7, PLANEDB_SERVER=server.url)
    assert "cannot start JAX's profiler (RuntimeError: Profile has already been started" in done.stderr
    assert planedb.connect(server.url).query("SELECT run FROM traces").to_pylist() == [{"run": "outer"}]
    assert list(spool.iterdir()) == []
