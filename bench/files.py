"""Ingest and queries over files, on the command line."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import peers
from bench.measure import PLANEDB, TIME_BY_MODULE, Cost, Row, duration, in_turn, memory_row, require, run, time_row
from bench.workloads import CORPUS, ROOT, TILED, Workload, Workloads, scratch

OVERVIEW = "`xprof-rs get_overview`"


def query_kernels(workload: Workload) -> Cost:
    command = [PLANEDB, "query", TIME_BY_MODULE, str(workload.path), "--format", "json"]
    return run(command, lambda output: workload.check(json.loads(output)))


def query_steps(steps: int, workload: Workload) -> Cost:
    """A job on the CPU has ops and no kernels, so each of its steps must have the ops of its module."""
    sql = "SELECT step, sum(self_ns) FROM events WHERE kind = 'device_op' AND module = 'jit_train_step' GROUP BY 1"

    def check(output: bytes) -> None:
        require({row["step"] for row in json.loads(output)} == set(range(steps)), "the JAX job's steps are wrong")

    return run([PLANEDB, "query", sql, workload.path, "--format", "json"], check)


def xplane(workloads: Workloads) -> Iterator[Row]:
    jax, steps = workloads.jax()
    for name, workload in [("v100", workloads.tiled("v100")), ("mi300", workloads.tiled("mi300")), ("jax", jax)]:
        query = partial(query_steps, steps, jax) if workload is jax else partial(query_kernels, workload)
        overview = partial(peers.xprof_rs, "get_overview", workload.path)
        queried, ingested, peer = in_turn(workloads.rounds, query, workload.ingest, overview)
        yield time_row(f"Query from the file, {name}", queried, OVERVIEW, peer, "0.5")
        yield time_row(f"Ingest, {name}", ingested, OVERVIEW, peer, "1")
        yield time_row(f"Ingest, {name}", ingested, "XProf's Events DB", peers.events_db(workload.path), "0.14")
        yield memory_row(f"Ingest's memory, {name}", ingested, OVERVIEW, peer, "0.7")


def real_xplanes(workloads: Workloads) -> Iterator[Row]:
    """The corpus's files as they are. Unlike a repeated trace, they show the fixed costs."""
    idle = partial(run, [PLANEDB, "query", "SELECT 1", ROOT / "examples" / "made-up.xplane.pb"])
    for source in sorted((CORPUS / "xplane").glob("*.xplane.pb")):
        expected = workloads.expected.get(f"xplane/{source.name}", {})
        # xprof-rs gives no overview of the TPU traces, which have no kernels.
        if not expected.get("kernel_ns"):
            continue
        # xprof-rs reads every file in a trace's folder.
        with scratch() as folder:
            workload = Workload(Path(shutil.copy(source, folder)), expected["kernel_ns"])
            overview = partial(peers.xprof_rs, "get_overview", workload.path)
            queried, least, peer = in_turn(4 * workloads.rounds + 1, partial(query_kernels, workload), idle, overview)
        name = f"{source.name.removesuffix('.xplane.pb')}, {source.stat().st_size / 1e6:.1f} MB"
        yield time_row(f"Query from the file, {name}", queried, OVERVIEW, peer, "1")
        yield time_row("`SELECT 1` on a tiny trace, which no query can beat", least, OVERVIEW, peer, "")


def kineto(workloads: Workloads) -> Iterator[Row]:
    workload = workloads.tiled("a100")
    ingested, peer = in_turn(workloads.rounds, workload.ingest, partial(peers.gzip, workload.path))
    yield time_row("Ingest, a100", ingested, "`gzip -1`", peer, "0.25")
    yield Row("Ingest's memory, a100", f"{ingested.mebibytes:.0f} MiB", "", "", "300 MiB")


def nsight(workloads: Workloads) -> Iterator[Row]:
    workload = workloads.tiled("nsight")
    ingested, peer = in_turn(min(workloads.rounds, 3), workload.ingest, partial(peers.sqlite_scan, workload.path))
    yield time_row("Ingest, nsight", ingested, "Python's scan", peer, "0.33")


def scaling(workloads: Workloads) -> Iterator[Row]:
    for name, (_, copies) in TILED.items():
        large, small = in_turn(
            workloads.rounds, workloads.tiled(name).ingest, workloads.tiled(name, copies // 10).ingest
        )
        yield time_row(f"Ten times the events, {name}", large, "A tenth", small, "11")
        yield memory_row(f"Ten times the events, {name}", large, "A tenth", small, "11")
    huge = workloads.over_two_gigabytes()
    cost, gigabytes = huge.ingest(), huge.path.stat().st_size / 1e9
    yield Row(
        f"Ingest, {gigabytes:.1f} GB XPlane", f"{duration(cost.seconds)}, {cost.mebibytes:.0f} MiB", "", "", "loads"
    )
