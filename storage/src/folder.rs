//! How the processes that share a store's folder know of one another.
//!
//! Each holds a shared lock on `planedb.lock`, so one that gets it exclusively knows that it is alone
//! and may clear up. Each writer appends the id of every trace that it changes to `planedb.changes`,
//! so the others need not list the store to keep up. Neither file matters after a restart.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use planedb_schema::TraceId;

use crate::backend::unless_missing;
use crate::{Disk, FileSystem};

const LOCK: &str = "planedb.lock";
const CHANGES: &str = "planedb.changes";

/// This process's presence in a store's folder.
#[derive(Debug)]
pub(crate) struct Presence(Option<File>);

impl Presence {
    /// Joins as a writer, creating the folder if need be, and tells `open` whether this process is
    /// alone. If it is, no other can come until `open` has returned.
    pub(crate) fn write<T>(root: &Path, open: impl FnOnce(bool) -> T) -> io::Result<(Self, T)> {
        let missing: Vec<_> = root.ancestors().take_while(|folder| !folder.exists()).collect();
        fs::create_dir_all(root)?;
        missing.iter().filter_map(|folder| folder.parent()).try_for_each(|folder| Disk.sync(folder))?;

        let lock = OpenOptions::new().create(true).append(true).open(root.join(LOCK))?;
        let alone = lock.try_lock().is_ok();
        if alone {
            File::create(root.join(CHANGES))?;
        } else {
            lock.lock_shared()?;
        }
        let opened = open(alone);
        lock.lock_shared()?;
        Ok((Self(Some(lock)), opened))
    }

    /// Joins as a reader, which writes nothing.
    pub(crate) fn read(root: &Path) -> io::Result<Self> {
        let lock = unless_missing(File::open(root.join(LOCK)))?;
        lock.iter().try_for_each(File::lock_shared)?;
        Ok(Self(lock))
    }

    pub(crate) fn is_store(root: &Path) -> bool {
        root.join(LOCK).exists() || root.join(crate::manifest::RUNS).exists()
    }

    /// Whether no other process is there. For use on the way out, since it may give up the lock.
    pub(crate) fn is_last(&self) -> bool {
        self.0.as_ref().is_some_and(|lock| lock.try_lock().is_ok())
    }
}

/// A position in the list of changed traces.
#[derive(Debug)]
pub(crate) struct Changes {
    path: PathBuf,
    seen_bytes: u64,
}

impl Changes {
    /// Starts at the end, so the store must be listed after this.
    pub(crate) fn new(root: &Path) -> Self {
        let path = root.join(CHANGES);
        Self { seen_bytes: path.metadata().map_or(0, |it| it.len()), path }
    }

    pub(crate) fn announce(&self, id: TraceId) -> io::Result<()> {
        // The first line feed keeps this entry apart from one that a full disk cut short.
        OpenOptions::new().create(true).append(true).open(&self.path)?.write_all(format!("\n{id}\n").as_bytes())
    }

    /// The traces announced since the last call.
    pub(crate) fn take_new(&mut self) -> io::Result<Vec<TraceId>> {
        let Some(mut file) = unless_missing(File::open(&self.path))? else {
            return Ok(Vec::new());
        };
        let mut new = Vec::new();
        file.seek(SeekFrom::Start(self.seen_bytes))?;
        file.read_to_end(&mut new)?;
        let whole_lines = new.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        self.seen_bytes += whole_lines as u64;
        Ok(String::from_utf8_lossy(&new[..whole_lines]).lines().filter_map(|id| id.parse().ok()).collect())
    }
}
