"""Checks the collector on a real GPU: PLANEDB_BINARY=target/release/planedb python collector/tests/gpu_check.py

It needs nvcc, and PyTorch in the Python that runs it. It prints a line for each check, and fails if any does.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

PLANEDB = os.environ.get("PLANEDB_BINARY", "planedb")
WARM_UP_STEPS, STEPS, ROUNDS = 20, 100, 5
TOLERANCE = 0.02


def train(trace: str | None) -> None:
    """Prints the median seconds of a step. With `trace`, torch.profiler writes the measured steps there."""
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(16, 256, 1024, device="cuda")

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    def measure() -> None:
        with torch.cuda.nvtx.range("measured"):
            print(statistics.median(step() for _ in range(STEPS)))

    for _ in range(WARM_UP_STEPS):
        step()
    if not trace:
        return measure()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        measure()
    profiler.export_chrome_trace(trace)


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def record(folder: Path, *command: str | Path) -> str:
    return output(PLANEDB, "record", "--output", folder, "--trace-seconds", "3600", "--", *command)


def query(sql: str, folder: Path) -> list[tuple]:
    return [tuple(row.values()) for row in json.loads(output(PLANEDB, "query", sql, folder, "--format", "json"))]


def verdict(check: str, passed: bool, found: object) -> bool:
    print(f"{'ok' if passed else 'FAILED':6} {check}: {found}", flush=True)
    return passed


def check_cuda(folder: Path) -> list[bool]:
    output("nvcc", "-arch=native", "-o", folder / "program", Path(__file__).with_suffix(".cu"), "-ldl")
    record(folder / "cuda", folder / "program")
    sql = """SELECT name, count(*) FROM events
             WHERE annotation = 'check' AND kind IN ('kernel', 'memcpy', 'memset') GROUP BY 1"""
    found = dict(query(sql, folder / "cuda"))
    expected = {"void scale<float>(float*, float)": 100, "shift(float*)": 50, "Memset": 1, "Memcpy DtoH": 1}
    return [verdict("the CUDA program's work", found == expected, found)]


def check_torch(folder: Path) -> list[bool]:
    """CUPTI has one subscriber, so the collector and torch.profiler each get a run of their own."""
    job = [sys.executable, __file__, "train"]
    output(*job, folder / "torch.json")
    events = json.loads((folder / "torch.json").read_text())["traceEvents"]
    theirs = [event for event in events if event.get("cat") == "kernel"]

    plain, recorded = [], []
    for number in range(ROUNDS):
        plain.append(float(output(*job)))
        recorded.append(float(record(folder / f"torch-{number}", *job)))
    # By time and not by `annotation`, since the backward pass runs on another thread.
    sql = """SELECT k.name, count(*), sum(k.dur_ns)
             FROM kernels k JOIN events call ON call.trace_id = k.trace_id AND call.id = k.launch_id
             WHERE call.start_ns >= (SELECT min(start_ns) FROM events WHERE name = 'measured') GROUP BY 1"""
    ours = query(sql, folder / "torch-0")

    our_counts = Counter({name: count for name, count, _ in ours})
    their_counts = Counter(event["name"] for event in theirs)
    differences = {"only ours": dict(our_counts - their_counts), "only theirs": dict(their_counts - our_counts)}
    time_ratio = sum(ns for *_, ns in ours) / sum(1000 * event["dur"] for event in theirs)
    step_ratio = statistics.median(recorded) / statistics.median(plain)
    dropped = query("SELECT count FROM warnings WHERE code = 'dropped_events'", folder / "torch-0")
    return [
        verdict(
            "kernels, ours and torch.profiler's", our_counts.total() == len(theirs), (our_counts.total(), len(theirs))
        ),
        verdict("kernels by name", our_counts == their_counts, differences),
        verdict("kernel time over torch.profiler's", abs(time_ratio - 1) <= TOLERANCE, f"{time_ratio:.4f}"),
        verdict("step time, recorded over plain", step_ratio - 1 < TOLERANCE, f"{step_ratio:.4f}"),
        verdict("dropped records", not dropped, dropped),
    ]


def main() -> None:
    if sys.argv[1:2] == ["train"]:
        return train(sys.argv[2] if sys.argv[2:] else None)
    with tempfile.TemporaryDirectory() as folder:
        results = check_cuda(Path(folder)) + check_torch(Path(folder))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
