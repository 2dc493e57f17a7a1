"""Uploads and queries on a running server."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import peers
from bench.measure import TIME_BY_MODULE, Cost, Row, duration, in_turn, require, time_row, timed
from bench.server import Server, serve
from bench.workloads import ROOT, Workload, Workloads, scratch

POINT_QUERY_ROUNDS = 51


def checked_query(server: Server, workload: Workload, traces: int = 1) -> Cost:
    return timed(lambda: workload.check(server.query(TIME_BY_MODULE), traces))


def nonempty_query(server: Server, sql: str) -> Callable[[], Cost]:
    return lambda: timed(lambda: require(server.query(sql), f"no rows from {sql}"))


def fill(server: Server, content: bytes, parameters: list[str]) -> None:
    def post(share: list[str]) -> None:
        connection = Server(server.address)
        for parameter in share:
            connection.post(f"/ingest?{parameter}", content)

    with ThreadPoolExecutor() as pool:
        list(pool.map(post, [parameters[first::4] for first in range(4)]))


def one_trace(workloads: Workloads) -> Iterator[Row]:
    def upload(workload: Workload) -> Cost:
        with scratch() as data, serve(data) as server:
            cost = server.upload(workload.path)
            checked_query(server, workload)
        return cost

    for name in ("mi300", "v100", "a100"):
        workload = workloads.tiled(name)
        posted, ingested = in_turn(workloads.rounds, partial(upload, workload), workload.ingest)
        yield time_row(f"`POST /ingest`, {name}", posted, "The command line", ingested, "1.2")

    workload = workloads.tiled("mi300")
    with scratch() as data, serve(data) as server:
        server.upload(workload.path)
        kernel_stats = partial(peers.xprof_rs, "get_kernel_stats", workload.path)
        ours, theirs = in_turn(2 * workloads.rounds + 1, partial(checked_query, server, workload), kernel_stats)
    yield time_row("Kernel time per module, mi300", ours, "`xprof-rs get_kernel_stats`", theirs, "0.2")


def point_queries(server: Server) -> dict[str, str]:
    """Around a launch in the middle of the store's one trace. Each returns every column."""
    (kernel,) = server.query("SELECT * FROM kernels WHERE id > (SELECT avg(id) FROM kernels) ORDER BY id LIMIT 1")
    trace = kernel["trace_id"]
    (call,) = server.query(f"SELECT * FROM events WHERE id = {kernel['launch_id']}")
    window = f"line_id = {call['line_id']} AND start_ns BETWEEN {call['start_ns']} AND {call['start_ns'] + 1_000_000}"
    return {
        "A 1 ms window on one line": f"SELECT * FROM events WHERE trace_id = '{trace}' AND {window}",
        "`ancestors`": f"SELECT * FROM ancestors('{trace}', {kernel['id']})",
        "A small subtree": f"SELECT * FROM descendants('{trace}', {call['id']})",
    }


def large_store(workloads: Workloads) -> Iterator[Row]:
    """A trace of a million events, alone and beside 1,000 traces of 100,000."""
    probe, filler = workloads.tiled("mi300", 280), workloads.tiled("mi300", 28)
    count = 3 if workloads.tiny else 1000
    with scratch() as small_data, scratch() as large_data:
        with serve(large_data) as large:
            fill(large, filler.path.read_bytes(), [f"run=fleet&rank={rank}" for rank in range(count)])
        with serve(small_data) as small, serve(large_data) as large:
            first = checked_query(large, filler, count)
            (later,) = in_turn(workloads.rounds, partial(checked_query, large, filler, count))
            events = large.query("SELECT events FROM runs")[0]["events"]
            measure = f"Kernel time per module, {count:,} traces and {events / 1e6:.0f} million events"
            yield Row(measure, f"{duration(later.seconds)}; {duration(first.seconds)} after a restart", "", "", "1 s")

            small.upload(probe.path)
            large.upload(probe.path)
            for name, sql in point_queries(small).items():
                rounds = 1 if workloads.tiny else POINT_QUERY_ROUNDS
                crowded, alone = in_turn(rounds, nonempty_query(large, sql), nonempty_query(small, sql))
                yield time_row(f"{name}, in that store", crowded, "Alone", alone, "2, and 10 ms")


def many_small_traces(workloads: Workloads) -> Iterator[Row]:
    count = 3 if workloads.tiny else 10_000
    content = (ROOT / "examples" / "made-up.xplane.pb").read_bytes()
    sql = "SELECT module, sum(dur_ns) FROM kernels WHERE run = '0' GROUP BY 1"
    with scratch() as small_data, scratch() as large_data:
        with serve(large_data) as large:
            fill(large, content, [f"run={run}" for run in range(count)])
        start = time.perf_counter()
        with serve(large_data) as large:
            require(large.query("SELECT count(*) AS n FROM traces") == [{"n": count}], "traces are missing")
            yield Row(f"Start and first answer, {count:,} traces", duration(time.perf_counter() - start), "", "", "2 s")
            with serve(small_data) as small:
                fill(small, content, ["run=0"])
                rounds = 1 if workloads.tiny else POINT_QUERY_ROUNDS
                crowded, alone = in_turn(rounds, nonempty_query(large, sql), nonempty_query(small, sql))
        yield time_row("A query on one run, in that store", crowded, "Alone", alone, "2")
