//! Input past each limit is refused or stopped, and the next request is served.

use planedb::{Database, IngestOptions};
use serde_json::json;
use tempfile::tempdir;

use super::length;
use crate::support::*;

fn check_still_serves(server: &Server) {
    assert_eq!(server.post("/query", "SELECT 1 AS one").json(), json!([{"one": 1}]));
}

/// A recursive query that makes each row from the one before.
fn endless(step: &str) -> String {
    format!("WITH RECURSIVE r AS (SELECT 1 AS n, 'x' AS s UNION ALL SELECT {step} FROM r) SELECT max(s) FROM r")
}

fn tar_of(files: usize) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for index in 0..files {
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        archive.append_data(&mut header, index.to_string(), &[][..]).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn an_upload_past_a_limit_is_refused() {
    let data = tempdir().unwrap();
    let limits =
        "--max-upload-mib 3 --max-trace-mib 8 --max-files 5 --max-events 40 --max-string-mib 1 --max-open-traces 2";
    let server = Server::start_with(data.path(), &limits.split(' ').collect::<Vec<_>>());
    // 64 GiB of zeros.
    let bomb = zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap().repeat(1024);
    let long_name = json_lines(&[json!({"type": "mark", "name": "n".repeat(2 << 20), "start_ns": 1})]);
    let cases = [
        (vec![b' '; 4 << 20], "3145728 bytes"),
        (bomb, "8388608 bytes"),
        (gzip(&vec![0; 9 << 20]), "8388608 bytes"),
        (tar_of(6), "5 files"),
        (kernels(41, 1).into(), "40 events"),
        (example(), "40 events"),
        (long_name.into(), "1048576 bytes in one string"),
    ];
    for (upload, words) in cases {
        server.post("/ingest", upload).check_error(413, "too_large", words);
    }
    let nested = format!(r#"{{"type": "mark", "start_ns": 1, "stats": {{"a": {}}}}}"#, "[".repeat(100_000));
    server.post("/ingest", nested).check_error(400, "damaged_trace", "line 1");

    let part = |trace, number| server.post(&format!("/ingest?trace={trace}&part={number}&parts=2"), kernels(1, number));
    assert_eq!([part("a", 1).status, part("b", 1).status], [202, 202]);
    part("c", 1).check_error(429, "busy", "2 traces already wait");
    assert_eq!([part("a", 2).status, part("c", 1).status], [201, 202]);
    assert_eq!(server.post("/ingest", kernels(40, 1)).status, 201);
}

#[test]
fn a_query_past_a_limit_is_refused_or_stopped_within_the_memory_budget() {
    let data = tempdir().unwrap();
    let limits = "--query-timeout 2 --query-memory-mib 64 --ingest-memory-mib 64 --max-sql-kib 64";
    let server = Server::start_with(data.path(), &limits.split(' ').collect::<Vec<_>>());
    let many = "generate_series(1, 1000000)";
    let cases = [
        (format!("SELECT {}1", "1 + ".repeat(5000)), 400, "bad_sql"),
        (format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), 400, "bad_sql"),
        (format!("SELECT '{}'", "x".repeat(64 << 10)), 400, "bad_sql"),
        (format!("SELECT repeat('xx', 500000000) FROM {many}"), 400, "bad_sql"),
        (format!("SELECT lpad('x', value * 1000) FROM {many}"), 400, "bad_sql"),
        ("SELECT replace(repeat('a', 9999), 'a', repeat('a', 9999))".to_owned(), 400, "bad_sql"),
        (endless("n + 1, s"), 504, "timeout"),
        (format!("SELECT max(a.value + b.value) FROM {many} a, {many} b"), 504, "timeout"),
        (format!("SELECT count(*) FROM {many} a JOIN {many} b ON a.value % 2 = b.value % 2"), 504, "timeout"),
        (format!("SELECT count(*) FROM {many} a JOIN {many} b ON a.value + b.value < 0"), 504, "timeout"),
    ];
    for (sql, status, code) in cases {
        server.post("/query", sql).check_error(status, code, "");
        check_still_serves(&server);
    }
    assert_eq!(
        server.post("/query?format=csv", "SELECT repeat('ab', 2) || lpad('c', 3, '.') AS s").text(),
        "s\nabab..c\n"
    );
    assert!(server.peak_mebibytes() < 1024, "{}", server.peak_mebibytes());
}

#[test]
fn memory_is_bounded_whether_or_not_the_pool_counts_it() {
    let data = tempdir().unwrap();
    let server = Server::start_with(data.path(), &["--query-memory-mib", "64", "--ingest-memory-mib", "64"]);
    let wide =
        "SELECT value, CASE WHEN value > 0 THEN repeat('x', 2000) END AS text FROM generate_series(1, 1000000000)";
    let sql = format!("SELECT max(text), max(total) FROM (SELECT text, sum(value) OVER () AS total FROM ({wide}))");
    server.post("/query", sql).check_error(422, "out_of_memory", "the server reached its limit");
    check_still_serves(&server);
    assert!(server.peak_mebibytes() < 2048, "{}", server.peak_mebibytes());
}

#[test]
fn text_that_a_query_builds_is_held_to_the_limit_with_no_server_watching() {
    let mut limits = planedb::Limits::default();
    limits.query_memory = 64 << 20;
    let db = Database::in_memory().with_limits(limits);
    let texts = "(SELECT repeat('x', 1000) || value AS s FROM generate_series(1, 100000))";
    let doubled = |by: &str| (0..12).fold(texts.to_owned(), |inner, _| format!("(SELECT {by} AS s FROM {inner})"));
    let columns = |column: fn(usize) -> String| Vec::from_iter((0..100).map(column)).join(", ");
    let many = "generate_series(1, 100000)";
    let long = format!("(SELECT string_agg('' || value, '') AS s FROM {many})");
    let greedy = [
        endless("n, s || s"),
        format!("SELECT max(s) FROM {}", doubled("concat(s, s)")),
        format!("SELECT concat_ws(s, {}) FROM {texts}", columns(|_| "'a'".to_owned())),
        format!("SELECT replace(s, 'x', repeat('y', 500)) FROM {texts}"),
        // Each of these columns would fit alone.
        format!("SELECT {} FROM {texts}", columns(|at| format!("s || '{at}'"))),
        format!("SELECT {} FROM {texts}", columns(|at| format!("repeat('{at}', 1000)"))),
        // One long text goes to many rows.
        format!("SELECT max(s) FROM (SELECT string_agg('' || value, '') OVER () AS s FROM {many})"),
        format!("SELECT max(s) FROM (SELECT string_agg('' || value, '') OVER (ORDER BY value) AS s FROM {many})"),
        format!("SELECT value, {long} FROM {many}"),
        format!("SELECT s FROM {many}, {long}"),
        format!("SELECT s FROM {many}, (SELECT s::VARCHAR AS s FROM {long})"),
        format!("SELECT overlay(s PLACING s FROM 2) FROM (SELECT repeat('x', 6000 + value % 2) AS s FROM {many})"),
        format!(
            "SELECT max(s) OVER (ORDER BY value) FROM (SELECT 0 AS value, s FROM {long} UNION ALL SELECT value, '' FROM {many})"
        ),
        format!("SELECT value FROM {many} WHERE CASE WHEN value > 0 THEN '{}' END = '' || value", "x".repeat(50_000)),
    ];
    for sql in greedy {
        let error = db.query(&*sql).and_then(|rows| Ok(rows.into_text(planedb::Format::Csv)?)).map(drop).unwrap_err();
        assert!(matches!(error, planedb::Error::Query(planedb::QueryError::OutOfMemory(_))), "{sql}: {error}");
    }
    // All of this text is twice the limit, but no more than a few batches of it are alive at once. The queries above may
    // still be ending, so this has a database of its own.
    let db = Database::in_memory().with_limits(db.limits().clone());
    let short = "(SELECT lpad('' || value, 50, 'x') AS s FROM generate_series(1, 600000))";
    assert_eq!(rows(&db, format!("SELECT sum(octet_length(upper(s) || s)) FROM {short}")), ["60000000"]);
    let beside_one = format!("SELECT octet_length(s) + n FROM (SELECT count(*) AS n FROM {many}), {long}");
    assert_eq!(rows(&db, beside_one), ["588895"]);
    assert_eq!(rows(&db, format!("SELECT octet_length({long})")), ["488895"]);
    let running = "SELECT string_agg('' || value, '+') OVER (ORDER BY value) FROM generate_series(1, 3) ORDER BY 1";
    assert_eq!(rows(&db, running), ["1", "1+2", "1+2+3"]);
    let named = db.query("SELECT 'a' || value, 'a' || NULL AS none FROM generate_series(1, 1)").unwrap();
    assert_eq!(
        named.into_text(planedb::Format::Json).unwrap(),
        "[{\"Utf8(\\\"a\\\") || generate_series().value\":\"a1\",\"none\":null}]\n"
    );
}

#[test]
fn a_trace_that_outgrows_the_memory_for_ingests_spills_and_gives_the_same_rows() {
    let mut space = space();
    let mut calls = thread(&mut space, 1);
    for index in 0..30_000 {
        calls.span("outer", 10 * index, 9);
        calls.span(["one", "other"][index as usize % 2], 10 * index + 1, 1 + index % 7);
    }
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("a.xplane.pb"), space.encode()).unwrap();
    let [roomy, tight] = ["1000", "1"].map(|mib| {
        let mut ingest = planedb(&["ingest", "a.xplane.pb", "--data", mib, "--ingest-memory-mib", mib]);
        let output = ingest.current_dir(folder.path()).env("PLANEDB_LOG", "planedb=info").output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && log.contains("spilled_bytes") == (mib == "1"), "{log}");
        let db = Database::open(folder.path().join(mib)).unwrap();
        let sql = "SELECT id, parent_id, name, start_ps, dur_ns, self_ns FROM events ORDER BY id";
        (rows(&db, sql), rows(&db, "SELECT code, cost_ns FROM findings ORDER BY 1"))
    });
    assert!(roomy.0.len() == 60_000 && roomy == tight);
}

#[test]
fn deep_stacks_and_heaps_of_overlapping_spans_are_ordinary() {
    let deep = 100_000;
    let overlapping = length(100_000, 1_000_000);
    let mut space = space();
    let mut calls = thread(&mut space, 1);
    for depth in 0..deep {
        calls.span("call", depth, 2 * (deep - depth));
    }
    let mut crossing = thread(&mut space, 2);
    for index in 0..overlapping {
        crossing.span("span", index, overlapping);
    }
    let db = Database::in_memory();
    let id = db.ingest_reader(&space.encode()[..], &IngestOptions::default()).unwrap().traces[0].trace_id;

    let expected =
        [format!("call, {}, {}", deep - 1, 2000 * deep), format!("span, 0, {}", 1000 * (2 * overlapping - 1))];
    assert_eq!(rows(&db, "SELECT name, max(depth), sum(self_ns) FROM events GROUP BY 1 ORDER BY 1"), expected);
    assert_eq!(rows(&db, format!("SELECT count(*) FROM ancestors('{id}', {})", deep - 1)), [(deep - 1).to_string()]);
    assert_eq!(rows(&db, "SELECT max(level) > 100 FROM flamegraph('default', 'host')"), ["true"]);
    let mut picture = Vec::new();
    db.write_timeline(id, &planedb::Window::new(0..2000 * overlapping, 1000, vec![0, 1]), &mut picture).unwrap();
    assert!(picture.len() < 50_000);
    db.write_tree(id, &Default::default(), std::io::sink()).unwrap();
    db.export(id, planedb::ExportFormat::Chrome, std::io::sink()).unwrap();
}

/// Looking through all the threads for each wait would take hours here.
#[test]
fn a_hundred_thousand_threads_are_ordinary() {
    let events = (0..100_000).flat_map(|tid| {
        let wait = host_span("cuda_runtime", "cudaDeviceSynchronize", tid, 10 * tid + 2, 5, json!({}));
        [call_span("cudaLaunchKernel", tid, 10 * tid, tid + 1), kernel_span("k", 7, 10 * tid + 2, 3, tid + 1), wait]
    });
    let db = Database::in_memory();
    let content = json!({"traceEvents": Vec::from_iter(events)}).to_string();
    db.ingest_reader(content.as_bytes(), &IngestOptions::default()).unwrap();
    assert_eq!(rows(&db, "SELECT count(*) FROM idle_gaps"), ["99999"]);
    assert_eq!(rows(&db, "SELECT sum(dur_ns) > 0 FROM critical_path('default')"), ["true"]);
}

/// One rank of a job that does nothing but all-reduces.
fn all_reduces(rank: i64, count: i64) -> String {
    let kernel = |index: i64| json!({"type": "kernel", "name": "ncclKernel_AllReduce", "start_ns": EPOCH_NS + index * 100 + rank, "dur_ns": 60});
    json_lines(&Vec::from_iter([json!({"type": "process", "rank": rank})].into_iter().chain((0..count).map(kernel))))
}

#[test]
fn an_analysis_of_many_ranks_obeys_the_memory_pool_and_the_deadline() {
    let place = Place::folder();
    let db = place.open();
    for rank in 0..50 {
        db.ingest_reader(all_reduces(rank, 2000).as_bytes(), &IngestOptions::default()).unwrap();
    }
    let server = place.serve(&["--query-memory-mib", "8"]);
    server.post("/query", "SELECT count(*) FROM collectives").check_error(422, "out_of_memory", "too much memory");
    check_still_serves(&server);

    // Reading every rank would take seconds, so an analysis that stops at its deadline reads only the first few.
    let mut limits = planedb::Limits::default();
    limits.query_time = std::time::Duration::from_millis(100);
    let backend = std::sync::Arc::new(super::slow_reads::SlowReads::new(place.local()));
    let db = Database::open_with(place.local(), backend.clone()).unwrap().with_limits(limits);
    for table in ["stragglers", "findings", "flamegraph('default')", "diff('default', 'default')"] {
        let outcome = db.query(format!("SELECT count(*) FROM {table}")).map(drop);
        assert!(matches!(outcome, Err(planedb::Error::Query(planedb::QueryError::Timeout(_)))), "{table}: {outcome:?}");
        let traces_read = backend.traces_read_until_quiet();
        assert!(traces_read < 25, "{table} went on to read {traces_read} traces");
    }
}
