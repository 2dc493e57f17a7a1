"""The tools that planedb is compared with, each as a whole process whose output is checked."""

import sys
from pathlib import Path

from bench.measure import Cost, require, run
from bench.workloads import scratch

EVENTS_DB = """
import sys
from xprof.convert.events_db.python.pywrap_events_db_c_api import xspace_to_parquet
xspace_to_parquet(input_path=sys.argv[1], output_path=sys.argv[2])
"""

SQLITE_SCAN = """
import re, sqlite3, sys
db = sqlite3.connect(f"file:{sys.argv[1]}?immutable=1", uri=True)
tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master")]
events = [name for name in tables if re.match("CUPTI_ACTIVITY|NVTX_EVENTS|OSRT_API", name)]
print(sum(1 for name in events for _ in db.execute(f"SELECT * FROM {name}")))
"""


def xprof_rs(tool: str, trace: Path) -> Cost:
    def check(output: bytes) -> None:
        require(output.strip() and b'"error"' not in output[:200], f"xprof-rs {tool} said {output[:200]!r}")

    return run([Path(sys.executable).with_name("xprof-rs"), tool, trace], check)


def events_db(trace: Path) -> Cost:
    with scratch() as folder:
        cost = run([sys.executable, "-c", EVENTS_DB, trace, folder / "events.parquet"])
        require(any(file.stat().st_size for file in folder.rglob("*.parquet")), "XProf wrote no Parquet")
    return cost


def gzip(trace: Path) -> Cost:
    return run(["gzip", "-1", "-c", trace])


def sqlite_scan(export: Path) -> Cost:
    return run([sys.executable, "-c", SQLITE_SCAN, export], lambda rows: require(int(rows), "the scan read no rows"))
