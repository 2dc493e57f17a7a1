//! Stores in a bucket, several nodes on one, and workers.

mod bucket;
mod faults;
mod nodes;
mod worker_faults;
mod workers;

use planedb::{Database, IngestOptions, TraceId};

use crate::support::*;

const RUNS: &str = "SELECT run, count(*) FROM events GROUP BY 1 ORDER BY 1";

fn add(db: &Database, run: &str, content: impl AsRef<[u8]>) -> TraceId {
    db.ingest_reader(content.as_ref(), &IngestOptions::run(run)).unwrap().traces[0].trace_id
}

/// A server that sends these workers every query that reads events, once it has found so many of them.
fn serve_with(place: &Place, workers: &[&Server], answering: i64, options: &[&str]) -> Server {
    let names = Vec::from_iter(workers.iter().map(|worker| worker.url.as_str())).join(",");
    let server = place.serve(&[&["--workers", &names, "--local-events", "0"], options].concat());
    wait_until(|| server.metric("workers") == answering);
    server
}

#[track_caller]
fn csv(server: &Server, sql: &str) -> String {
    let reply = server.post("/query?format=csv", sql);
    assert_eq!(reply.status, 200, "{sql}: {}", reply.text());
    reply.text().to_owned()
}
