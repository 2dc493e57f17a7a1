//! Analyses of time on small traces: breakdown, steps, gaps, launches and the critical path.

use serde_json::{Value, json};

use crate::support::*;

fn load(events: &[Value]) -> Fixture {
    Fixture::new(&kineto(events))
}

fn range(name: &str, tid: i64, ts: i64, dur: i64) -> Value {
    host_span("user_annotation", name, tid, ts, dur, json!({}))
}

fn launched(name: &str, stream: i64, at: i64, ts: i64, dur: i64) -> [Value; 2] {
    [call_span("cudaLaunchKernel", 1, at, at), kernel_span(name, stream, ts, dur, at)]
}

#[test]
fn kernels_that_overlap_on_a_stream_are_busy_once() {
    for (second, expected) in [((140, 50), "100000, 90000"), ((110, 10), "60000, 50000")] {
        let trace = load(&[kernel_span("a", 7, 100, 50, 1), kernel_span("b", 7, second.0, second.1, 2)]);
        trace.check("SELECT sum(dur_ns), busy_ns(start_ns, end_ns) FROM kernels", &[expected]);
        trace.check("SELECT (SELECT sum(total_ns) FROM kernel_stats), busy_ns FROM gpu_breakdown", &[expected]);
        trace.check("SELECT * FROM idle_gaps", &[]);
    }
}

#[test]
fn communication_is_told_by_name_in_any_case_and_none_gives_a_null_share() {
    let gemm = kernel_span("gemm(ncclComm*)", 7, 0, 100, 1);
    let others =
        [("ncclDevKernel_AllReduce", 50, 100), ("ncclKernel_AllGather", 200, 20), ("nccldevkernel_x", 230, 10)];
    let events: Vec<_> =
        others.map(|(name, ts, dur)| kernel_span(name, 20, ts, dur, ts)).into_iter().chain([gemm.clone()]).collect();
    let sql =
        "SELECT compute_ns, comm_ns, overlap_ns, round(overlap_pct, 1), exposed_comm_ns, idle_ns FROM gpu_breakdown";
    load(&events).check(sql, &["100000, 130000, 50000, 38.5, 80000, 60000"]);
    load(&[gemm]).check(sql, &["100000, 0, 0, -, 0, 0"]);
}

#[test]
fn a_tpus_loop_neither_counts_twice_nor_hides_the_collective_in_it() {
    let mut space = space();
    let mut ops = space.plane("/device:TPU:0").line(1, "XLA Ops");
    ops.span("%while = (s32[], f32[8]{0}) while((s32[], f32[8]{0}) %t)", 0, 100);
    ops.span("%f = f32[8]{0:T(8,128)} fusion(f32[8]{0} %all-reduce)", 10, 30);
    ops.span("%sum = f32[8]{0} all-reduce(f32[8]{0} %f)", 40, 50);
    let trace = Fixture::of(space);
    trace.check("SELECT span_ns, compute_ns, exposed_comm_ns FROM gpu_breakdown", &["100000, 50000, 50000"]);
    trace.check("SELECT sum(device_ns) FROM op_stats", &["100000"]);
}

#[test]
fn steps_follow_the_device_when_the_host_runs_ahead_and_own_the_gap_before_them() {
    let steps = [(0, 10), (10, 10), (20, 10), (800, 10)].into_iter().zip(0..);
    let mut events: Vec<_> =
        steps.map(|((ts, dur), step)| range(&format!("ProfilerStep#{step}"), 1, ts, dur)).collect();
    events
        .extend([launched("k", 7, 1, 5, 95), launched("k", 7, 11, 100, 100), launched("k", 7, 21, 200, 100)].concat());
    events.extend(launched("k", 7, 801, 805, 95));
    events.extend([range("load_data", 1, 50, 740), range("load_data", 2, 0, 900)]);
    load(&events).check(
        "SELECT step, dur_ns, host_ns, gap_ns, compute_ns, input_stall_ns, cause FROM steps ORDER BY step",
        &[
            "0, 100000, 10000, 0, 95000, 0, -",
            "1, 100000, 10000, 0, 100000, 0, -",
            "2, 100000, 10000, 0, 100000, 0, -",
            "3, 100000, 10000, 500000, 95000, 490000, input",
        ],
    );
}

#[test]
fn each_gap_has_its_reason() {
    let work = [
        launched("first", 7, 1, 10, 10),
        launched("queued", 7, 3, 22, 8),
        launched("late", 7, 200, 205, 15),
        launched("other stream", 8, 202, 210, 290),
        launched("waits", 7, 204, 503, 7),
        launched("mystery", 7, 206, 700, 10),
    ];
    let host = [range("prepare", 1, 20, 170), range("brief", 1, 110, 10), range("elsewhere", 2, 100, 90)];
    load(&[&work.concat()[..], &host].concat()).check(
        "SELECT next_name, dur_ns, reason, host_name, awaited_id IS NOT NULL FROM idle_gaps ORDER BY start_ns",
        &[
            "queued, 2000, launch_overhead, -, false",
            "late, 175000, host_late, prepare, false",
            "waits, 283000, stream_wait, -, true",
            "mystery, 190000, unknown, -, false",
        ],
    );
}

#[test]
fn a_graph_is_one_launch() {
    let mut events = vec![call_span("cudaGraphLaunch", 1, 10, 1), kernel_span("orphan", 7, 90, 10, 9)];
    events.extend([20, 30, 40].map(|ts| kernel_span("node", 7, ts, 10, 1)));
    events.extend(launched("behind", 7, 12, 50, 5));
    load(&events).check(
        "SELECT name, dur_ns, work_count, work_ns, delay_ns, queue_depth FROM launches ORDER BY start_ns",
        &["cudaGraphLaunch, 1000, 3, 30000, 9000, 1", "cudaLaunchKernel, 1000, 1, 5000, 37000, 2"],
    );
}

#[test]
fn the_critical_path_follows_a_wait_to_the_stream_that_was_recorded() {
    let path = |stream: i64, record: i64| {
        let args = json!({"device": 0, "stream": 24, "correlation": 4, "wait_on_stream": stream, "wait_on_cuda_event_record_corr_id": record});
        let wait = with(kernel_span("Stream Wait Event", 24, 4, 1, 4), json!({"cat": "cuda_sync", "args": args}));
        let calls = [call_span("cudaEventRecord", 1, 3, 3), call_span("cudaStreamWaitEvent", 1, 4, 4), wait];
        let events =
            [&launched("A", 20, 1, 10, 100)[..], &launched("B", 28, 2, 20, 30), &calls, &launched("C", 24, 5, 110, 10)]
                .concat();
        load(&events).rows("SELECT class, name, dur_ns FROM critical_path($trace) ORDER BY position")
    };
    let expected = ["host, cudaLaunchKernel, 1000", "launch, -, 8000", "compute, A, 100000", "compute, C, 10000"];
    assert_eq!(path(20, 3), expected);
    assert_eq!(path(-1, -1), expected, "a delay that ends as other work does is a wait too");
}

#[test]
fn the_critical_path_crosses_a_sync_and_another_thread() {
    let sync = host_span("cuda_runtime", "cudaDeviceSynchronize", 1, 20, 285, json!({"correlation": 9}));
    let host =
        [range("ProfilerStep#1", 1, 0, 1000), sync, range("backward()", 1, 310, 690), range("engine", 2, 320, 670)];
    load(&[&host[..], &launched("off the path", 8, 5, 12, 100), &launched("gemm", 7, 10, 15, 285)].concat()).check(
        "SELECT class, name, dur_ns FROM critical_path($trace, 1) WHERE dur_ns > 4000 ORDER BY position",
        &[
            "host, ProfilerStep#1, 5000",
            "compute, gemm, 285000",
            "sync, cudaDeviceSynchronize, 5000",
            "host, ProfilerStep#1, 5000",
            "host, backward(), 10000",
            "host, engine, 670000",
            "sync, backward(), 10000",
        ],
    );
}

#[test]
fn a_stack_of_great_depth_is_ordinary() {
    let depth = 20_000;
    let mut events: Vec<_> = (0..depth)
        .map(|level| host_span("cpu_op", &format!("op{}", level % 3), 1, level, 2 * (depth - level) + 9, json!({})))
        .collect();
    events.extend(launched("gemm", 7, depth + 1, depth + 3, 5));
    let trace = load(&events);
    trace.check(
        "SELECT max(level), max(value), count(*) FILTER (WHERE label = 'gemm') FROM flamegraph($trace)",
        &["257, 5000, 1"],
    );
    trace.check("SELECT DISTINCT device_inclusive_ns FROM op_stats", &["5000"]);
    trace.check("SELECT sum(dur_ns) FROM critical_path($trace)", &["20008000"]);
}
