"""A store in a bucket: what its queries ask for, how workers share them, and the unit costs of docs/scaling.md."""

import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench import s3
from bench.measure import PLANEDB, TIME_BY_MODULE, Row, duration, in_turn, require, time_row, timed
from bench.server import Server, serve
from bench.serving import POINT_QUERY_ROUNDS, checked_query, fill, nonempty_query
from bench.workloads import CORPUS, ROOT, Workload, Workloads, scratch

ONE_RUN = "SELECT module, sum(dur_ns) AS ns FROM kernels WHERE run = '0' GROUP BY 1"
SMALL = Workload(ROOT / "examples" / "made-up.xplane.pb", 4_800_000)
TRACES_IN_A_RUN = 10


def in_runs(traces: int) -> list[str]:
    return [f"run={number // TRACES_IN_A_RUN}&rank={number % TRACES_IN_A_RUN}" for number in range(traces)]


def requests(counts: Counter[str]) -> int:
    return counts.total() - counts["bytes"]


def requests_for_one_run(workloads: Workloads) -> Iterator[Row]:
    """Those of a whole `planedb query` with nothing cached, so opening the store counts too."""
    few, many = (10, 30) if workloads.tiny else (100, 100_000)

    def count(bucket: str, port: int) -> int:
        with s3.Meter(port) as meter, s3.environment(meter.port) as env:
            command = [PLANEDB, "query", ONE_RUN, "--data", f"s3://{bucket}", "--format", "json"]
            SMALL.check(json.loads(subprocess.check_output(command, env=env)), TRACES_IN_A_RUN)
            return requests(meter.take())

    # In memory, where a million syncs take no time.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        resident = []
        for bucket, traces in (("few", few), ("many", many)):
            with serve(Path(folder, bucket)) as server:
                fill(server, SMALL.path.read_bytes(), in_runs(traces))
            with serve(Path(folder, bucket)) as server:
                require(server.query("SELECT count(*) AS n FROM traces") == [{"n": traces}], "traces are missing")
                resident.append(server.resident_bytes())
        with s3.folders_as_buckets(Path(folder)) as port:
            crowded, alone = count("many", port), count("few", port)
    measure = f"Requests for a run of {TRACES_IN_A_RUN} traces, among {many:,}"
    yield Row(measure, str(crowded), f"Among {few}: {alone}", f"{crowded / alone:.2f}", "1")
    yield Row(
        "A server's memory for each trace", f"{(resident[1] - resident[0]) / (many - few):,.0f} bytes", "", "", ""
    )


def shares_of_workers(store: str, workload: Workload, traces: int, count: int) -> list[int]:
    """The bytes that each worker reads from the bucket for one query."""
    with ExitStack() as stack:
        meters = [stack.enter_context(s3.Meter(s3.minio_port())) for _ in range(count)]
        environments = [stack.enter_context(s3.environment(meter.port)) for meter in meters]
        names = ",".join(stack.enter_context(serve(store, env, "worker")).address for env in environments)
        env = stack.enter_context(s3.environment(s3.minio_port()))
        server = stack.enter_context(serve(store, env | {"PLANEDB_WORKERS": names, "PLANEDB_LOCAL_EVENTS": "0"}))
        for meter in meters:
            meter.take()
        # This one reads every line.
        sql = "SELECT sum(dur_ns) FILTER (WHERE kind = 'kernel') AS ns FROM events"
        workload.check(server.query(sql), traces)
        return [meter.take()["bytes"] for meter in meters]


def queries(workloads: Workloads) -> Iterator[Row]:
    fleet, count = workloads.tiled("mi300", 28), 10 if workloads.tiny else 100
    store = s3.new_store()
    with ExitStack() as stack:
        local = stack.enter_context(serve(stack.enter_context(scratch())))
        remote = stack.enter_context(serve(store, stack.enter_context(s3.environment(s3.minio_port()))))
        for server in (local, remote):
            fill(server, fleet.path.read_bytes(), in_runs(count))
        rounds = 1 if workloads.tiny else POINT_QUERY_ROUNDS
        cold = timed(lambda: fleet.check(remote.query(ONE_RUN), TRACES_IN_A_RUN))
        yield Row("A run's first query from the bucket, on loopback", duration(cold.seconds), "", "", "")
        for name, sql in (
            ("Kernel time per module", ONE_RUN),
            ("`op_stats`", "SELECT * FROM op_stats WHERE run = '0'"),
        ):
            ours, theirs = in_turn(rounds, nonempty_query(remote, sql), nonempty_query(local, sql))
            yield time_row(f"{name} for a run, from a warm cache", ours, "From a folder", theirs, "2")
        ours, theirs = in_turn(rounds, *(partial(checked_query, it, fleet, count) for it in (remote, local)))
        yield time_row(
            f"Kernel time per module for {count} traces, from a warm cache", ours, "From a folder", theirs, "2"
        )

    large, one_trace = workloads.tiled("nsight"), s3.new_store()
    with s3.environment(s3.minio_port()) as env:
        subprocess.run([PLANEDB, "ingest", large.path, "--data", one_trace], env=env, check=True, capture_output=True)
    for name, data, workload, traces in ((f"{count} traces", store, fleet, count), ("one trace", one_trace, large, 1)):
        for workers in (2, 4):
            shares = shares_of_workers(data, workload, traces, workers)
            most = f"{max(shares) / sum(shares):.2f} of {sum(shares) / 1e6:.1f} MB"
            ratio = f"{max(shares) * workers / sum(shares):.2f}"
            yield Row(f"The most that one of {workers} workers reads, {name}", most, f"1/{workers}", ratio, "About 1")


def processor_seconds(server: Server, work: Callable[[], object]) -> float:
    before = server.processor_seconds()
    work()
    return server.processor_seconds() - before


def unit_costs(workloads: Workloads) -> Iterator[Row]:
    small = 3 if workloads.tiny else 200
    with s3.Meter(s3.minio_port()) as meter, s3.environment(meter.port) as env, serve(s3.new_store(), env) as server:
        meter.take()
        seconds = processor_seconds(server, partial(fill, server, SMALL.path.read_bytes(), in_runs(small)))
        counts = meter.take()
        made = f"{counts['PUT'] / small:.1f} PUT, {counts['GET'] / small:.1f} GET, {duration(seconds / small)} of CPU"
        yield Row("Storing a trace of 44 events in a bucket", made, "", "", "")

    kinds = [(name, workloads.tiled(name)) for name in ("mi300", "a100")] + [("jax", workloads.jax()[0])]
    for name, workload in kinds:
        with s3.environment(s3.minio_port()) as env, serve(s3.new_store(), env) as server:
            stored = processor_seconds(server, partial(server.upload, workload.path))
            events = server.query("SELECT events FROM runs")[0]["events"]
            workload.check(server.query(TIME_BY_MODULE))
            rounds, costs = 1 if workloads.tiny else 20, [f"{stored / events * 1e9:,.0f} ns to store"]
            for job, sql in (
                ("sum", "SELECT name, sum(dur_ns) FROM events GROUP BY 1"),
                ("`op_stats`", "FROM op_stats"),
            ):
                seconds = processor_seconds(server, partial(in_turn, rounds, nonempty_query(server, sql)))
                costs.append(f"{seconds / rounds / events * 1e9:,.0f} ns for {job}")
            yield Row(f"CPU for an event, {name}", ", ".join(costs), "", "", "")

    with s3.environment(s3.minio_port()) as env, serve(s3.new_store(), env) as server:
        for file in workloads.expected:
            server.upload(CORPUS / file)
        sql = """SELECT count(*) AS traces, min(bytes) AS least, median(bytes) AS median, max(bytes) AS most
                 FROM (SELECT stored_bytes::DOUBLE / events AS bytes FROM traces WHERE events >= 10000)"""
        (row,) = server.query(sql)
        sizes = f"median {row['median']:.0f}, from {row['least']:.0f} to {row['most']:.0f}"
        yield Row(f"Stored bytes for an event, {row['traces']} real traces of 10,000 or more", sizes, "", "", "")
