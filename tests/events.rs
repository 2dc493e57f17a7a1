//! planedb events. Protobuf and JSON Lines become the same records, so these use the one that is easier to read.

use serde_json::{Value, json};

use crate::support::*;

fn load(records: &[Value]) -> Fixture {
    Fixture::new(&json_lines(records))
}

#[test]
fn the_manuals_example_gives_the_manuals_answer() {
    let manual = std::fs::read_to_string(project_file("docs/events.md")).unwrap();
    let example = manual.split("```").find_map(|block| block.strip_prefix("json\n")).unwrap();
    let trace = Fixture::new(example);
    trace.check("SELECT name, annotation, step, dur_ns FROM kernels", &["gemm, forward, 1, 40000"]);
    trace.check_warnings(&[]);
}

#[test]
fn each_thread_and_domain_has_a_stack_and_ranges_may_end_elsewhere() {
    let trace = load(&[
        json!({"type": "pop", "tid": 1, "domain": 9, "end_ns": 40, "stats": {"rows": 3}}),
        json!({"type": "pop", "tid": 1, "end_ns": 30}),
        json!({"type": "push", "tid": 1, "start_ns": 10, "name": "default domain"}),
        json!({"type": "push", "tid": 1, "domain": 9, "start_ns": 20, "name_id": 5, "category": 2, "value": 1.5}),
        json!({"type": "mark", "tid": 1, "start_ns": 25, "name": "mark"}),
        json!({"type": "range_end", "tid": 3, "id": 77, "end_ns": 90}),
        json!({"type": "range_start", "tid": 2, "id": 77, "start_ns": 15, "name": "request"}),
        json!({"type": "string", "id": 5, "name": "registered"}),
        json!({"type": "domain", "id": 9, "name": "NCCL"}),
        json!({"type": "category", "domain": 9, "id": 2, "name": "io"}),
        json!({"type": "thread", "tid": 2, "name": "loader"}),
    ]);
    trace.check(
        "SELECT line, name, dur_ns, parent_id, stats FROM events ORDER BY id",
        &[
            "Thread 1, default domain, 20, -, {}",
            r#"Thread 1, registered, 20, -, {"domain":"NCCL","category":"io","payload":1.5,"rows":3}"#,
            "Thread 1, mark, 0, 1, {}",
            "loader, request, 75, -, {}",
        ],
    );
}

#[test]
fn xla_payloads_keep_the_hlo_once() {
    let hlo = "%fusion = f32[] add(a, b)\n".repeat(2000);
    let mut records = vec![
        json!({"type": "string", "id": 1, "name": "XlaModule:#prefix=jit(f),hlo_module=jit_f,program_id=3#"}),
        json!({"type": "string", "id": 2, "name": "Thunk:#name=add,hlo_op=fusion#"}),
        json!({"type": "string", "id": 3, "name": hlo}),
        json!({"type": "schema", "id": 8, "entries": [
            {"name": "Source locations", "type": "string", "offset": 8}, {"name": "HLO", "type": "string", "offset": 0},
            {"name": "flag", "type": "u8", "offset": 16}, {"name": "line", "type": "i32"},
        ]}),
        json!({"type": "push", "name_id": 1, "start_ns": 0}),
        json!({"type": "pop", "end_ns": 99_000}),
    ];
    // The handles 3 and 0, the byte 1, and after its padding -2.
    let payloads = json!([{"schema": 8, "data": "AwAAAAAAAAAAAAAAAAAAAAEAAAD+////"}]);
    for n in 1..500 {
        records.push(json!({"type": "push", "name_id": 2, "start_ns": 10 * n, "payloads": payloads}));
        records.push(
            json!({"type": "call", "name": "cuLaunchKernel", "start_ns": 10 * n + 1, "dur_ns": 1, "correlation_id": n}),
        );
        records.push(json!({"type": "pop", "end_ns": 10 * n + 5}));
        records.push(json!({"type": "kernel", "name": "k", "start_ns": 9000 + n, "dur_ns": 1, "correlation_id": n}));
    }
    let trace = load(&records);
    trace
        .check("SELECT module, scope, op, count(*) FROM kernels GROUP BY 1, 2, 3", &["jit_f, jit(f)/add, fusion, 499"]);
    trace.check(
        "SELECT length(stat(stats, 'HLO')), stat(stats, 'Source locations'), stat(stats, 'flag'), stat(stats, 'line') FROM events WHERE id = 1",
        &["52000, -, 1, -2"],
    );
    assert_eq!(rows(&trace.stored, "SELECT stored_bytes < 20000 FROM traces"), ["true"]);
}

#[test]
fn device_records_fill_their_columns_and_names() {
    let on_gpu = |record| {
        with(json!({"pid": 4, "device": 1, "stream": 7, "start_ns": 100, "dur_ns": 5, "correlation_id": 1}), record)
    };
    let trace = load(&[
        json!({"type": "process", "pid": 4, "name": "trainer", "host": "h", "rank": 2}),
        json!({"type": "device", "device": 1, "name": "Xla:#global=1#", "stats": {"sms": 132}}),
        json!({"type": "stream", "pid": 4, "device": 1, "stream": 7, "name": "Compute"}),
        json!({"type": "span", "pid": 4, "name": "queue", "start_ns": 0, "end_ns": 1, "module": "m", "phase": "forward", "produces": 6}),
        json!({"type": "call", "pid": 4, "tid": 2, "name": "cudaGraphLaunch", "start_ns": 5, "end_ns": 6, "correlation_id": 1, "consumes": 6}),
        on_gpu(json!({"type": "graph"})),
        on_gpu(json!({"type": "memcpy", "bytes": 64})),
        on_gpu(json!({"type": "memset", "bytes": 8})),
        on_gpu(json!({"type": "sync"})),
        on_gpu(
            json!({"type": "kernel", "name": "k", "correlation_id": 2, "grid": [4], "block": [8, 2], "registers": 9, "shared_bytes": 3}),
        ),
        json!({"type": "counter", "pid": 4, "device": 1, "name": "watts", "start_ns": 9, "value": 300}),
    ]);
    trace.check(
        "SELECT plane, line, kind, bytes, value, module, phase FROM events WHERE id > 0 ORDER BY id",
        &[
            "trainer, Thread 2, runtime, -, -, m, forward",
            "Xla:#global=1#, Compute, graph, -, -, m, forward",
            "Xla:#global=1#, Compute, memcpy, 64, -, m, forward",
            "Xla:#global=1#, Compute, memset, 8, -, m, forward",
            "Xla:#global=1#, Compute, sync, -, -, m, forward",
            "Xla:#global=1#, Compute, kernel, -, -, -, -",
            "Xla:#global=1#, Counters, counter, -, 300.0, -, -",
        ],
    );
    trace.check(
        "SELECT host, rank, grid_x, grid_z, block_y, registers, shared_bytes FROM kernels",
        &["h, 2, 4, 1, 2, 9, 3"],
    );
}

#[test]
fn each_oddity_has_a_result_and_a_warning() {
    let call = |start| json!({"type": "call", "name": "launch", "start_ns": start, "dur_ns": 1, "correlation_id": 1});
    let kernel = |start| json!({"type": "kernel", "name": "k", "start_ns": start, "dur_ns": 1, "correlation_id": 1});
    let trace = load(&[
        json!({"type": "pop", "end_ns": 0}),
        json!({"type": "push", "start_ns": 5, "name_id": 42, "payloads": [{"schema": 1, "data": "AQI="}]}),
        call(1_i64),
        kernel(8_i64),
        call(9_000_000_000),
        kernel(8_999_999_990),
        json!({"type": "kernel", "name": "backwards", "start_ns": 50, "end_ns": 40}),
        json!({"type": "dropped", "count": 17}),
    ]);
    trace.check(
        "SELECT name, parent_id, dur_ns, stat(stats, 'payload 1') FROM events ORDER BY id",
        &[
            "launch, -, 1, -",
            "k, 0, 1, -",
            "<unknown string 42>, -, 8999999996, AQI=",
            "launch, 2, 1, -",
            "k, 3, 1, -",
            "backwards, -, 0, -",
        ],
    );
    trace.check_warnings(&[
        "correlation_reused, 1",
        "dropped_events, 17",
        "no_wall_clock, 1",
        "unclosed_ranges, 1",
        "undecoded_payloads, 1",
        "unknown_string, 1",
        "unopened_ranges, 1",
        "untimed_events, 1",
        "work_before_launch, 1",
        "work_without_launch, 1",
    ]);
}

#[test]
fn lines_as_people_write_them_read_like_clean_ones() {
    let text = "\u{feff}\r\n{\"dur_ns\": 5.0, \"name\": \"n\\u00e9 名\", \"type\": \"call\", \"colour\": 1, \"pid\": null, \
                \"start_ns\": \"1700000000000000001\", \"correlation_id\": \"18446744073709551615\"}\r\n  \r\n\r\n\
                {\"type\":\"kernel\",\"name\":\"k\",\"start_ns\":1.700000000000000009e18,\"dur_ns\":1,\"correlation_id\":-1}";
    let trace = Fixture::new(text);
    trace.check(
        "SELECT name, start_ns, dur_ns, depth FROM events ORDER BY id",
        &["né 名, 1700000000000000001, 5, 0", "k, 1700000000000000009, 1, 1"],
    );
    trace.check_warnings(&["unknown_keys, 1"]);
}

#[test]
fn a_wrong_record_names_its_line_and_field() {
    let good = r#"{"type": "mark", "start_ns": 1}"#;
    for (line, words) in [
        (
            r#"{"type": "span", "name": "a", "start_ns": "soon", "dur_ns": 1}"#,
            r#"`start_ns` must be nanoseconds that fit in 64 bits, not "soon""#,
        ),
        (r#"{"type": "span", "name": 7}"#, "`name` must be a string"),
        (r#"{"type": "kernel", "grid": [1.5]}"#, "`grid` must be an array"),
        (r#"{"type": "span", "name": "a", "start_ns": 1}"#, "a `span` record needs `end_ns` or `dur_ns`"),
        (r#"{"type": "span", "name": "a", "start_ns": 1, "end_ns": 5, "dur_ns": 1}"#, "`end_ns` is not"),
        (r#"{"type": "kernal"}"#, r#"`type` is "kernal", and must be one of process"#),
        (r#"{"type": "mark", "start_"#, "expected one JSON object"),
    ] {
        let message = refusal(format!("{good}\n\n{line}\n"));
        assert!(message.contains(&format!("line 3: {words}")), "{message}");
    }

    use planedb::records::{Message, Record, RecordType, Records};
    let protobuf = Records::new(vec![Record::of(RecordType::Process), Record::of(RecordType::Pop)]).encode_to_vec();
    assert!(refusal(&protobuf).contains("record 2: a `pop` record needs `end_ns` (at byte 24)"));
    assert!(refusal(&protobuf[..protobuf.len() - 1]).contains("cut short"));
}

#[test]
fn pythons_words_for_numbers_that_json_lacks_are_read() {
    Fixture::new(r#"{"type": "counter", "schemaVersion": 1, "name": "\"NaN", "start_ns": 1, "value": NaN, "stats": {"low": -Infinity}}"#)
        .check("SELECT name, isnan(value), stat_float(stats, 'low') < -1e308 FROM events", &["\"NaN, true, true"]);
}
