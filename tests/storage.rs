//! What the store keeps through restarts, crashes, damage and other processes.

use std::fs;
use std::path::{Path, PathBuf};

use planedb::{Database, Format, IngestOptions, IngestedTrace};
use planedb_storage::Store;
use tempfile::tempdir;

use crate::support::*;

const RUNS: &str = "SELECT run, count(*) FROM events GROUP BY 1 ORDER BY 1";

fn add(db: &Database, run: &str) -> IngestedTrace {
    db.ingest_reader(&example()[..], &IngestOptions::run(run)).unwrap().traces.remove(0)
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

fn trace_files(data: &Path, trace: &IngestedTrace) -> Vec<PathBuf> {
    files(&data.join("runs").join(trace.trace_id.run_prefix()).join(trace.trace_id.to_string()))
}

#[test]
fn the_same_trace_is_stored_once_however_it_is_compressed() {
    let data = tempdir().unwrap();
    let db = Database::open(data.path()).unwrap();
    let first = add(&db, "a");
    let mut named_host = IngestOptions::run("a");
    named_host.host = Some("made-up".into());
    for content in [example(), gzip(&example()), zstd::encode_all(&example()[..], 1).unwrap()] {
        let again = db.ingest_reader(&content[..], &named_host).unwrap().traces.remove(0);
        assert_eq!((again.trace_id, again.created), (first.trace_id, false));
    }
    assert_ne!(add(&db, "b").trace_id, first.trace_id);

    let on_disk: u64 = trace_files(data.path(), &first).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert_eq!(rows(&db, "SELECT stored_bytes FROM traces WHERE run = 'a'"), [on_disk.to_string()]);
}

#[test]
fn racing_writers_store_one_copy() {
    let data = tempdir().unwrap();
    let dbs = [(); 2].map(|()| Database::open(data.path()).unwrap());
    let traces: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = dbs.iter().cycle().take(8).map(|db| scope.spawn(|| add(db, "a"))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    assert_eq!(traces.iter().filter(|trace| trace.created).count(), 1);
    assert_eq!(trace_files(data.path(), &traces[0]).len(), 8);
}

#[test]
fn replacing_and_deleting_spare_running_queries_and_then_free_the_disk() {
    let data = tempdir().unwrap();
    let db = Database::open(data.path()).unwrap();
    let (replaced, deleted) = (add(&db, "replaced"), add(&db, "deleted"));
    let other_process = Store::open_read_only(data.path()).unwrap();
    let snapshot = other_process.snapshot();

    let mut options = IngestOptions::run("replaced");
    options.replace = true;
    options.labels.insert("version".into(), "2".into());
    assert!(db.ingest_reader(&example()[..], &options).unwrap().traces[0].created);
    db.delete(deleted.trace_id).unwrap();
    assert!(matches!(db.delete(deleted.trace_id), Err(planedb::Error::UnknownTrace(_))));

    let labels: Vec<_> = other_process.snapshot().iter().map(|trace| trace.summary().labels.clone()).collect();
    assert_eq!(labels, [options.labels]);
    assert!(snapshot.iter().all(|trace| trace.shapes().is_ok()));

    drop((snapshot, other_process, db));
    assert_eq!(files(&data.path().join("runs")), trace_files(data.path(), &replaced));
}

#[test]
fn opening_clears_a_half_written_trace_and_nothing_else() {
    let data = tempdir().unwrap();
    let [kept, torn] = ["kept", "torn"].map(|run| add(&Database::open(data.path()).unwrap(), run));
    let manifest = trace_files(data.path(), &torn).into_iter().find(|file| file.ends_with("manifest")).unwrap();
    fs::rename(&manifest, manifest.with_extension("0.tmp")).unwrap();
    let strangers = data.path().join("runs/tensorboard/a/events.out");
    fs::create_dir_all(strangers.parent().unwrap()).unwrap();
    fs::write(&strangers, "not ours").unwrap();

    assert_eq!(rows(&Database::open(data.path()).unwrap(), RUNS), ["kept, 44"]);
    assert_eq!(files(&data.path().join("runs")), [trace_files(data.path(), &kept), vec![strangers]].concat());
}

#[test]
fn a_lost_or_damaged_index_is_rebuilt() {
    let damages: [fn(&Path); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, [0xa5; 5000]).unwrap(),
        |file| fs::write(file, "").unwrap(),
    ];
    for damage in damages {
        let data = tempdir().unwrap();
        add(&Database::open(data.path()).unwrap(), "a");
        let index = files(&data.path().join("index.sled"));
        assert!(!index.is_empty());
        index.iter().for_each(|file| damage(file));
        assert_eq!(
            rows(&Database::open(data.path()).unwrap(), "SELECT count(*) FROM events WHERE line = 'python'"),
            ["24"]
        );
    }
}

#[test]
fn the_index_answers_for_lines() {
    let data = tempdir().unwrap();
    let trace = add(&Database::open(data.path()).unwrap(), "a");
    let lines =
        trace_files(data.path(), &trace).into_iter().find(|file| file.to_string_lossy().contains("/lines.")).unwrap();
    fs::remove_file(lines).unwrap();
    assert_eq!(
        rows(&Database::open(data.path()).unwrap(), "SELECT count(*) FROM events WHERE line = 'python'"),
        ["24"]
    );
}

#[test]
fn a_flipped_bit_is_an_error_that_names_the_trace_and_spares_the_others() {
    let data = tempdir().unwrap();
    let [hurt, _] = ["hurt", "whole"].map(|run| add(&Database::open(data.path()).unwrap(), run));
    let read_all = |db: &Database| {
        let read = |table| {
            db.query(format!("SELECT * FROM {table} WHERE run = 'hurt'"))?.into_text(Format::Csv).map_err(Into::into)
        };
        ["events", "links"].into_iter().map(read).collect::<Result<String, planedb::Error>>()
    };
    let right = read_all(&Database::open_read_only(data.path()).unwrap()).unwrap();
    for file in trace_files(data.path(), &hurt).iter().filter(|file| !file.ends_with("manifest")) {
        let original = fs::read(file).unwrap();
        let mut noticed = 0;
        for position in (0..original.len()).step_by(original.len() / 7) {
            let mut damaged = original.clone();
            damaged[position] ^= 4;
            fs::write(file, damaged).unwrap();
            let db = Database::open_read_only(data.path()).unwrap();
            match read_all(&db) {
                // No query reads the leading magic number, or the columns of ids that are there for other engines.
                Ok(text) => assert_eq!(text, right),
                Err(error) => noticed += usize::from(error.to_string().contains(&format!("{}/", hurt.trace_id))),
            }
            assert_eq!(rows(&db, "SELECT sum(dur_ns) FROM kernels WHERE run = 'whole'"), ["4800000"]);
        }
        assert!(noticed >= 4, "{file:?}");
        fs::write(file, original).unwrap();
    }
}
