"""NVTX by itself, in jobs that never start CUDA."""

import sys

import pytest
from rig import JOB, WARNINGS, Rig

PYTHON_JOB = """
import nvtx

@nvtx.annotate("load", domain="data", category="disk")
def load():
    nvtx.mark("cached", domain="data", payload=7)

with nvtx.annotate("epoch"):
    load()
    load()
nvtx.end_range(nvtx.start_range("checkpoint"))
"""


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("rig"))
    rig.record(JOB, "annotations")
    return rig


def times(rig, prefix):
    rows = rig.query(f"SELECT name, start_ns, end_ns FROM events WHERE name LIKE '{prefix} %'")
    return {name.split()[1]: (start, end) for name, start, end in rows}


def test_pushes_nest_and_marks_are_instants(annotated):
    sql = "SELECT name, depth, dur_ns > 0 FROM events WHERE name IN ('outer', 'inner', 'instant') ORDER BY id"
    assert annotated.query(sql) == [("outer", 0, True), ("inner", 1, True), ("instant", 2, False)]


def test_each_domain_has_its_own_stack(annotated):
    spans = times(annotated, "crossing")
    order = [spans["early"][0], spans["late"][0], spans["early"][1], spans["between"][0], spans["late"][1]]
    assert order == sorted(order)


def test_a_range_may_end_on_another_thread(annotated):
    spans = times(annotated, "handed")
    assert spans["over"][0] <= spans["before"][0] <= spans["over"][1] <= spans["after"][0]
    sql = "SELECT name, line FROM events WHERE name LIKE 'handed %' ORDER BY 1"
    assert annotated.query(sql) == [("handed after", "Ender é"), ("handed before", "Ender é"), ("handed over", "Main")]


def test_categories_belong_to_their_domain_and_values_keep_their_type(annotated):
    sql = """SELECT stat(stats, 'domain'), stat(stats, 'category'), stat_float(stats, 'payload')
             FROM events WHERE name LIKE 'category %' ORDER BY name"""
    assert annotated.query(sql) == [(None, "compute", -3), ("loader", "disk", 0.5)]


def test_wide_strings(annotated):
    assert annotated.query("SELECT name, stat(stats, 'domain') FROM events WHERE name LIKE 'wide %' ORDER BY 1") == [
        ("wide mark 🚀", None),
        ("wide push λ", None),
        ("wide registered ß", "domäne"),
        ("wide start 漢", None),
    ]


def test_a_schema_with_no_offsets_has_the_layout_of_c(annotated):
    sql = """SELECT stat_int(stats, 'shard'), stat_float(stats, 'seconds'), stat_int(stats, 'delta')
             FROM events WHERE name = 'batch'"""
    assert annotated.query(sql) == [(3, 1.25, -2)]


def test_every_range_is_closed_and_every_string_known(annotated):
    assert annotated.query(WARNINGS) == []


def test_pythons_nvtx_package(rig):
    rig.record(sys.executable, "-c", PYTHON_JOB)
    sql = """SELECT name, depth, stat(stats, 'domain'), stat(stats, 'category'), stat_int(stats, 'payload')
             FROM events ORDER BY id"""
    load = [("load", 1, "data", "disk", None), ("cached", 2, "data", None, 7)]
    assert rig.query(sql) == [("epoch", 0, None, None, None), *load, *load, ("checkpoint", 0, None, None, None)]
