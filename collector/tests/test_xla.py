"""XLA's ranges, payloads and names, joined to CUPTI's kernels."""

import pytest
from rig import CUPTI, JOB, TIME_BY_OP, WARNINGS, Rig, replicated_training

STEPS = 5


@pytest.fixture(scope="module", params=CUPTI)
def trained(request, tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("rig"))
    rig.record(JOB, "train", STEPS, cupti=CUPTI[request.param])
    return rig


def test_kernel_time_by_module_scope_and_op(trained):
    assert trained.query(TIME_BY_OP) == replicated_training(STEPS)


def test_a_short_job_is_one_trace_with_no_warnings(trained):
    assert len(trained.files()) == 1
    assert trained.query(WARNINGS) == []


def test_ranges_from_two_copies_of_nvtx_nest(trained):
    sql = "SELECT step, count(*) FROM kernels WHERE module = 'jit_train_step' GROUP BY 1 ORDER BY 1"
    assert trained.query(sql) == [(step, 6) for step in range(STEPS)]


def test_threads_devices_and_streams_have_their_names(trained):
    sql = """SELECT DISTINCT k.device, k.plane, k.line, call.line
             FROM kernels k JOIN events call ON call.trace_id = k.trace_id AND call.id = k.launch_id ORDER BY 1"""
    places = [f"#global={device},local={device},process=0,partition=0#" for device in range(2)]
    assert trained.query(sql) == [
        (device, f"Xla:{place}", "Compute", f"XlaLauncher:{place}") for device, place in enumerate(places)
    ]


def test_ops_have_their_hlo_and_source_lines(trained):
    sql = """SELECT DISTINCT op, stat(stats, 'HLO'), stat(stats, 'Called HLO'), stat(stats, 'Source locations')
             FROM events WHERE kind = 'op' AND op IN ('fusion.2', 'gemm.1') ORDER BY 1"""
    assert trained.query(sql) == [
        (
            "fusion.2",
            "%fusion.2 = f32[64,64] fusion(%gemm.1), calls=%relu",
            "%relu { ROOT %max = maximum(%p, %zero) }",
            "\n- model.py:22[dense]",
        ),
        ("gemm.1", "%gemm.1 = f32[64,64] custom-call(%x, %w)", None, "\n- model.py:21[dense]"),
    ]


def test_modules_have_their_payload_and_domain(trained):
    sql = """SELECT DISTINCT stat(stats, 'Name'), stat_int(stats, 'Unique ID'), stat(stats, 'Common source locations'),
                    stat(stats, 'domain')
             FROM events WHERE name LIKE 'XlaModule%' ORDER BY 1"""
    assert trained.query(sql) == [
        ("jit_evaluate", -1, None, "TSL"),
        ("jit_train_step", 7, "\ntrain.py:90[&lt;module&gt;]", "TSL"),
    ]
