"""The traces that are measured, each with the kernel time that planedb must find in it."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bench.measure import PLANEDB, TIME_BY_MODULE, Cost, Rows, query_store, require, run

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
CACHE = ROOT / "target" / "bench"

# Each workload's real trace, and how often it is repeated.
TILED = {
    "v100": ("xplane/tf-8xv100-multiworker-bert.xplane.pb", 100),
    "mi300": ("xplane/jax08-rocm-mi300-conv-8gpu.xplane.pb", 600),
    "a100": ("kineto/hta-a100-nccl-resnet.pt.trace.json.gz", 50),
    "nsight": ("nsys/torch-a100-nvtx.sqlite", 100),
}
JAX_STEPS = 400


class Workload(NamedTuple):
    path: Path
    kernel_ns: int

    def check(self, by_module: Rows, traces: int = 1) -> None:
        found = sum(row["ns"] for row in by_module)
        require(found == self.kernel_ns * traces, f"{self.path}: {found} ns of kernels, not {self.kernel_ns * traces}")

    def ingest(self) -> Cost:
        """Into an empty store."""
        with scratch() as data:
            cost = run([PLANEDB, "ingest", self.path, "--data", data])
            self.check(query_store(TIME_BY_MODULE, data))
        return cost


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on the project's disk, since the temporary one may be memory."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        yield Path(folder)


class Workloads:
    """Makes each trace on first use, and keeps it for later runs."""

    def __init__(self, tiny: bool) -> None:
        require(CORPUS.is_dir(), "the benchmarks need the real traces in ../shared/corpus")
        CACHE.mkdir(parents=True, exist_ok=True)
        self.tiny = tiny
        self.rounds = 1 if tiny else 5
        self.expected = json.loads((CORPUS / "expected.json").read_text())

    def tiled(self, name: str, copies: int | None = None) -> Workload:
        source, usual = TILED[name]
        copies = 1 if self.tiny else copies or usual
        with self._making(f"{name}-{copies}", Path(source).name.removesuffix(".gz")) as (path, draft):
            if draft:
                run([sys.executable, SHARED / "tools" / "tile.py", CORPUS / source, str(copies), draft])
        return Workload(path, self.expected[source]["kernel_ns"] * copies)

    def jax(self) -> tuple[Workload, int]:
        """A transformer's training on this machine's CPU, in which nothing repeats exactly, and its steps."""
        steps = 2 if self.tiny else JAX_STEPS
        with self._making(f"jax-{steps}", "jax.xplane.pb") as (path, draft):
            if draft:
                run([sys.executable, ROOT / "bench" / "jax_job.py", draft, str(steps)])
        return Workload(path, 0), steps

    def over_two_gigabytes(self) -> Workload:
        """XSpaces that are joined end to end are one, with the planes of all."""
        piece, count = self.tiled("v100"), 2 if self.tiny else 12
        with self._making(f"joined-{count}", "joined.xplane.pb") as (path, draft):
            if draft:
                with draft.open("wb") as joined:
                    for _ in range(count):
                        with piece.path.open("rb") as source:
                            shutil.copyfileobj(source, joined)
        return Workload(path, piece.kernel_ns * count)

    @contextmanager
    def _making(self, folder: str, name: str) -> Iterator[tuple[Path, Path | None]]:
        """Gives the file's path, and where to write it if it is not there. xprof-rs reads a whole folder."""
        path = CACHE / folder / name
        if path.exists():
            yield path, None
            return
        with scratch() as drafts:
            yield path, drafts / name
            path.parent.mkdir(exist_ok=True)
            (drafts / name).rename(path)
