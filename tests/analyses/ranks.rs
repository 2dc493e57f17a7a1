//! Collectives across ranks.

use planedb::Database;
use serde_json::{Value, json};

use super::add;
use crate::support::*;

/// All-reduces of 1 MB, each given by its start and its end.
fn trace(rank: Option<i64>, base_us: i64, group: &str, spans: &[(i64, i64)]) -> String {
    let kernel = |&(start, end): &(i64, i64)| {
        let args = json!({"device": 0, "stream": 7, "Collective name": "allreduce", "In msg nelems": 500_000, "Out msg nelems": 500_000,
                          "dtype": "BFloat16", "Group size": 2, "Process Group Name": group});
        with(kernel_span("ncclDevKernel_Generic", 7, start - base_us, end - start, start), json!({"args": args}))
    };
    let events: Vec<Value> = spans.iter().map(kernel).collect();
    let file = json!({"baseTimeNanoseconds": EPOCH_NS + base_us * 1000, "traceEvents": events});
    rank.map_or(file.clone(), |rank| with(file, json!({"distributedInfo": {"rank": rank}}))).to_string()
}

#[test]
fn a_clock_offset_is_recovered_from_the_ends_and_raw_times_are_kept() {
    for ranks in [[Some(0), Some(1)], [None, None]] {
        let db = Database::in_memory();
        add(&db, "r", trace(ranks[0], 0, "0", &[(1000, 1100), (2000, 2100), (3000, 3160)]));
        let ahead = add(&db, "r", trace(ranks[1], 500, "0", &[(1300, 1400), (2300, 2400), (3360, 3460)]));
        let sql = format!(
            "SELECT (start_ns - {EPOCH_NS}) / 1000, clock_offset_ns, wait_ns, transfer_ns, late_ns, held_ns, bytes, bus_gbps \
             FROM collectives WHERE trace_id = '{ahead}' ORDER BY 1"
        );
        let expected =
            ["1300, 300000, 0, 100000, 0, 0", "2300, 300000, 0, 100000, 0, 0", "3360, 300000, 0, 100000, 60000, 60000"];
        assert_eq!(rows(&db, sql), expected.map(|row| format!("{row}, 1000000, 10.0")));
        let sql = "SELECT times_last, held_ns, wait_ns, clock_offset_ns FROM stragglers ORDER BY 4";
        assert_eq!(rows(&db, sql), ["0, 0, 60000, 0", "1, 60000, 0, 300000"]);
    }
}

#[test]
fn calls_match_only_within_a_group_a_capture_and_equal_counts() {
    let matches = |traces: &[String]| {
        let db = Database::in_memory();
        traces.iter().for_each(|trace| _ = add(&db, "r", trace));
        rows(
            &db,
            "SELECT min(rank), max(rank), count(wait_ns) FROM collectives GROUP BY match_id ORDER BY 1, min(start_ns)",
        )
    };
    let one = |rank, group, start| trace(Some(rank), 0, group, &[(start, start + 100)]);
    assert_eq!(matches(&[one(0, "a", 10)]), ["0, 0, 0"]);
    assert_eq!(matches(&[one(0, "a", 10), one(1, "b", 10), one(2, "a", 10), one(3, "b", 10)]), ["0, 2, 2", "1, 3, 2"]);
    assert_eq!(
        matches(&[one(0, "a", 10), one(1, "a", 10), one(0, "a", 500), one(1, "a", 500)]),
        ["0, 1, 2", "0, 1, 2"]
    );
    assert_eq!(matches(&[one(0, "a", 10), trace(Some(1), 0, "a", &[(10, 110), (200, 300)])]), ["0, 1, 0"]);
}
