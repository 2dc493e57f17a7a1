"""How much room real traces take in the store."""

import gzip
import statistics
from collections.abc import Iterator

from bench.measure import PLANEDB, Row, run
from bench.workloads import CORPUS, Workloads, scratch


def stored_bytes(workloads: Workloads) -> Iterator[Row]:
    """Counts every file of a store that holds one trace, the index included."""
    ratios: dict[str, float] = {}
    for name in workloads.expected:
        content = (CORPUS / name).read_bytes()
        content = gzip.decompress(content) if name.endswith(".gz") else content
        if len(content) < 1_000_000 or (workloads.tiny and ratios):
            continue
        with scratch() as data:
            run([PLANEDB, "ingest", CORPUS / name, "--data", data])
            stored = sum(file.stat().st_size for file in data.rglob("*") if file.is_file())
        ratios[name] = stored / len(gzip.compress(content, 6))
    worst = max(ratios, key=ratios.__getitem__)
    yield Row(
        f"Stored bytes, median of {len(ratios)} files",
        "",
        "`gzip -6`",
        f"{statistics.median(ratios.values()):.2f}",
        "0.7",
    )
    yield Row(f"Stored bytes, worst: {worst.split('/')[1].split('.')[0]}", "", "`gzip -6`", f"{ratios[worst]:.2f}", "1")
