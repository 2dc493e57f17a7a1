//! What differs between a folder and a bucket: how the processes that share a store keep up, and who clears up.

use std::sync::Arc;

use parking_lot::Mutex;
use planedb_schema::TraceId;

use crate::Result;
use crate::bucket::{self, Nodes, Reach};
use crate::folder::Changes;
use crate::trash::{GRACE, Trash};
use crate::view::View;

#[derive(Debug)]
pub(crate) enum Peers {
    /// Only a writer has anything in its trash.
    Folder {
        changes: Mutex<Changes>,
        trash: Trash,
        writable: bool,
    },
    Bucket(Nodes),
}

impl Peers {
    /// Tells the others that a trace's manifest may have changed.
    pub(crate) fn announce(&self, id: TraceId) -> Result<()> {
        match self {
            Self::Folder { changes, trash, .. } => {
                trash.empty(GRACE);
                if let Err(error) = changes.lock().announce(id) {
                    log::warn!("other processes will not see the change to trace {id} until they restart: {error}");
                }
                Ok(())
            }
            Self::Bucket(nodes) => nodes.feed.announce(id),
        }
    }

    /// Applies what the others have announced.
    pub(crate) fn follow(&self, view: &Arc<View>) -> Result<()> {
        match self {
            Self::Folder { changes, .. } => {
                // Kept locked, so that no other thread goes on before these are applied.
                let changes = &mut *changes.lock();
                let changed = changes.take_new().inspect_err(|error| log::error!("cannot follow changes: {error}"));
                for error in changed.unwrap_or_default().into_iter().filter_map(|id| view.reload(id).err()) {
                    log::error!("{error}");
                }
                Ok(())
            }
            Self::Bucket(nodes) => nodes.feed.follow(view),
        }
    }

    /// Some process has deleted or replaced the trace that had these files. In a folder every writer sees to them,
    /// since that process may end first.
    pub(crate) fn saw_superseded(&self, id: TraceId, paths: Vec<String>) {
        if let Self::Folder { trash, writable: true, .. } = self {
            trash.add(id, paths);
        }
    }

    /// This process has done so. In a bucket it leaves a note for whichever node comes to it.
    pub(crate) fn superseded(&self, id: TraceId, paths: &[String]) {
        if let Self::Bucket(nodes) = self
            && let Err(error) = nodes.sweeper.discard(id, paths)
        {
            log::warn!("the old files of trace {id} stay until they count as abandoned: {error}");
        }
    }

    /// Whether a write that was reported as failed can still take effect.
    pub(crate) fn writes_may_land_late(&self) -> bool {
        matches!(self, Self::Bucket(_))
    }

    pub(crate) fn sweep(&self, view: &Arc<View>) -> Result<()> {
        match self {
            Self::Folder { trash, .. } => {
                trash.empty(GRACE);
                Ok(())
            }
            Self::Bucket(nodes) => nodes.sweeper.sweep(view, &nodes.feed),
        }
    }

    /// Runs work whose parallel iterators mostly wait for the store.
    pub(crate) fn in_parallel<T: Send>(&self, reach: Reach, work: impl FnOnce() -> T + Send) -> T {
        match self {
            Self::Folder { .. } => work(),
            Self::Bucket(_) => bucket::in_parallel(reach, work),
        }
    }
}
