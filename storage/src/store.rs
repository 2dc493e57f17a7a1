//! The set of stored traces: opening, adding, listing and deletion.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use planedb_schema::{LinkedTrace, TraceId};

use crate::bucket::{self, Bucket};
use crate::folder::{Changes, Presence};
use crate::index::Index;
use crate::manifest::{self, Manifest, RUNS};
use crate::peers::Peers;
use crate::recovery::{read_manifest, recover};
use crate::stored::Shared;
use crate::trash::{self, ABANDONED_AFTER, Trash};
use crate::view::View;
use crate::{Backend, Error, LocalBackend, Parts, Result, TraceReader, Visible, format, segments};

/// The traces that were visible at one moment, sorted by id. They stay readable for [`GRACE`](crate::GRACE).
pub type Snapshot = Arc<[Arc<TraceReader>]>;

/// The outcome of [`Store::put`].
#[derive(Debug)]
pub struct Put {
    /// The trace that the store now has.
    pub trace: Arc<TraceReader>,
    /// Whether it was written, and not there already.
    pub written: bool,
}

/// A folder or a bucket of traces, which several processes may write to and read at once.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) view: Arc<View>,
    writable: bool,
    local_folder: PathBuf,
}

impl Store {
    /// Opens the store in a folder, creating it if need be, and clears away what a crash left.
    pub fn open(root: &Path) -> Result<Self> {
        Self::open_with(root, Arc::new(LocalBackend::new(root)))
    }

    /// As [`Self::open`], with the traces in `backend` and only the index and locks in `root`.
    pub fn open_with(root: &Path, backend: Arc<dyn Backend>) -> Result<Self> {
        let root = &std::path::absolute(root).map_err(Error::io("open", root.display()))?;
        let is_marked = format::check(&*backend)?;
        let (presence, opened) = Presence::write(root, |alone| {
            let (changes, index) = (Changes::new(root), Index::open(root));
            let (manifests, unused) = recover(&*backend, index.as_ref(), RUNS)?;
            // Beside another writer, a file with no manifest may be part of a trace on its way in.
            for (id, files) in unused.into_iter().filter(|_| alone) {
                trash::remove_unused(&*backend, id, &Vec::from_iter(files.into_iter().map(|file| file.path)));
            }
            Ok((changes, index, manifests))
        })
        .map_err(Error::io("open", root.display()))?;
        let (changes, index, manifests) = opened?;
        if !is_marked {
            format::mark(&*backend)?;
        }
        let trash = Trash::new(Arc::clone(&backend), presence);
        let peers = Peers::Folder { changes: changes.into(), trash, writable: true };
        let view = View::new(Shared::new(Arc::clone(&backend), Arc::new(backend), index, peers));
        view.start_from(manifests);
        Ok(Self { view, writable: true, local_folder: root.clone() })
    }

    /// Opens an existing store without writing to its folder.
    pub fn open_read_only(root: &Path) -> Result<Self> {
        if !Presence::is_store(root) {
            return Err(Error::NoStore(root.to_owned()));
        }
        let backend: Arc<dyn Backend> = Arc::new(LocalBackend::new(root));
        format::check(&*backend)?;
        let presence = Presence::read(root).map_err(Error::io("open", root.display()))?;
        let (changes, trash) = (Changes::new(root).into(), Trash::new(Arc::clone(&backend), presence));
        let (manifests, _) = recover(&*backend, None, RUNS)?;
        let peers = Peers::Folder { changes, trash, writable: false };
        let view = View::new(Shared::new(Arc::clone(&backend), Arc::new(backend), None, peers));
        view.start_from(manifests);
        Ok(Self { view, writable: false, local_folder: root.to_owned() })
    }

    /// Opens the store in a bucket. Unless that is for reading only, it creates the store if need be.
    pub fn open_bucket(bucket: &Bucket) -> Result<Self> {
        let (shared, local_folder) = bucket::open(bucket)?;
        Ok(Self { view: View::new(shared), writable: !bucket.read_only, local_folder })
    }

    /// Its own folder, or that of a bucket's cache.
    pub fn local_folder(&self) -> &Path {
        &self.local_folder
    }

    /// The traces for one query, with those that other processes have added.
    pub fn visible(&self) -> Visible {
        Visible::new(Arc::clone(&self.view))
    }

    /// One trace.
    pub fn get(&self, id: TraceId) -> Result<Option<Arc<TraceReader>>> {
        self.peers().follow(&self.view)?;
        self.view.get(id)
    }

    /// One trace as its manifest is now, for a caller that will promise that it is stored.
    pub fn get_durable(&self, id: TraceId) -> Result<Option<Arc<TraceReader>>> {
        let Some(trace) = self.view.reload(id)? else { return Ok(None) };
        trace.check_intact()?;
        // Its writer may have died before either of these.
        self.backend().confirm(&Manifest::path(id)).map_err(Error::io("sync", Manifest::path(id)))?;
        self.peers().announce(id)?;
        Ok(Some(trace))
    }

    /// The trace of which another process has given [`TraceReader::ticket`].
    pub fn redeem(&self, ticket: &[u8]) -> Result<Arc<TraceReader>> {
        Manifest::from_ticket(ticket).map(|manifest| self.view.reader(manifest))
    }

    /// Stores a trace, unless one with its id is there and `replace` is not set.
    ///
    /// On return the trace is durable and visible. After an error it is stored whole or not at all.
    pub fn put(&self, trace: LinkedTrace, replace: bool) -> Result<Put> {
        self.check_writable()?;
        let id = trace.summary.trace_id;
        if !replace && let Some(trace) = self.get_durable(id)? {
            return Ok(Put { trace, written: false });
        }
        let lines = trace.lines.clone();
        let written = self.write(id, replace, |write| {
            let manifest = segments::encode(trace, write)?;
            if let Some(index) = &self.view.shared.index {
                index.put_lines(id, &manifest.segments[&segments::Table::Lines].file, &lines);
            }
            Ok(manifest)
        })?;
        written.ok_or_else(|| Error::io("read", Manifest::path(id))(ErrorKind::NotFound.into()))
    }

    /// Writes the segments that `make` gives, and then its manifest. There is no trace if it was deleted at once.
    pub(crate) fn write(
        &self,
        id: TraceId,
        replace: bool,
        make: impl FnOnce(&(dyn Fn(&str, Vec<u8>) + Sync)) -> Result<Manifest>,
    ) -> Result<Option<Put>> {
        let (backend, path, began) = (self.backend(), Manifest::path(id), SystemTime::now());
        let (begun, failure) = (Mutex::new(Vec::new()), Mutex::new(Ok(())));
        // Each segment has a thread, so that waiting for the store holds up no encoding.
        let manifest = std::thread::scope(|scope| {
            make(&|file, content| {
                let (path, failure) = (manifest::path_in_trace(id, file), &failure);
                begun.lock().push(path.clone());
                scope.spawn(move || backend.put(&path, &content).map_err(|it| *failure.lock() = Err((path, it))));
            })
        });
        let prepared = failure.into_inner().map_err(|(path, cause)| Error::io("write", path)(cause)).and_then(|()| {
            let old = if replace { read_manifest(backend, None, id)? } else { None };
            if self.peers().writes_may_land_late() && began.elapsed().unwrap_or_default() > ABANDONED_AFTER / 2 {
                let cause =
                    io::Error::new(ErrorKind::TimedOut, "its segments took so long that they may be cleared away");
                return Err(Error::io("write", &path)(cause));
            }
            Ok((manifest?.encode()?, old))
        });
        let clear_up = |may_yet_land: bool| {
            if !may_yet_land {
                trash::remove_unused(backend, id, &begun.lock());
            }
        };
        let (content, old) = prepared.inspect_err(|error| clear_up(error.is_unavailable()))?;
        let committed = match backend.commit(&path, &content, replace) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|()| true).map_err(Error::io("write", path)),
        };
        if !matches!(committed, Ok(true)) {
            clear_up(committed.is_err() && self.peers().writes_may_land_late());
        }
        // A commit that failed may still have taken effect.
        let (published, written) = (self.publish(id, old), committed?);
        Ok(published?.map(|trace| Put { trace, written }))
    }

    /// Hides a trace at once and durably, and tells whether it was there. Its files go after [`GRACE`](crate::GRACE).
    pub fn delete(&self, id: TraceId) -> Result<bool> {
        self.delete_if(id, |_| true)
    }

    /// As [`Self::delete`], if the trace as it now stands meets a condition.
    pub fn delete_if(&self, id: TraceId, condition: impl FnOnce(&TraceReader) -> bool) -> Result<bool> {
        self.check_writable()?;
        let (path, trace) = (Manifest::path(id), self.view.reload(id)?);
        let deleted = match &trace {
            Some(trace) if !condition(trace) => return Ok(false),
            Some(_) => self.backend().delete(&path),
            None => self.backend().confirm(&path),
        };
        // A deletion that failed may still have taken effect, now or when it was first tried.
        let published = self.publish(id, trace.as_ref().and_then(|trace| trace.manifest()).cloned());
        deleted.map_err(Error::io("delete", path)).and(published).map(|_| trace.is_some())
    }

    /// The parts of traces that are not yet whole.
    pub fn parts(&self) -> Result<Parts<'_>> {
        self.check_writable().map(|()| Parts(self.backend()))
    }

    /// Removes the files of traces that were deleted or replaced over [`GRACE`](crate::GRACE) ago.
    ///
    /// In a folder every change does this too, and so does closing the store if no other process has it open. In a
    /// bucket opening it does, and this also looks each hour for what a node that died has left.
    pub fn sweep(&self) -> Result<()> {
        if self.writable { self.peers().sweep(&self.view) } else { Ok(()) }
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.view.shared.backend
    }

    pub(crate) fn peers(&self) -> &Peers {
        &self.view.shared.peers
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.writable { Ok(()) } else { Err(Error::ReadOnly) }
    }

    /// Makes a change to a trace's manifest visible, here and to other processes.
    fn publish(&self, id: TraceId, old: Option<Manifest>) -> Result<Option<Arc<TraceReader>>> {
        self.peers().announce(id)?;
        old.into_iter().for_each(|old| self.peers().superseded(id, &Vec::from_iter(old.segment_paths())));
        self.view.reload(id)
    }
}
