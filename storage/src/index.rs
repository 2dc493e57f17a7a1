//! The sled index: each trace's manifest, and the plane, rows and time span of each of its lines.
//!
//! It only ever saves reading files. Each entry names the file that it came from and is ignored once
//! that changes, and a failure counts as a miss. It has to be so: sled's `flush` does not fsync on
//! Linux, a kill while it opens can leave it unreadable, and its lock admits one process.

use std::fs::File;
use std::path::Path;

use planedb_schema::{Line, TraceId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Entry;
use crate::manifest::Manifest;

/// Begins every key, and changes whenever the encoding of values does.
const VERSION: u8 = 2;

#[derive(Debug)]
pub(crate) struct Index {
    db: sled::Db,
    _lock: File,
}

#[derive(Clone, Copy)]
enum Record {
    Manifest,
    Lines,
}

fn key(record: Record, id: TraceId) -> Vec<u8> {
    [&[VERSION, record as u8], id.to_string().as_bytes()].concat()
}

impl Index {
    /// Opens the index, or starts it afresh if it is damaged. There is none while another process has it.
    pub(crate) fn open(root: &Path) -> Option<Self> {
        let lock = File::create(root.join("index.lock")).ok().filter(|lock| lock.try_lock().is_ok())?;
        let path = root.join("index.sled");
        let open = || {
            let open = || sled::Config::new().path(&path).cache_capacity(32 << 20).open();
            std::panic::catch_unwind(open).ok()?.inspect_err(|error| log::warn!("index: {error}")).ok()
        };
        let db = open().or_else(|| {
            log::warn!("rebuilding the index");
            std::fs::remove_dir_all(&path).ok()?;
            open()
        })?;
        Some(Self { db, _lock: lock })
    }

    fn get<T: DeserializeOwned>(&self, record: Record, id: TraceId) -> Option<T> {
        let value = self.db.get(key(record, id)).ok()??;
        postcard::from_bytes(&value).ok()
    }

    fn put(&self, record: Record, id: TraceId, value: &impl Serialize) {
        if let Ok(Err(error)) = postcard::to_stdvec(value).map(|value| self.db.insert(key(record, id), value)) {
            log::warn!("cannot update the index: {error}");
        }
    }

    /// The manifest, if it was indexed from this very file.
    pub(crate) fn manifest(&self, id: TraceId, file: &Entry) -> Option<Manifest> {
        let (version, manifest): (u64, _) = self.get(Record::Manifest, id)?;
        (version == file.version).then_some(manifest)
    }

    pub(crate) fn put_manifest(&self, file: &Entry, manifest: &Manifest) {
        self.put(Record::Manifest, manifest.summary.trace_id, &(file.version, manifest));
    }

    /// The lines, if they were indexed from the segment of this name.
    pub(crate) fn lines(&self, id: TraceId, segment: &str) -> Option<Vec<Line>> {
        let (indexed, lines): (String, _) = self.get(Record::Lines, id)?;
        (indexed == segment).then_some(lines)
    }

    pub(crate) fn put_lines(&self, id: TraceId, segment: &str, lines: &[Line]) {
        self.put(Record::Lines, id, &(segment, lines));
    }

    /// Drops the entries of other traces, whose deletion this process never saw, and those of other versions.
    pub(crate) fn retain(&self, is_stored: impl Fn(TraceId) -> bool) {
        let id_in = |key: &[u8]| str::from_utf8(key.strip_prefix(&[VERSION])?.get(1..)?).ok()?.parse().ok();
        for key in self.db.iter().keys().map_while(Result::ok).filter(|key| !id_in(key).is_some_and(&is_stored)) {
            let _ = self.db.remove(key);
        }
    }

    pub(crate) fn remove(&self, id: TraceId) {
        for record in [Record::Manifest, Record::Lines] {
            // An entry left behind is never looked up again.
            let _ = self.db.remove(key(record, id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retaining_drops_other_traces_and_other_versions() {
        let folder = tempfile::tempdir().unwrap();
        let index = Index::open(folder.path()).unwrap();
        let [kept, gone] = [1, 2].map(|byte| TraceId::from_hashes(&[byte; 32], &[byte; 32]));
        [kept, gone].into_iter().for_each(|id| index.put_lines(id, "lines", &[]));
        index.db.insert([&[VERSION - 1], &key(Record::Lines, kept)[1..]].concat(), "").unwrap();

        index.retain(|id| id == kept);
        assert_eq!((index.lines(kept, "lines").is_some(), index.db.len()), (true, 1));
    }
}
