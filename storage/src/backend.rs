//! The one seam through which traces are written and read.

use std::fmt::Debug;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use crate::{Disk, FileSystem};

/// A place for files, with no more abilities than an object store has. Paths are joined by `/`.
pub trait Backend: Debug + Send + Sync {
    /// Writes a new file. It is durable once a later [`commit`](Self::commit) in its folder returns.
    fn put(&self, path: &str, content: &[u8]) -> io::Result<()>;

    /// Makes a file appear whole or not at all, durably, and never before the files put beside it.
    ///
    /// Unless `replace` is set, a file that is there stays and the error is `AlreadyExists`.
    fn commit(&self, path: &str, content: &[u8], replace: bool) -> io::Result<()>;

    /// As [`commit`](Self::commit), replacing a file only if `replaces` its content. No other such call comes between.
    fn commit_if(&self, path: &str, content: &[u8], replaces: &dyn Fn(&[u8]) -> bool) -> io::Result<()>;

    /// Makes the presence or absence of a committed file durable, as it now appears.
    ///
    /// A commit or a deletion that failed, or whose process died, can show its effect and yet lose it in a power cut.
    /// Whoever is about to rely on what it found calls this first.
    fn confirm(&self, path: &str) -> io::Result<()>;

    /// Reads a whole file.
    fn get(&self, path: &str) -> io::Result<(Entry, Bytes)>;

    /// Reads parts of a file.
    fn get_ranges(&self, path: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>>;

    /// The files under a folder, at any depth and in any order.
    fn list(&self, folder: &str) -> io::Result<Vec<Entry>>;

    /// Removes a file durably. That it is already gone is no error.
    fn delete(&self, path: &str) -> io::Result<()>;

    /// As [`delete`](Self::delete), for a file that may be written again meanwhile: it never tries a second time.
    fn delete_once(&self, path: &str) -> io::Result<()> {
        self.delete(path)
    }
}

/// A file in a [`Backend`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Where it is.
    pub path: String,
    /// When it was written.
    pub modified: SystemTime,
    /// Differs whenever its content does.
    pub version: u64,
}

/// What segments are read through: a backend, or a cache before one.
pub(crate) trait Segments: Debug + Send + Sync {
    fn read(&self, path: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>>;

    /// Whether there is a cache, and so any use in the methods below.
    fn is_remote(&self) -> bool {
        false
    }

    /// Begins to fetch what will soon be read.
    fn prefetch(&self, _path: &str, _range: &Range<u64>) {}

    /// Drops the cached copy of what has turned out to be damaged.
    fn forget(&self, _path: &str, _range: &Range<u64>) {}
}

impl Segments for Arc<dyn Backend> {
    fn read(&self, path: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        self.get_ranges(path, ranges)
    }
}

/// Files in a folder of this machine.
#[derive(Debug)]
pub struct LocalBackend {
    root: PathBuf,
    files: Arc<dyn FileSystem>,
}

impl LocalBackend {
    /// Keeps files under `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self::on(root, Arc::new(Disk))
    }

    /// As [`Self::new`], with every change going through `files`.
    pub fn on(root: impl Into<PathBuf>, files: Arc<dyn FileSystem>) -> Self {
        Self { root: root.into(), files }
    }

    /// The folder of `path`, and those above it up to the root.
    fn folders(&self, path: &str) -> impl Iterator<Item = PathBuf> {
        Path::new(path).ancestors().skip(1).map(|folder| self.root.join(folder))
    }
}

fn entry(path: String, metadata: &fs::Metadata) -> io::Result<Entry> {
    let modified = metadata.modified()?;
    Ok(Entry { path, modified, version: foldhash::quality::FixedState::default().hash_one((metadata.len(), modified)) })
}

/// Another process may remove a file at any time.
pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Backend for LocalBackend {
    fn put(&self, path: &str, content: &[u8]) -> io::Result<()> {
        let path = self.root.join(path);
        let write = || {
            self.files.create_folders(path.parent().unwrap_or(&self.root))?;
            self.files.write_new(&path, content)
        };
        // A deletion removes the folders that it empties, and can do so between those two steps.
        write().or_else(|error| if error.kind() == io::ErrorKind::NotFound { write() } else { Err(error) })?;
        self.files.sync(&path)
    }

    fn commit(&self, path: &str, content: &[u8], replace: bool) -> io::Result<()> {
        let temporary = format!("{path}.{:016x}.tmp", crate::manifest::random());
        let renamed = self
            .put(&temporary, content)
            .and_then(|()| self.folders(path).try_for_each(|folder| self.files.sync(&folder)))
            .and_then(|()| self.files.rename(&self.root.join(&temporary), &self.root.join(path), replace));
        if renamed.is_err() {
            // If this fails too, the file goes when the store is next opened.
            let _ = self.files.remove_file(&self.root.join(temporary));
        }
        // If another writer won, its file must be durable before the caller relies on it.
        self.confirm(path).and(renamed)
    }

    fn commit_if(&self, path: &str, content: &[u8], replaces: &dyn Fn(&[u8]) -> bool) -> io::Result<()> {
        match self.commit(path, content, false) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let folder = File::open(self.root.join(path).with_file_name("."))?;
                folder.lock()?;
                if replaces(&self.get(path)?.1) { self.commit(path, content, true) } else { Err(error) }
            }
            other => other,
        }
    }

    fn confirm(&self, path: &str) -> io::Result<()> {
        self.folders(path).take(1).try_for_each(|folder| unless_missing(self.files.sync(&folder)).map(drop))
    }

    fn get(&self, path: &str) -> io::Result<(Entry, Bytes)> {
        let mut file = File::open(self.root.join(path))?;
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        Ok((entry(path.to_owned(), &file.metadata()?)?, content.into()))
    }

    fn get_ranges(&self, path: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let mut file = File::open(self.root.join(path))?;
        let read = |range: &Range<u64>| {
            let mut content = vec![0; (range.end - range.start) as usize];
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut content)?;
            Ok(content.into())
        };
        ranges.iter().map(read).collect()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let (mut folders, mut files) = (vec![folder.to_owned()], Vec::new());
        while let Some(folder) = folders.pop() {
            for child in unless_missing(fs::read_dir(self.root.join(&folder)))?.into_iter().flatten() {
                let child = child?;
                let path = format!("{folder}/{}", child.file_name().to_string_lossy());
                match unless_missing(child.metadata())? {
                    Some(metadata) if metadata.is_dir() => folders.push(path),
                    Some(metadata) => files.push(entry(path, &metadata)?),
                    None => {}
                }
            }
        }
        Ok(files)
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        unless_missing(self.files.remove_file(&self.root.join(path)))?;
        self.confirm(path)?;
        // The trace's folder and the one above go once they are empty, which is when this succeeds.
        let _ = self.folders(path).take(2).try_for_each(|folder| self.files.remove_folder(&folder));
        Ok(())
    }
}
