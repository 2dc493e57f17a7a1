"""A trace that is larger than memory, and a server's memory under steady load."""

import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from bench.measure import PLANEDB, TIME_BY_MODULE, Row, query_store, require, run, time_row
from bench.server import Server, serve
from bench.workloads import Workloads, scratch

CAP_BYTES = 2 << 30
# Copies of mi300 that make 100 million events.
COPIES = 27_500
CLIENTS = 8
LOAD_SECONDS = 600
FIXED_STORE_SECONDS = 150
# Any wrong parent, time or attribution changes one of these.
DIGEST = """SELECT kind, module, op, count(*) AS events, sum(id % 1009 * (coalesce(parent_id, 0) % 1013)) AS parents,
    sum(id % 1009 * (start_ps % 1013 + self_ns % 1019 + depth)) AS times
    FROM events GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""


@contextmanager
def capped(limit: int) -> Iterator[list[str]]:
    """Gives the start of a command that runs in a cgroup with this much memory, page cache included, and no swap."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" not in groups:
        yield ["systemd-run", "--user", "--scope", "--quiet", "-p", f"MemoryMax={limit}", "-p", "MemorySwapMax=0"]
        return
    # With cgroup v1, which needs root, the group is a child of this process's own.
    group = Path(f"/sys/fs/cgroup/memory{groups['memory']}/planedb-bench-{os.getpid()}")
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(limit))
        (group / "memory.swappiness").write_text("0")
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        group.rmdir()


def spilling(workloads: Workloads) -> Iterator[Row]:
    workload = workloads.tiled("mi300", COPIES)
    ingest = [PLANEDB, "ingest", str(workload.path), "--data"]
    with scratch() as free, scratch() as confined:
        roomy = run([*ingest, free, "--ingest-memory-mib", "1000000"])
        if workloads.tiny:
            tight = run([*ingest, confined, "--ingest-memory-mib", "1"])
        else:
            with capped(CAP_BYTES) as cap:
                tight = run([*cap, *ingest, confined, "--ingest-memory-mib", str(CAP_BYTES >> 21)])
        workload.check(query_store(TIME_BY_MODULE, confined))
        digest = query_store(DIGEST, confined)
        require(digest == query_store(DIGEST, free), "spilling changed the rows")
    title = f"Ingest of {sum(row['events'] for row in digest) / 1e6:.0f} million events in {CAP_BYTES >> 30} GiB"
    yield time_row(title, tight, f"In the {roomy.mebibytes / 1024:.1f} GiB that it takes uncapped", roomy, "2")


def post_and_delete(address: str, serials: Iterator[int], until: float, is_kept: Callable[[int], bool]) -> None:
    server = Server(address)
    while time.monotonic() < until:
        serial = next(serials)
        kernel = {"type": "kernel", "name": "k", "dur_ns": serial}
        events = (json.dumps({**kernel, "start_ns": 17 * 10**17 + at * serial}) for at in range(serial % 200 + 1))
        (trace,) = server.post(f"/ingest?run={serial % 7}", "\n".join(events).encode())["traces"]
        if not is_kept(serial):
            server.delete(f"/traces/{trace['trace_id']}")


def steady_load(workloads: Workloads) -> Iterator[Row]:
    """The first store grows, and its traces are cached. The second keeps only its first traces."""
    yield memory_under_load("one in 64 kept", 2 if workloads.tiny else LOAD_SECONDS, lambda serial: serial % 64 == 0)
    yield memory_under_load("50 kept", 2 if workloads.tiny else FIXED_STORE_SECONDS, lambda serial: serial <= 50)


def memory_under_load(kept: str, seconds: int, is_kept: Callable[[int], bool]) -> Row:
    """Clients post small traces and delete most of them, while another queries the whole store."""
    serials = count(1)
    with scratch() as data, serve(data) as server, ThreadPoolExecutor(CLIENTS) as pool:
        until = time.monotonic() + seconds
        clients = [pool.submit(post_and_delete, server.address, serials, until, is_kept) for _ in range(CLIENTS)]
        samples = []
        while time.monotonic() < until:
            server.query(TIME_BY_MODULE)
            samples.append(server.resident_bytes() / 2**20)
            time.sleep(0.2)
        for client in clients:
            client.result()
    quarter = max(len(samples) // 4, 1)
    early, late = max(samples[quarter : 2 * quarter], default=samples[0]), max(samples[-quarter:])
    title = f"A server's memory after {next(serials) - 1:,} traces in {seconds} s, {kept}"
    return Row(title, f"{late:.0f} MiB", f"Halfway: {early:.0f} MiB", f"{late / early:.2f}", "1.1")
