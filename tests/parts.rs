//! A trace that is posted in parts.

use std::time::Duration;

use planedb::Database;
use serde_json::json;
use tempfile::tempdir;

use crate::support::*;

fn kernel() -> String {
    json_lines(&[json!({"type": "kernel", "name_id": 1, "start_ns": EPOCH_NS + 9, "dur_ns": 1, "correlation_id": 1})])
}

fn launch() -> String {
    let call = json!({"type": "call", "name": "launch", "start_ns": EPOCH_NS, "dur_ns": 1, "correlation_id": 1});
    json_lines(&[call, json!({"type": "string", "id": 1, "name": "gemm"})])
}

fn path(part: u32, parts: u32) -> String {
    format!("/ingest?trace=job&part={part}&parts={parts}")
}

#[test]
fn parts_survive_a_crash_and_the_last_links_them_all() {
    let data = tempdir().unwrap();
    let waiting = Server::start(data.path()).post(&path(1, 2), kernel());
    assert_eq!((waiting.status, &waiting.json()["received"]), (202, &json!(1)));

    let server = Server::start(data.path());
    assert_eq!(server.get("/traces").json(), json!([]));
    assert_eq!(server.post(&path(1, 2), gzip(kernel().as_bytes())).status, 202);
    server.post(&path(1, 2), launch()).check_error(409, "part_conflict", "other content");
    server.post(&path(2, 3), launch()).check_error(409, "part_conflict", "count of parts 3, and an earlier part 2");
    server.post(&path(2, 2), example()).check_error(409, "part_conflict", "XPlane");
    server.post(&path(2, 2), r#"{"type": "call"}"#).check_error(400, "damaged_trace", "line 1");
    server.post(&path(0, 2), launch()).check_error(400, "bad_request", "count from 1");
    server.post("/ingest?part=1", launch()).check_error(400, "bad_request", "needs all of");

    let whole = server.post(&path(2, 2), launch());
    assert_eq!((whole.status, &whole.json()["traces"][0]["trace_id"]), (201, &waiting.json()["trace_id"]));
    assert_eq!(
        server.post("/query", "SELECT name, launch_id FROM kernels").json(),
        json!([{"name": "gemm", "launch_id": 0}])
    );
    assert!(!data.path().join("parts").exists());

    assert_eq!(server.post(&path(1, 2), kernel()).status, 200);
    server.post(&path(1, 2), launch()).check_error(409, "part_conflict", "other content");
    assert_eq!(server.post(&format!("{}&rank=1", path(1, 2)), launch()).status, 202);
}

#[test]
fn after_the_timeout_what_has_come_is_linked_and_the_rest_is_late() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path());
    assert_eq!(server.post(&path(2, 3), launch()).status, 202);

    let db = Database::open(data.path()).unwrap();
    assert!(db.link_overdue_parts(Duration::from_secs(3600)).unwrap().is_empty());
    let warning = db.link_overdue_parts(Duration::ZERO).unwrap().remove(0).unwrap().traces.remove(0).warnings.remove(0);
    assert!(warning.code == "missing_parts" && warning.message.ends_with(": 1, 3."), "{warning:?}");

    server.post(&path(1, 3), kernel()).check_error(409, "part_conflict", "is late");
    assert_eq!(server.post(&path(2, 3), launch()).status, 200);
}

#[test]
fn a_blank_part_counts_and_another_ranks_does_not() {
    let data = tempdir().unwrap();
    let server = Server::start(data.path());
    let of_rank = |rank| json_lines(&[json!({"type": "process", "rank": rank})]) + &launch();
    assert_eq!([server.post(&path(1, 3), "").status, server.post(&path(2, 3), of_rank(0)).status], [202, 202]);
    server.post(&path(3, 3), of_rank(1)).check_error(409, "part_conflict", "has the rank 1, and an earlier part 0");
    assert_eq!(server.post(&path(3, 3), "\n").json()["traces"][0]["events"], 1);
}
