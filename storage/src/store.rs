//! The set of stored traces: opening it, and what it holds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use planedb_schema::TraceId;

use crate::bucket::{self, Bucket};
use crate::folder::{Changes, Presence};
use crate::index::Index;
use crate::manifest::{Manifest, RUNS};
use crate::peers::Peers;
use crate::recovery::recover;
use crate::stored::{Shared, StoredTrace};
use crate::trash::{self, Trash};
use crate::view::View;
use crate::{Backend, Error, LocalBackend, Parts, Result, TraceReader, Visible, format};

/// The traces that were visible at one moment, sorted by id. They stay readable for [`GRACE`](crate::GRACE).
pub type Snapshot = Arc<[Arc<TraceReader>]>;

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
        let trace = StoredTrace::new(Manifest::from_ticket(ticket)?, &self.view.shared);
        Ok(Arc::new(TraceReader::stored(trace.unindexed())))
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
}
