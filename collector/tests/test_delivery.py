"""Records that come out of order, late, across a cut, or not at all."""

import pytest
from rig import JOB, TIME_BY_OP, WARNINGS, replicated_training, training

FAULTS = {
    "in order": {},
    "shuffled": {"STANDIN_SHUFFLE": "1"},
    "late work": {"STANDIN_LATE": "work"},
    "late calls": {"STANDIN_LATE": "calls"},
}
DROPPED = "SELECT coalesce(sum(count), 0) FROM warnings WHERE code = 'dropped_events'"


@pytest.mark.parametrize("fault", FAULTS)
def test_the_order_of_delivery_does_not_show(rig, fault):
    rig.record(JOB, "train", 50, options=["--flush-ms", 10], env=FAULTS[fault])
    assert rig.query(TIME_BY_OP) == replicated_training(50)
    assert rig.query(WARNINGS) == []


def test_a_burst_that_fills_buffers_between_flushes(rig):
    """These 40,000 records come on CUPTI's own thread, since no flush is due."""
    rig.record(JOB.with_name("load"), "launch", 20_000, 1_000_000, options=["--flush-ms", 600_000])
    assert rig.query("SELECT count(*), count(launch_id) FROM kernels") == [(20_000, 20_000)]


@pytest.mark.parametrize(
    ("limit", "fault"),
    [*((["--trace-records", 500], fault) for fault in FAULTS), (["--trace-seconds", 1], "in order")],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_cut_keeps_attribution(rig, limit, fault):
    with rig.start(JOB, "endless", options=[*limit, "--flush-ms", 20], env=FAULTS[fault]):
        rig.while_running(lambda: len(rig.files()) >= 3, "three traces")
        rig.finish()
    steps = rig.progress().steps

    assert rig.query(TIME_BY_OP) == training(steps)
    assert rig.value("SELECT count(DISTINCT correlation_id) FROM kernels") == 3 * steps
    assert rig.value("SELECT count(DISTINCT trace_id) FROM kernels") >= 2
    # What was defined once, before the first cut, holds in each trace.
    places = "SELECT DISTINCT annotation, plane LIKE 'Xla:%', line FROM kernels"
    assert rig.query(places) == [("epoch", True, "Compute")]
    ops = "SELECT DISTINCT line LIKE 'XlaLauncher:%', stat(stats, 'HLO') LIKE '%=%' FROM events WHERE kind = 'op'"
    assert rig.query(ops) == [(True, True)]


def test_cuptis_drops_are_counted(rig):
    rig.record(JOB, "steps", 10, env={"STANDIN_DROP": "3"})
    assert rig.query(TIME_BY_OP) == training(10)[:2]
    assert rig.value(DROPPED) == 10


def test_what_overflows_the_buffer_is_counted(rig):
    """100 MB of titles come far faster than one thread can take them out of 1 MiB."""
    rig.record(JOB, "flood", 100_000, options=["--buffer-mib", 1])
    stored, dropped = rig.value("SELECT count(*) FROM events"), rig.value(DROPPED)
    assert stored > 0 and dropped > 0
    assert stored + dropped == 400_000


def test_work_with_no_known_call_does_not_hold_up_cuts(rig):
    with rig.start(JOB, "endless", options=["--trace-records", 500, "--flush-ms", 20], env={"STANDIN_UNKNOWN": "1"}):
        rig.while_running(lambda: len(rig.files()) >= 3, "three traces")
        rig.finish()
    [(kernels, known)] = rig.query("SELECT count(*), count(correlation_id) FROM kernels")
    assert known < kernels == 3 * rig.progress().steps


def test_nothing_is_recorded_off_duty(rig):
    with rig.start(JOB, "endless", options=["--duty", 1, "--flush-ms", 20]):
        rig.while_running(rig.files, "the end of the first second")
        on_duty = rig.progress().steps + 2
        rig.await_steps(100)
        rig.finish()
    assert len(rig.files()) == 1
    assert 0 < rig.value("SELECT count(*) FROM kernels WHERE op = 'gemm.1' AND annotation = 'epoch'") <= on_duty
    assert rig.query(WARNINGS) == []
