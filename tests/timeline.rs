//! What the server gives the page's timeline, and the page's own files.

use fastrand::Rng;
use planedb::Window;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::*;

/// The same from the store and from memory.
fn picture(trace: &Fixture, time: std::ops::Range<i64>, width: u16) -> Value {
    let [stored, in_memory] = [&trace.stored, &trace.in_memory].map(|db| {
        let mut json = Vec::new();
        db.write_timeline(trace.id, &Window::new(time.clone(), width, vec![0]), &mut json).unwrap();
        serde_json::from_slice::<Value>(&json).unwrap()
    });
    assert_eq!(stored, in_memory);
    stored
}

/// Each span's lane, start, end, id and count.
fn spans(picture: &Value) -> Vec<[i64; 5]> {
    let numbers = |span: &Value| [0, 1, 2, 3, 4].map(|index| span[index].as_i64().unwrap());
    let spans = picture["lines"][0]["spans"].as_array().unwrap().iter().map(numbers);
    spans.map(|[lane, start, dur, id, count]| [lane, start, start + dur, id, count]).collect()
}

#[test]
fn every_event_is_drawn_once_in_the_first_free_lane_at_any_zoom() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let mut space = space();
        // The first is longer than a block.
        let count = if seed == 0 { 70_000 } else { 300 };
        let mut line = thread(&mut space, 1);
        for _ in 0..count {
            line.event("e", rng.i64(0..count * 40) * NS, (rng.i64(0..2000) >> rng.u8(..12)) * NS);
        }
        let trace = Fixture::of(space);

        let mut ends = Vec::new();
        let events =
            trace.rows("SELECT start_ps / 1000, (start_ps + dur_ps) / 1000, id FROM events ORDER BY 1, 2 DESC, 3");
        let place = |row: &String| {
            let [start, end, id] = row.split(", ").map(|it| it.parse().unwrap()).collect::<Vec<i64>>()[..] else {
                panic!()
            };
            let lane = ends.iter().position(|&free| free <= start).unwrap_or(ends.len());
            ends.splice(lane..ends.len().min(lane + 1), [end]);
            [lane as i64, start, end, id]
        };
        let mut expected: Vec<_> = events.iter().map(place).collect();
        expected.sort_by_key(|[lane, ..]| *lane);

        for _ in 0..8 {
            let start = rng.i64(0..count * 40);
            let length = 1 + ((count * 80) >> rng.u8(..14));
            let width = rng.u16(1..400);
            let spans = spans(&picture(&trace, start..start + length, width));
            let pixel = length / i64::from(width);
            let mut shown = expected.iter().filter(|[_, from, to, _]| *to >= start && *from <= start + length);
            for &[lane, from, to, id, count] in &spans {
                let merged: Vec<_> = shown.by_ref().take(count as usize).collect();
                assert_eq!(
                    [merged[0][0], merged[0][1], merged[merged.len() - 1][2], merged[0][3]],
                    [lane, from, to, id]
                );
                assert!(count == 1 || merged.iter().all(|it| it[0] == lane && it[2] - it[1] <= 2 * pixel));
            }
            assert_eq!(shown.next(), None);
            assert!(spans.len() <= ends.len() * (2 * usize::from(width) + 3) || pixel == 0);
        }
    }
}

#[test]
fn a_counter_keeps_its_extremes_and_its_value_from_before_the_window() {
    let sample =
        |name, ns: i64, value: f64| json!({"type": "counter", "name": name, "start_ns": EPOCH_NS + ns, "value": value});
    let values = [(0, 1.0), (10, 2.0), (500, 9.0), (501, -4.0), (502, 3.0), (2000, 5.0), (3000, 6.0)];
    let mut records = values.map(|(ns, value)| sample("power", ns, value)).to_vec();
    records.push(sample("heat", 700, 80.0));
    let picture = picture(&Fixture::new(&json_lines(&records)), 100..1100, 100);
    let samples = json!([[10, 2.0, 2.0, 2.0], [500, -4.0, 9.0, 3.0], [2000, 5.0, 5.0, 5.0]]);
    assert_eq!((&picture["lines"][0]["counter"], &picture["lines"][0]["samples"]), (&json!("power"), &samples));
    assert_eq!((&picture["names"], spans(&picture).len()), (&json!(["heat"]), 1));
}

#[test]
fn open_serves_the_page_for_files_and_leaves_nothing_behind() {
    let folder = tempdir().unwrap();
    let server = Server::spawn(planedb(&["open"]).arg(project_file("examples/made-up.xplane.pb")).current_dir(&folder));
    let page = server.get("/");
    assert!(page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    let script = server.get("/static/app.js");
    assert!(script.headers["content-type"].to_str().unwrap().contains("javascript"));
    let again =
        server.send("GET", "/static/app.js", &[("if-none-match", script.headers["etag"].to_str().unwrap())], b"");
    assert_eq!(again.unwrap().status, 304);
    let named = page.text().split('"').find(|it| it.ends_with("/app.js")).unwrap();
    assert!(named.starts_with("static/@") && server.get(&format!("/{named}")).text() == script.text());
    let of_another_release = server.get("/static/@0123456789abcdef/app.js");
    assert!(of_another_release.text() == script.text() && of_another_release.headers["cache-control"] == "no-cache");
    assert!(server.get("/cookbook").json().as_array().unwrap().len() >= 20);

    let id = server.get("/traces").json()[0]["trace_id"].as_str().unwrap().to_owned();
    let timeline = |query: &str| server.get(&format!("/traces/{id}/timeline?{query}"));
    let everything = timeline(&format!("start={}&end={}&width=1&lines=0,99", i64::MIN, i64::MAX)).json();
    assert_eq!((spans(&everything).is_empty(), &everything["lines"][1]["lanes"]), (false, &json!(0)));
    timeline("start=5&end=5&width=1&lines=0").check_error(400, "bad_request", "before the `end`");
    timeline("start=0&end=5&width=9000&lines=0").check_error(400, "bad_request", "up to 8192");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn the_first_picture_of_a_long_line_is_the_one_that_its_layout_gives() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut space = space();
    let mut calls = thread(&mut space, 1);
    let mut now = 0;
    for _ in 0..70_000 {
        now += if rng.u32(..2000) == 0 { rng.i64(0..20_000) } else { rng.i64(0..6) };
        calls.span("call", now, if rng.u32(..1000) == 0 { rng.i64(0..9000) } else { rng.i64(0..12) });
    }
    let db = planedb::Database::in_memory();
    let report = db.ingest_reader(&space.encode()[..], &planedb::IngestOptions::default()).unwrap();
    let draw = |end_ns| {
        let mut json = Vec::new();
        db.write_timeline(report.traces[0].trace_id, &planedb::Window::new(0..end_ns, 900, vec![0]), &mut json)
            .unwrap();
        serde_json::from_slice::<serde_json::Value>(&json).unwrap()
    };
    let whole_ns = (now + 10_000) * 1000;
    let first = draw(whole_ns);
    // A part of the line can only be drawn from its layout, which the next picture then uses too.
    draw(whole_ns / 2);
    let spans = first["lines"][0]["spans"].as_array().unwrap();
    assert_eq!(spans.iter().map(|span| span[4].as_i64().unwrap()).sum::<i64>(), 70_000);
    assert!(spans.len() > 100 && first == draw(whole_ns));
}
