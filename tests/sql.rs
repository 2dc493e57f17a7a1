//! The SQL surface: its functions, its limits and its messages.

use planedb::{Database, Format, IngestOptions, Param, Query};

use crate::support::*;

fn error(db: &Database, query: impl Into<Query>) -> String {
    match db.query(query).map(|rows| rows.into_text(Format::Json)) {
        Err(planedb::Error::Query(planedb::QueryError::Sql(message))) => message,
        other => panic!("expected bad SQL, not {other:?}"),
    }
}

#[test]
fn nothing_writes_or_reaches_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("secret.csv");
    std::fs::write(&file, "a\n1\n").unwrap();
    let db = Database::in_memory();
    let file = file.display();
    for sql in [
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'"),
        format!("EXPLAIN ANALYZE CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'"),
        format!("COPY (SELECT 1) TO '{file}'"),
        format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'"),
        "CREATE TABLE t AS SELECT 1".to_owned(),
        "SELECT 1 AS a INTO t".to_owned(),
        "DROP TABLE events".to_owned(),
        "DELETE FROM events".to_owned(),
        "EXPLAIN ANALYZE INSERT INTO runs SELECT * FROM runs".to_owned(),
        "SET datafusion.execution.batch_size = 1".to_owned(),
    ] {
        assert!(error(&db, &sql).contains("read-only"), "{sql}");
    }
    assert!(error(&db, format!("SELECT * FROM '{file}'")).contains("not found"));
    assert!(error(&db, "SELECT 1; DROP TABLE events").contains("single SQL statement"));
    assert_eq!(std::fs::read_to_string(folder.path().join("secret.csv")).unwrap(), "a\n1\n");
}

#[test]
fn mistakes_are_reported_with_their_position_and_a_cure() {
    let trace = Fixture::new(&example());
    for (sql, expected) in [
        (
            "SELECT name,\n  dur_nss FROM kernels",
            "there is no column dur_nss: did you mean dur_ns or dur_ps? (at line 2, column 3)",
        ),
        ("SELECT 1 FROM kernels WHERE name = \"gemm\"", "text goes in single quotes"),
        ("SELECT * FROM kernel", "the tables are runs, traces"),
        ("SELECT * FORM kernels", "Line: 1, Column: 10"),
        ("SELECT 'open", "Line: 1, Column: 8"),
        ("SELECT $1", "the parameter $1 has no value (at line 1, column 8)"),
        ("", "No SQL statements"),
        ("SELECT stat(name, 'a') FROM events", "`stat` reads a JSON object"),
        ("SELECT * FROM ancestors('nonsense', 1)", "is not a trace id"),
        (&format!("SELECT * FROM ancestors('{}', 1)", "0".repeat(32)), "there is no trace"),
        (&format!("SELECT * FROM descendants('{}', 999)", trace.id), "has no event 999"),
        ("SELECT * FROM descendants(1)", "expected the constants"),
    ] {
        let message = error(&trace.stored, sql);
        assert!(message.contains(expected), "{sql}: {message}");
    }
}

#[test]
fn long_chains_of_operators_run_or_are_refused() {
    let db = Database::in_memory();
    let chain = |terms| format!("SELECT {} AS total", vec!["1"; terms].join("+"));
    assert_eq!(rows(&db, chain(1000)), ["1000"]);
    assert!(error(&db, chain(5000)).contains("operators"));
    assert!(error(&db, format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000))).contains("recursion limit"));
}

#[test]
fn parameters_are_values_and_never_sql() {
    let db = Database::in_memory();
    let hostile = "'; DROP TABLE events; -- \\' $2 ''";
    let query = Query::new("SELECT $1 a, $2 b, $3 c, $4 d, $5 e, $name f, '$1' g, 1-$6 h LIMIT $7");
    let query = query
        .bind(hostile)
        .bind(i64::MIN)
        .bind(2.0)
        .bind(true)
        .bind(Param::Null)
        .bind(-1)
        .bind(1)
        .bind_named("name", "é");
    assert_eq!(rows(&db, query), [format!("{hostile}, {}, 2.0, true, -, é, $1, 2", i64::MIN)]);
}

#[test]
fn a_list_is_the_values_of_an_in() {
    let db = Database::in_memory();
    let query = |filter: &str, list: &str| {
        let sql = format!("SELECT it FROM (VALUES ('a'), ('b'), ('a'',''b')) t(it) WHERE {filter} ORDER BY 1");
        Query::new(sql).bind_json(&format!("[{list}]"))
    };
    assert_eq!(rows(&db, query("it IN ($1)", r#"["b", "a','b"]"#).unwrap()), ["a','b", "b"]);
    assert_eq!(rows(&db, query("it NOT IN (?)", r#"["b", "a"]"#).unwrap()), ["a','b"]);
    assert_eq!(rows(&db, query("it IN ($1)", "[]").unwrap()), [""; 0]);
    assert_eq!(rows(&db, query("it NOT IN ($1)", "[]").unwrap()).len(), 3);
    let refusal = |query: Result<Query, _>| db.query(query.unwrap()).err().unwrap().to_string();
    assert!(refusal(query("it = $1", r#"["a"]"#)).contains("as in run IN ($1)"));
    assert!(refusal(query("it IN ($1)", &format!("{:?}", vec![0; 100_001]))).contains("over 100000 values"));
    assert!(query("it IN ($1)", "[[1]]").is_err());
}

#[test]
fn information_schema_lists_the_tables() {
    let db = Database::in_memory();
    assert_eq!(
        rows(&db, "SELECT table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE' ORDER BY 1"),
        ["events", "kernels", "lines", "links", "planes", "runs", "traces", "warnings"]
    );
    assert_eq!(rows(&db, "DESCRIBE runs").len(), 6);
}

#[test]
fn runs_and_traces_sum_up_what_was_ingested() {
    let db = Database::in_memory();
    for (run, rank) in [("a", 0), ("a", 1), ("b", 0)] {
        let mut options = IngestOptions::run(run);
        options.rank = Some(rank);
        options.labels.insert("batch size".into(), format!("{}", 32 << rank));
        db.ingest_reader(&example()[..], &options).unwrap();
    }
    assert_eq!(
        rows(&db, "SELECT * EXCEPT (labels) FROM runs ORDER BY run"),
        [
            "a, 2, 88, 2026-01-01T00:00:00Z, 2026-01-01T00:00:00.006900Z",
            "b, 1, 44, 2026-01-01T00:00:00Z, 2026-01-01T00:00:00.006900Z"
        ]
    );
    assert_eq!(
        rows(&db, "SELECT host, rank, format, labels FROM traces WHERE stat_int(labels, 'batch size') > 32"),
        [r#"made-up, 1, xplane, {"batch size":"64"}"#]
    );
    assert_eq!(
        rows(&db, "SELECT count(*) FROM kernels WHERE run = 'a' AND rank = (SELECT max(rank) FROM traces)"),
        ["20"]
    );
    assert_eq!(
        rows(&db, "SELECT plane, device, stats FROM planes WHERE run = 'b' AND plane_id <> 1"),
        [r#"Task Environment, -, {"profile_start_time":1767225600000000000}"#, "/device:GPU:0, 0, {}"]
    );
}

#[test]
fn json_keeps_both_columns_of_one_name_and_only_real_objects_unquoted() {
    let trace = Fixture::new(&example());
    let json = |sql| trace.stored.query(sql).unwrap().into_text(Format::Ndjson).unwrap();
    assert_eq!(
        json("SELECT k.id, e.id FROM kernels k JOIN events e ON e.id = k.launch_id ORDER BY 1 LIMIT 1"),
        "{\"id\":2,\"e.id\":1}\n"
    );
    let mixed = json("SELECT stats FROM events WHERE id = 0 UNION ALL SELECT '{\"' FROM runs");
    assert!(mixed.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{mixed}");
}

#[test]
fn text_cannot_command_a_spreadsheet_or_a_terminal() {
    let db = Database::in_memory();
    let text = |format| {
        db.query("SELECT '=1+1' AS \"@a\", -1 AS b, 'x,\"y' AS c, NULL AS d, chr(27) AS e")
            .unwrap()
            .into_text(format)
            .unwrap()
    };
    assert_eq!(text(Format::Csv), "'@a,b,c,d,e\n'=1+1,-1,\"x,\"\"y\",,\x1b\n");
    assert_eq!(text(Format::RawCsv), "@a,b,c,d,e\n=1+1,-1,\"x,\"\"y\",,\x1b\n");
    assert!(text(Format::Table).ends_with("NULL  \\u{1b}\n"));
}

#[test]
fn explain_analyze_shows_what_was_skipped() {
    let mut space = space();
    for start in 0..110_000 {
        thread(&mut space, 1).span("tick", start, 1);
    }
    stream(&mut space, 7).kernel("k", 1, 0, 1);
    let trace = Fixture::of(space);
    trace.stored.ingest_reader(&example()[..], &IngestOptions::run("other")).unwrap();
    let window = format!(
        "ts BETWEEN to_timestamp_nanos({}) AND to_timestamp_nanos({})",
        EPOCH_NS + 50_000_000,
        EPOCH_NS + 50_001_000
    );
    for (filter, expected) in [
        (
            "run = 'default' AND plane LIKE '%GPU%'",
            ["traces_pruned=2 total → 1", "lines_pruned=2 total → 1", "row_groups_pruned=5 total → 1"],
        ),
        (&window, ["traces_pruned=2 total → 1", "lines_pruned=2 total → 1", "row_groups_pruned=5 total → 1"]),
        ("line = 'none'", ["traces_pruned=2 total → 2", "lines_pruned=4 total → 0", "bytes_scanned=0"]),
    ] {
        let plan = rows(&trace.stored, format!("EXPLAIN ANALYZE SELECT name FROM events WHERE {filter}")).concat();
        assert!(expected.iter().all(|words| plan.contains(words)), "{plan}");
    }
}

#[test]
fn a_table_with_no_select_gives_all_its_columns() {
    let trace = Fixture::new(&example());
    assert_eq!(trace.rows("FROM lines ORDER BY line_id"), trace.rows("SELECT * FROM lines ORDER BY line_id"));
    trace.check("SELECT count(id) FROM (FROM kernels LIMIT 2)", &["2"]);
}

#[test]
fn an_ambiguous_column_says_what_to_write() {
    let trace = Fixture::new(&example());
    let joined = "traces JOIN steps USING (trace_id) JOIN gpu_breakdown USING (trace_id)";
    for column in ["trace_id", "run"] {
        let message = trace.stored.query(format!("SELECT {column} FROM {joined}")).map(drop).unwrap_err().to_string();
        assert!(message.contains(&format!("write traces.{column}")), "{message}");
        trace.check(&format!("SELECT count(DISTINCT traces.{column}) FROM {joined}"), &["1"]);
    }
}

#[test]
fn a_subquery_that_repeats_the_one_below_it_is_computed_again() {
    let db = Database::in_memory();
    let start = "(SELECT value AS a, 10 * value AS b FROM generate_series(1, 1))";
    for (step, expected) in
        [("a + 1 AS a, b", "4, 10"), ("b AS a, a AS b", "10, 1"), ("2 * a AS a, a + b AS b", "8, 17")]
    {
        let sql = (0..3).fold(start.to_owned(), |inner, _| format!("(SELECT {step} FROM (SELECT * FROM {inner}))"));
        assert_eq!(rows(&db, format!("SELECT a, b FROM {sql}")), [expected], "{step}");
    }
    let equal_once_folded = format!("SELECT a + 2 AS a FROM (SELECT a + (1 + 1) AS a FROM {start})");
    assert_eq!(rows(&db, equal_once_folded), ["5"]);
    let correlated = format!(
        "SELECT value FROM generate_series(1, 20) AS o WHERE value IN (
             SELECT a * 3 + 1 AS a FROM (SELECT a * 3 + 1 AS a, b FROM {start}) WHERE b + 3 = o.value)"
    );
    assert_eq!(rows(&db, correlated), ["13"]);
}

#[test]
fn joined_text_can_be_rolled_up_and_a_rare_replacement_is_not_judged_by_its_worst_case() {
    let mut limits = planedb::Limits::default();
    limits.query_memory = 64 << 20;
    let db = Database::in_memory().with_limits(limits);
    let sql = "SELECT 'a' || value, count(*) FROM generate_series(1, 2) GROUP BY ROLLUP ('a' || value) ORDER BY 1";
    assert_eq!(rows(&db, sql), ["a1, 1", "a2, 1", "-, 2"]);
    for call in ["replace(s, 'z', repeat('b', 100))", "regexp_replace(s, 'z', repeat('b', 100), 'g')"] {
        let texts = "(SELECT lpad(value || 'z', 1000, 'a') AS s FROM generate_series(1, 2000))";
        assert_eq!(rows(&db, format!("SELECT sum(octet_length({call})) FROM {texts}")), ["2198000"], "{call}");
    }
}

#[test]
fn the_functions_that_are_counted_give_what_they_always_did() {
    let sql = "SELECT overlay(s PLACING 'xy' FROM 2), split_part(s, '.', -1), substr_index(s, '.', 2), \
               regexp_match(s, '(c+)') IS NULL FROM (VALUES ('a.b.cc'), (NULL)) AS t(s)";
    assert_eq!(rows(&Database::in_memory(), sql), ["axy.cc, cc, a.b, false", "-, -, -, true"]);
}
