//! Files that are long enough to be read on several threads, and in which later pieces bring new names.

use crate::support::*;

const LAUNCHES: i64 = 40_000;
/// Each kernel's name, its call's name and its grid follow from its id, which counts from 1.
const MISFITS: &str = "SELECT count(*), count(*) FILTER (WHERE k.name <> 'k' || (k.correlation_id / 1000)
        OR c.name <> 'hipCall' || (k.correlation_id / 1000) OR c.start_ns + 20 <> k.start_ns
        OR k.dur_ns <> k.correlation_id % 7 + 1 OR k.grid_x <> k.correlation_id % 5 + 1)
    FROM kernels k JOIN events c ON c.id = k.parent_id";

fn check(content: impl AsRef<[u8]>) {
    let db = planedb::Database::in_memory();
    db.ingest_reader(content.as_ref(), &Default::default()).unwrap();
    assert_eq!(rows(&db, MISFITS), [format!("{LAUNCHES}, 0")]);
    assert_eq!(rows(&db, "SELECT count(*) FROM events"), [(2 * LAUNCHES).to_string()]);
}

fn numbered(tables: &str) -> Vec<u8> {
    let numbers = format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {LAUNCHES})");
    sqlite(&format!("CREATE TEMP TABLE n AS {numbers} SELECT i FROM n; {tables}"))
}

#[test]
fn rocpd() {
    check(numbered(
        r#"CREATE TABLE rocpd_metadata(tag, value);
        CREATE TABLE rocpd_string(id INTEGER PRIMARY KEY, string); INSERT INTO rocpd_string VALUES (-1, 'HIP_RUNTIME_API');
        INSERT INTO rocpd_string SELECT DISTINCT i / 1000, 'hipCall' || (i / 1000) FROM n;
        CREATE TABLE rocpd_info_kernel_symbol(id INTEGER PRIMARY KEY, display_name);
        INSERT INTO rocpd_info_kernel_symbol SELECT DISTINCT i / 1000, 'k' || (i / 1000) FROM n;
        CREATE TABLE rocpd_event(id INTEGER PRIMARY KEY, category_id, stack_id, extdata DEFAULT '{}');
        INSERT INTO rocpd_event(id, category_id, stack_id) SELECT i, -1, i FROM n;
        CREATE TABLE rocpd_region(id INTEGER PRIMARY KEY, tid, start, "end", name_id, event_id);
        INSERT INTO rocpd_region SELECT i, i % 3, 100 * i, 100 * i + 10, i / 1000, i FROM n;
        CREATE TABLE rocpd_kernel_dispatch(kernel_id, start, "end", event_id, grid_size_x, workgroup_size_x);
        INSERT INTO rocpd_kernel_dispatch SELECT i / 1000, 100 * i + 20, 100 * i + 21 + i % 7, i, i % 5 + 1, 1 FROM n;"#,
    ));
}

#[test]
fn rpd() {
    check(numbered(
        r#"CREATE TABLE rocpd_string(id INTEGER PRIMARY KEY, string); INSERT INTO rocpd_string VALUES (500, 'KernelExecution');
        INSERT INTO rocpd_string SELECT DISTINCT i / 1000, 'hipCall' || (i / 1000) FROM n;
        INSERT INTO rocpd_string SELECT DISTINCT 100 + i / 1000, 'k' || (i / 1000) FROM n;
        CREATE TABLE rocpd_api(id INTEGER PRIMARY KEY, pid, tid, start, "end", apiName_id);
        INSERT INTO rocpd_api SELECT i, 5, i % 3, 100 * i, 100 * i + 10, i / 1000 FROM n;
        CREATE TABLE rocpd_op(id INTEGER PRIMARY KEY, start, "end", description_id, opType_id);
        INSERT INTO rocpd_op SELECT (1 << 32) + i, 100 * i + 20, 100 * i + 21 + i % 7, 100 + i / 1000, 500 FROM n;
        CREATE TABLE rocpd_api_ops(api_id, op_id); INSERT INTO rocpd_api_ops SELECT i, (1 << 32) + i FROM n;
        CREATE TABLE rocpd_kernelapi(api_ptr_id INTEGER PRIMARY KEY, gridX); INSERT INTO rocpd_kernelapi SELECT i, i % 5 + 1 FROM n;"#,
    ));
}

/// The note of each row spans lines and looks like a row, so a reader that cuts the file at any line break goes wrong.
fn csv(line_break: &str) -> String {
    let times = "Correlation_Id,Start_Timestamp,End_Timestamp,Note";
    let note = "\"a note\nHIP_RUNTIME_API,hipFalse,5,1,1,1,1,\nwith three lines\"";
    let call =
        |i: i64| format!("HIP_RUNTIME_API,hipCall{},5,{},{i},{},{},{note}", i / 1000, i % 3, 100 * i, 100 * i + 10);
    let kernel = |i: i64| format!("k{},{},1,{i},{},{},{note}", i / 1000, i % 5 + 1, 100 * i + 20, 100 * i + 21 + i % 7);
    let mut lines = vec![format!("Domain,Function,Process_Id,Thread_Id,{times}")];
    lines.extend((1..=LAUNCHES).map(call));
    lines.push(format!("Kernel_Name,Grid_Size,Workgroup_Size,{times}"));
    lines.extend((1..=LAUNCHES).map(kernel));
    lines.join(line_break)
}

#[test]
fn rocprofv3s_csv() {
    check(csv("\r\n"));
    let text = csv("\n\n");
    check(&text);
    let two_faults = text.replace(",35000,3500020,", ",35000,x,").replace(",20000,2000020,", ",20000,y,");
    assert!(refusal(two_faults).contains("row 20000 of the kernels: Start_Timestamp is \"y\""));
    let other_process = text.replace("hipCall39,5,", "hipCall39,6,");
    assert!(refusal(other_process).contains("row 39000 of the calls: it is of a second process"));
}

#[test]
fn rocprofv3s_json() {
    // The member `args` has places that look like the start of a record.
    let record = |i: i64, start: i64, dur: i64, more: String| {
        let times = format!(r#""start_timestamp":{start},"end_timestamp":{}"#, start + dur);
        format!(r#"{{"args":[{{}},{{}}],"correlation_id":{{"internal":{i}}},{times},{more}}}"#)
    };
    let call = |i: i64| record(i, 100 * i, 10, format!(r#""operation":{},"thread_id":{}"#, i / 1000, i % 3));
    let kernel = |i: i64| {
        let sizes = format!(r#""grid_size":{{"x":{},"y":1,"z":1}},"workgroup_size":{{"x":1,"y":1,"z":1}}"#, i % 5 + 1);
        record(i, 100 * i + 20, i % 7 + 1, format!(r#""dispatch_info":{{"kernel_id":{},{sizes}}}"#, i / 1000))
    };
    let [calls, kernels] =
        [&call as &dyn Fn(i64) -> String, &kernel].map(|it| Vec::from_iter((1..=LAUNCHES).map(it)).join(",\n"));
    let groups = || 0..=LAUNCHES / 1000;
    let names = serde_json::json!(Vec::from_iter(groups().map(|id| format!("hipCall{id}"))));
    let symbol = |id| serde_json::json!({"kernel_id": id, "formatted_kernel_name": format!("k{id}")});
    let symbols = serde_json::Value::from_iter(groups().map(symbol));
    let text = format!(
        r#"{{"rocprofiler-sdk-tool": [{{"buffer_records": {{"hip_api": [{calls}], "hsa_api": [ ], "kernel_dispatch": [{kernels}]}},
        "strings": {{"buffer_records": [{{"kind": "HIP_RUNTIME_API", "operations": {names}}}]}}, "kernel_symbols": {symbols}}}]}}"#
    );
    check(&text);
    assert!(refusal(text.replace(r#""start_timestamp":3000000,"#, r#""start_timestamp":[],"#)).contains("line 30000"));
}
