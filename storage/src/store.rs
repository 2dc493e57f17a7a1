//! The set of stored traces: recovery at start, adding, listing and deletion.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use planedb_schema::{LinkedTrace, TraceId};

use crate::backend::unless_missing;
use crate::folder::{Changes, Presence};
use crate::index::Index;
use crate::manifest::{self, Manifest};
use crate::recovery::{read_manifest, recover};
use crate::stored::{Shared, StoredTrace};
use crate::trash::{self, GRACE, Trash};
use crate::{Backend, Error, LocalBackend, Parts, Result, TraceReader, format, segments};

/// The traces that were visible at one moment, sorted by id. They stay readable for [`GRACE`].
pub type Snapshot = Arc<[Arc<TraceReader>]>;

/// The outcome of [`Store::put`].
#[derive(Debug)]
pub struct Put {
    /// The trace that the store now has.
    pub trace: Arc<TraceReader>,
    /// Whether it was written, and not there already.
    pub written: bool,
}

/// A folder of traces, which several processes may write to and read at once.
#[derive(Debug)]
pub struct Store {
    shared: Arc<Shared>,
    writable: bool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    traces: BTreeMap<TraceId, Arc<TraceReader>>,
    /// Made on demand, and kept until `traces` changes.
    snapshot: Option<Snapshot>,
    changes: Changes,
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
            let (manifests, unused) = recover(&*backend, index.as_ref())?;
            // Beside another writer, a file with no manifest may be part of a trace on its way in.
            for (id, paths) in unused.iter().filter(|_| alone) {
                trash::remove_unused(&*backend, *id, paths);
            }
            Ok((changes, index, manifests))
        })
        .map_err(Error::io("open", root.display()))?;
        let (changes, index, manifests) = opened?;
        if !is_marked {
            format::mark(&*backend)?;
        }
        let shared = Shared::new(Arc::clone(&backend), index, Trash::new(backend, presence));
        Ok(Self::new(shared, true, manifests, changes))
    }

    /// Opens an existing store without writing to its folder.
    pub fn open_read_only(root: &Path) -> Result<Self> {
        if !Presence::is_store(root) {
            return Err(Error::NoStore(root.to_owned()));
        }
        let backend: Arc<dyn Backend> = Arc::new(LocalBackend::new(root));
        format::check(&*backend)?;
        let presence = Presence::read(root).map_err(Error::io("open", root.display()))?;
        let changes = Changes::new(root);
        let (manifests, _) = recover(&*backend, None)?;
        let shared = Shared::new(Arc::clone(&backend), None, Trash::new(backend, presence));
        Ok(Self::new(shared, false, manifests, changes))
    }

    fn new(shared: Shared, writable: bool, manifests: Vec<Manifest>, changes: Changes) -> Self {
        let shared = Arc::new(shared);
        let traces = manifests.into_iter().map(|manifest| (manifest.summary.trace_id, reader(manifest, &shared)));
        let state = Mutex::new(State { traces: traces.collect(), snapshot: None, changes });
        Self { shared, writable, state }
    }

    /// Every visible trace, with those that other processes have added.
    pub fn snapshot(&self) -> Snapshot {
        let state = &mut *self.current();
        Arc::clone(state.snapshot.get_or_insert_with(|| state.traces.values().cloned().collect()))
    }

    /// One trace.
    pub fn get(&self, id: TraceId) -> Option<Arc<TraceReader>> {
        self.current().traces.get(&id).cloned()
    }

    /// One trace, for a caller that will promise that it is stored.
    pub fn get_durable(&self, id: TraceId) -> Result<Option<Arc<TraceReader>>> {
        let Some(trace) = self.get(id) else { return Ok(None) };
        trace.check_intact()?;
        self.backend().confirm(&Manifest::path(id)).map_err(Error::io("sync", Manifest::path(id)))?;
        Ok(Some(trace))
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
        let (lines, backend) = (trace.lines.clone(), &*self.shared.backend);
        let begun = Mutex::new(Vec::new());
        let committed = segments::encode(trace, |file, content| {
            let path = manifest::path_in_trace(id, file);
            begun.lock().push(path.clone());
            backend.put(&path, content).map_err(Error::io("write", path))
        })
        .and_then(|manifest| match backend.commit(&Manifest::path(id), &manifest.encode()?, replace) {
            Ok(()) => Ok(Some(manifest)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(Error::io("write", Manifest::path(id))(error)),
        });
        match (&committed, &self.shared.index) {
            (Ok(Some(manifest)), Some(index)) => {
                index.put_lines(id, &manifest.segments[&segments::Table::Lines].file, &lines)
            }
            (Ok(Some(_)), None) => {}
            _ => trash::remove_unused(backend, id, &begun.into_inner()),
        }
        // A commit that failed may still have taken effect.
        let (published, written) = (self.publish(id), committed?.is_some());
        let deleted = || Error::io("read", Manifest::path(id))(ErrorKind::NotFound.into());
        Ok(Put { trace: published?.ok_or_else(deleted)?, written })
    }

    /// Hides a trace at once and durably, and tells whether it was there. Its files go after [`GRACE`].
    pub fn delete(&self, id: TraceId) -> Result<bool> {
        self.check_writable()?;
        let path = Manifest::path(id);
        let was_there = unless_missing(self.backend().get(&path)).map_err(Error::io("read", &path))?.is_some();
        let deleted = self.backend().delete(&path).map_err(Error::io("delete", path));
        // A deletion that failed may still have taken effect.
        let published = if was_there || self.get(id).is_some() { self.publish(id) } else { Ok(None) };
        deleted.and(published).map(|_| was_there)
    }

    /// The parts of traces that are not yet whole.
    pub fn parts(&self) -> Result<Parts<'_>> {
        self.check_writable().map(|()| Parts(&*self.shared.backend))
    }

    /// Removes the files of traces that were deleted or replaced over [`GRACE`] ago.
    ///
    /// Every change does this too, and so does closing the store if no other process has it open.
    pub fn sweep(&self) {
        self.shared.trash.empty(GRACE);
    }

    pub(crate) fn shared_backend(&self) -> &Arc<dyn Backend> {
        &self.shared.backend
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.shared.backend
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.writable { Ok(()) } else { Err(Error::ReadOnly) }
    }

    /// Makes a change to a trace's manifest visible, here and to other processes.
    pub(crate) fn publish(&self, id: TraceId) -> Result<Option<Arc<TraceReader>>> {
        self.sweep();
        let state = &mut *self.state.lock();
        if let Err(error) = state.changes.announce(id) {
            log::warn!("other processes will not see the change to trace {id} until they restart: {error}");
        }
        self.reload(state, id)?;
        Ok(state.traces.get(&id).cloned())
    }

    fn current(&self) -> parking_lot::MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let changed = state.changes.take_new().inspect_err(|error| log::error!("cannot follow changes: {error}"));
        for id in changed.unwrap_or_default() {
            if let Err(error) = self.reload(&mut state, id) {
                log::error!("{error}");
            }
        }
        state
    }

    /// Brings one trace into line with its manifest. Doing so under the lock orders racing changes.
    fn reload(&self, state: &mut State, id: TraceId) -> Result<()> {
        let manifest = read_manifest(&*self.shared.backend, self.shared.index.as_ref(), id)?;
        let old_paths = state.traces.get(&id).map(|trace| trace.segment_paths());
        if old_paths == manifest.as_ref().map(|manifest| manifest.segment_paths().collect()) {
            return Ok(());
        }
        state.snapshot = None;
        match manifest {
            Some(manifest) => drop(state.traces.insert(id, reader(manifest, &self.shared))),
            None => {
                state.traces.remove(&id);
                self.shared.index.iter().for_each(|index| index.remove(id));
            }
        }
        if let Some(paths) = old_paths.filter(|_| self.writable) {
            self.shared.trash.add(id, paths);
        }
        Ok(())
    }
}

fn reader(manifest: Manifest, shared: &Arc<Shared>) -> Arc<TraceReader> {
    Arc::new(TraceReader::stored(StoredTrace::new(manifest, shared)))
}
