//! What the XPlane reader makes of each part of the format.

use planedb::xplane::{Message, StatValue, XEvent, XStat, XValue};

use crate::support::*;

#[test]
fn stats_of_every_type_join_those_of_the_metadata() {
    let mut space = space();
    space.plane("/host:CPU").metadata_stat("work", "shared", 1).metadata_stat("work", "int", 0);
    for (start, int) in [(0, -5), (1, 6)] {
        let mut line = thread(&mut space, 1);
        let event = line.span("work", start, 1).stat("int", int).stat("uint", u64::MAX).stat("double", 0.5);
        let event = event.stat("text", "a \"b\"").stat("interned", StatValue::parse("c")).stat("bytes", vec![0, 255]);
        event.stat("none", StatValue::None).stat("nan", f64::NAN);
    }
    let trace = Fixture::of(space);
    let rest = r#""uint":18446744073709551615,"double":0.5,"text":"a \"b\"","interned":"c","bytes":"AP8=","none":null,"nan":"NaN"}"#;
    let expected = [-5, 6].map(|int| format!(r#"{{"shared":1,"int":{int},{rest}"#));
    assert_eq!(trace.rows("SELECT stats FROM events ORDER BY id"), expected);
    trace.check(
        "SELECT stat(stats, 'text'), stat(stats, 'uint'), stat_int(stats, 'int'), stat_float(stats, 'double'),
                stat(stats, 'none'), stat(stats, 'absent'), stat_int(stats, 'double'), isnan(stat_float(stats, 'nan'))
         FROM events WHERE id = 0",
        &[r#"a "b", 18446744073709551615, -5, 0.5, -, -, -, true"#],
    );
}

#[test]
fn each_line_counts_from_the_profile_or_from_the_epoch() {
    let mut space = space();
    thread(&mut space, 1).timestamp_ns(7000).event("relative", 1500, 2600);
    thread(&mut space, 2).timestamp_ns(EPOCH_NS + 9000).event("absolute", -NS, 5 * NS);
    let trace = Fixture::of(space);
    trace.check(
        "SELECT name, ts, end_ns - start_ns, dur_ns, start_ps, dur_ps FROM events ORDER BY ts",
        &[
            "relative, 2023-11-14T22:13:20.000007001Z, 3, 3, 500, 2600",
            "absolute, 2023-11-14T22:13:20.000008999Z, 5, 5, 1998000, 5000",
        ],
    );
    trace.check(
        "SELECT started_at, ended_at FROM traces",
        &["2023-11-14T22:13:20.000007001Z, 2023-11-14T22:13:20.000009004Z"],
    );
    trace.check_warnings(&[]);
}

#[test]
fn a_trace_with_no_wall_clock_starts_at_the_given_time() {
    let mut space = planedb::xplane::SpaceBuilder::new();
    let mut line = thread(&mut space, 1);
    line.timestamp_ns(500).span("first", 1, 1);
    line.span("second", 3, 1);
    let trace = Fixture::of(space);
    trace.check(&format!("SELECT start_ns - {EPOCH_NS} FROM events ORDER BY id"), &["0", "2000"]);
    trace.check_warnings(&["no_wall_clock, 1"]);
}

#[test]
fn events_with_broken_times_are_kept_untimed() {
    let mut space = space();
    let mut line = thread(&mut space, 1);
    line.span("a", 100, 10);
    line.span("b", 200, 10);
    line.span("backwards", 150, -3);
    line.event("endless", 0, i64::MAX);
    thread(&mut space, 2).timestamp_ns(i64::MAX).span("future", 0, 10);
    thread(&mut space, 3).timestamp_ns(i64::MIN).span("past", 0, 10).stat("n", 4);
    let trace = Fixture::of(space);
    trace.check(
        "SELECT name, dur_ns, parent_id, stats FROM events WHERE ts IS NULL ORDER BY name",
        &[
            r#"backwards, 0, -, {"raw_start_ns":1700000000000150000,"raw_dur_ns":-3000}"#,
            r#"endless, 0, -, {"raw_start_ns":1700000000000000000,"raw_dur_ns":9223372036854775}"#,
            r#"future, 10000, -, {"raw_start_ns":9223372036854775807}"#,
            r#"past, 10000, -, {"n":4,"raw_start_ns":-7523372036854775808}"#,
        ],
    );
    trace.check("SELECT ended_at::bigint - started_at::bigint FROM traces", &["110000"]);
    trace.check_warnings(&["untimed_events, 4"]);
}

#[test]
fn device_events_are_told_apart_by_their_stats() {
    let mut space = space();
    let details = "regs:32 static_shared:16 dynamic_shared:48\ngrid:4,2 block:128,1,1 new:1 occ_pct:62.5";
    thread(&mut space, 1).span("MemcpyH2D", 0, 1).stat("correlation_id", 2).stat("memcpy_details", "size:9");
    let mut line = space.plane("/device:GPU:3").line(7, "CUPTI overhead");
    line.span("gemm", 10, 1).stat("correlation_id", 1).stat("kernel_details", details);
    line.span("copy", 11, 1).stat("correlation_id", 2).stat("memcpy_details", "kind_src:pinned size:5000000000 dest:0");
    line.span("fill", 12, 1).stat("correlation_id", 3).stat("Memset_details", "kind:device num_bytes:64 async:1");
    line.span("CudaGraphExec:1", 13, 1).stat("correlation_id", 4).stat("cuda_graph_exec_id", 1);
    line.span("Buffer flush", 14, 1);
    let trace = Fixture::of(space);
    trace.check(
        "SELECT kind, device, stream, correlation_id, bytes FROM events ORDER BY start_ns",
        &[
            "runtime, -, -, 2, -",
            "kernel, 3, 7, 1, -",
            "memcpy, 3, 7, 2, 5000000000",
            "memset, 3, 7, 3, 64",
            "graph, 3, 7, 4, -",
            "host, 3, 7, -, -",
        ],
    );
    trace.check(
        "SELECT grid_x, grid_y, grid_z, block_x, registers, shared_bytes, occupancy_pct FROM kernels",
        &["4, 2, 1, 128, 32, 64, 62.5"],
    );
}

#[test]
fn derived_lines_are_kept_and_never_counted_as_work() {
    let mut space = space();
    stream(&mut space, 7).kernel("gemm", 1, 0, 10);
    let plane = space.plane("/device:GPU:0");
    plane.line(0xdead_beef + 290, "XLA Ops - from #7").kernel("by id", 1, 0, 10);
    plane.line(i64::from(0xdead_beef_u32 as i32) + 3, "anything").span("by negative id", 0, 10);
    plane.line(99, "TensorFlow Ops").span("by name", 0, 10);
    let trace = Fixture::of(space);
    trace.check(
        "SELECT kind, count(*), sum(self_ns) FROM events GROUP BY 1 ORDER BY 1",
        &["derived, 3, 0", "kernel, 1, 10000"],
    );
}

#[test]
fn counters_and_aggregates_are_rows() {
    let mut space = space();
    let mut counters = space.plane("/device:GPU:0").counter_line();
    counters.sample("power", 0, 250.5);
    counters.sample("clock", 0, 1.5);
    counters.sample("power", US, 260.0);
    thread(&mut space, 1).aggregate("malloc", 12, 30 * US);
    Fixture::of(space).check(
        "SELECT kind, name, start_ps, dur_ns, value, occurrences, depth FROM events ORDER BY id",
        &[
            "counter, power, 0, 0, 250.5, -, 0",
            "counter, clock, 0, 0, 1.5, -, 0",
            "counter, power, 1000000, 0, 260.0, -, 0",
            "host, malloc, -, 30000, -, 12, 0",
        ],
    );
}

#[test]
fn lines_with_one_id_are_one_timeline() {
    let mut space = space();
    thread(&mut space, 1).span("inner", 5, 1);
    thread(&mut space, 2).timestamp_ns(1000).span("outer", 0, 10);
    let mut space = space.finish();
    space.planes[1].lines[1].id = 1;
    let trace = Fixture::new(&space.encode_to_vec());
    trace.check("SELECT name, line_id, depth FROM events ORDER BY id", &["outer, 0, 0", "inner, 0, 1"]);
    trace.check("SELECT plane_id, line, tid FROM lines", &["1, worker/1, 1"]);
}

#[test]
fn the_profilers_own_errors_are_warnings() {
    let mut space = planedb::xplane::SpaceBuilder::new();
    space.error("Failed to load libcupti").warning("Detected GPU events dropped on h1").warning("Slow").hostname("h1");
    let trace = Fixture::of(space);
    trace.check(
        "SELECT code, message FROM warnings ORDER BY code",
        &[
            "dropped_events, Detected GPU events dropped on h1",
            "no_events, The trace has no events.",
            "profiler_error, Failed to load libcupti",
            "profiler_warning, Slow",
        ],
    );
    trace.check("SELECT host, events FROM traces", &["h1, 0"]);
    trace.check("SELECT * FROM kernels", &[]);
}

#[test]
fn undefined_ids_and_invalid_text_lose_no_event() {
    let mut space = space();
    thread(&mut space, 1).span("caf?", 0, 1);
    let mut space = space.finish();
    let stats = vec![XStat { metadata_id: 77, value: Some(XValue::Ref(78)) }];
    space.planes[1].lines[0].events.push(XEvent { metadata_id: 99, time: None, duration_ps: 0, stats });
    let mut content = space.encode_to_vec();
    let question_mark = content.windows(4).position(|bytes| bytes == b"caf?").unwrap() + 3;
    content[question_mark] = 0xff;
    // A field of a later version.
    content.extend([15 << 3, 1]);

    let trace = Fixture::new(&content);
    trace.check("SELECT name, stats FROM events ORDER BY id", &["caf\u{fffd}, {}", r#", {"77":""}"#]);
    trace.check_warnings(&["invalid_utf8, 1", "unknown_metadata, 3"]);
}

/// Protobuf fields that hold bytes.
fn message(fields: &[(u8, &[u8])]) -> Vec<u8> {
    fields.iter().flat_map(|&(number, content)| [&[number << 3 | 2, content.len() as u8], content].concat()).collect()
}

#[test]
fn the_embedded_hlo_gives_the_scope() {
    let hlo = |op_name: &[u8]| {
        let instruction = message(&[(1, b"fusion"), (7, &message(&[(2, op_name)]))]);
        message(&[(1, &message(&[(3, &message(&[(2, &instruction)]))]))])
    };
    let mut space = space();
    let modules = space.plane("/host:metadata");
    modules.metadata_stat("jit_f(1)", "Hlo Proto", hlo(b"jit(f)/jvp(a)/add"));
    modules.metadata_stat("jit_f(2)", "HLO Proto", hlo(b"jit(f)/transpose(jvp(b))/mul"));
    modules.metadata_stat("jit_f(3)", "Hlo Proto", vec![0xff]);
    for program in 1..=3 {
        let mut line = stream(&mut space, 7);
        let kernel = line.kernel("k", program, program, 1).stat("hlo_module", "jit_f").stat("program_id", program);
        kernel.stat("hlo_op", "while::fusion").stat("prefix", "jit(f)").stat("name", "from_stats");
    }
    let trace = Fixture::of(space);
    trace.check(
        "SELECT op, scope, phase FROM kernels ORDER BY id",
        &[
            "fusion, jit(f)/jvp(a)/add, forward",
            "fusion, jit(f)/transpose(jvp(b))/mul, backward",
            "fusion, jit(f)/from_stats, -",
        ],
    );
    trace.check_warnings(&["damaged_hlo, 1", "work_without_launch, 3"]);
}

#[test]
fn kernels_in_command_buffers_count_by_module_with_a_warning() {
    let mut space = space();
    thread(&mut space, 1).launch(1, 0, 1);
    let mut line = stream(&mut space, 7);
    line.kernel("a", 1, 10, 30).stat("hlo_module", "jit_f").stat("hlo_op", "command_buffer_1");
    line.kernel("b", 1, 40, 10).stat("hlo_module", "jit_f").stat("hlo_op", "fusion");
    let trace = Fixture::of(space);
    trace.check("SELECT module, op, dur_ns FROM kernels ORDER BY id", &["jit_f, -, 30000", "jit_f, fusion, 10000"]);
    let [message] = &trace.rows("SELECT message FROM warnings")[..] else { panic!("one warning") };
    assert!(message.starts_with("75.0% of kernel time") && message.contains("--xla_gpu_enable_command_buffer="));
}

#[test]
fn user_ranges_are_told_from_the_frameworks_own() {
    let mut space = space();
    let mut line = space.plane("/host:CPU").line(1, "python");
    line.span("$train.py:9 main", 0, 100);
    line.span("load data", 1, 50);
    line.span("PjitFunction(f)", 2, 20);
    line.span("Handle inputs", 3, 5);
    line.span("dense/MatMul:MatMul", 30, 10);
    line.launch(1, 31, 1);
    stream(&mut space, 7).kernel("gemm", 1, 200, 1);
    Fixture::of(space).check(
        "SELECT kind, annotation, op, scope FROM events ORDER BY id",
        &[
            "python, -, -, -",
            "annotation, load data, -, -",
            "host, load data, -, -",
            "host, load data, -, -",
            "op, load data, MatMul, dense/MatMul",
            "runtime, load data, MatMul, dense/MatMul",
            "kernel, load data, MatMul, dense/MatMul",
        ],
    );
}

#[test]
fn tpu_ops_take_their_module_and_step_from_around_them() {
    let mut space = space();
    let mut host = thread(&mut space, 1);
    host.step(4, 0, 10);
    host.span("DoEnqueueProgram", 1, 1).stat("run_id", (1 << 27) + 9).stat("queue_id", 0).stat("device_ordinal", 2);
    let tpu = space.plane("/device:TPU:2");
    tpu.metadata_stat("%while = while()", "tf_op", "jit(f)/while:");
    tpu.line(2, "XLA Modules").span("jit_f(123)", 100, 50).stat("run_id", 9).stat("queue_id", 0);
    let mut ops = tpu.line(3, "XLA Ops");
    ops.span("%while = while()", 100, 40);
    ops.span("%add.1 = f32[] add()", 110, 10);
    ops.span("%stray = f32[] add()", 150, 10);
    let trace = Fixture::of(space);
    trace.check(
        "SELECT kind, module, op, scope, step, self_ns FROM events WHERE device = 2 ORDER BY id",
        &[
            "derived, jit_f, -, -, 4, 0",
            "device_op, jit_f, while, jit(f)/while, 4, 30000",
            "device_op, jit_f, add.1, -, 4, 10000",
            "device_op, -, stray, -, -, 10000",
        ],
    );
    assert!(trace.walk("ancestors", "%add.1 = f32[] add()", true).contains(&"train".to_owned()));
}
