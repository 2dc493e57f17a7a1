//! The traces that this process knows of, kept in line with their manifests.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use planedb_schema::{RunHash, TraceId};

use crate::bucket::Reach;
use crate::manifest::{Manifest, RUNS};
use crate::recovery::{Unused, read_manifest, recover};
use crate::stored::{Shared, StoredTrace};
use crate::{Result, Snapshot, TraceReader};

/// A run is listed when it is first asked for, so a process that wants one pays for no other.
#[derive(Debug)]
pub(crate) struct View {
    pub shared: Arc<Shared>,
    state: Mutex<State>,
    /// Held from reading a manifest until it is applied, which orders the changes to one trace.
    reloading: [Mutex<()>; 64],
    listing_all: Mutex<()>,
}

#[derive(Debug, Default)]
struct State {
    traces: BTreeMap<TraceId, Arc<TraceReader>>,
    /// Made on demand, and kept until `traces` changes.
    snapshot: Option<Snapshot>,
    /// Here and below, `None` stands for all runs. These are listed, or about to be.
    followed: HashSet<Option<RunHash>>,
    listed: HashSet<Option<RunHash>>,
    listings_in_progress: usize,
    /// When each trace was last read, while there are listings that may be older.
    read_at: HashMap<TraceId, Instant>,
}

impl View {
    pub(crate) fn new(shared: Shared) -> Arc<Self> {
        let reloading = std::array::from_fn(|_| Mutex::default());
        Arc::new(Self { shared: Arc::new(shared), state: Mutex::default(), reloading, listing_all: Mutex::default() })
    }

    /// Takes these as all the traces that there are.
    pub(crate) fn start_from(&self, manifests: Vec<Manifest>) {
        let state = &mut *self.state.lock();
        state.traces = manifests.into_iter().map(|it| (it.summary.trace_id, self.reader(it))).collect();
        state.followed.insert(None);
        state.listed.insert(None);
    }

    fn reader(&self, manifest: Manifest) -> Arc<TraceReader> {
        Arc::new(TraceReader::stored(StoredTrace::new(manifest, &self.shared)))
    }

    /// How many traces are known.
    pub(crate) fn count(&self) -> usize {
        self.state.lock().traces.len()
    }

    pub(crate) fn all(&self) -> Result<Snapshot> {
        if !self.is_listed(None) {
            let _alone = self.listing_all.lock();
            self.list_once(None)?;
        }
        let state = &mut *self.state.lock();
        Ok(Arc::clone(state.snapshot.get_or_insert_with(|| state.traces.values().cloned().collect())))
    }

    pub(crate) fn of_run(&self, run: RunHash) -> Result<Vec<Arc<TraceReader>>> {
        self.list_once(Some(run))?;
        Ok(self.state.lock().traces.range(run.ids()).map(|(_, trace)| Arc::clone(trace)).collect())
    }

    pub(crate) fn get(&self, id: TraceId) -> Result<Option<Arc<TraceReader>>> {
        self.list_once(Some(id.into()))?;
        Ok(self.state.lock().traces.get(&id).cloned())
    }

    /// Whether a change to this trace matters here.
    pub(crate) fn follows(&self, id: TraceId) -> bool {
        let followed = &self.state.lock().followed;
        followed.contains(&None) || followed.contains(&Some(id.into()))
    }

    /// Has every run listed again when it is next asked for.
    pub(crate) fn distrust(&self) {
        self.state.lock().listed.clear();
    }

    /// Brings one trace into line with its manifest.
    pub(crate) fn reload(&self, id: TraceId) -> Result<Option<Arc<TraceReader>>> {
        let stripe = foldhash::fast::FixedState::default().hash_one(id) as usize % self.reloading.len();
        let (_in_order, read_at) = (self.reloading[stripe].lock(), Instant::now());
        let manifest = read_manifest(&*self.shared.backend, self.shared.index.as_ref(), id)?;
        let state = &mut *self.state.lock();
        self.apply(state, id, manifest, read_at);
        Ok(state.traces.get(&id).cloned())
    }

    fn is_listed(&self, run: Option<RunHash>) -> bool {
        let listed = &self.state.lock().listed;
        listed.contains(&None) || listed.contains(&run)
    }

    fn list_once(&self, run: Option<RunHash>) -> Result<()> {
        if self.is_listed(run) { Ok(()) } else { self.list(run).map(drop) }
    }

    /// Lists the whole store. Gives the files that no manifest names, and the changes that it had not heard of.
    pub(crate) fn list_again(&self) -> Result<(Unused, Vec<TraceId>)> {
        let (_alone, was_listed) = (self.listing_all.lock(), self.is_listed(None));
        let (unused, changed) = self.list(None)?;
        self.shared.index.iter().for_each(|index| index.retain(|id| self.state.lock().traces.contains_key(&id)));
        Ok((unused, if was_listed { changed } else { Vec::new() }))
    }

    fn list(&self, run: Option<RunHash>) -> Result<(Unused, Vec<TraceId>)> {
        {
            let state = &mut *self.state.lock();
            state.followed.insert(run);
            state.listings_in_progress += 1;
        }
        let (folder, began) = (run.map_or_else(|| RUNS.to_owned(), |run| format!("{RUNS}/{run}")), Instant::now());
        let reach = run.map_or(Reach::Whole, |_| Reach::Part);
        let found = self
            .shared
            .peers
            .in_parallel(reach, || recover(&*self.shared.backend, self.shared.index.as_ref(), &folder));

        let state = &mut *self.state.lock();
        let outcome = found.map(|(manifests, unused)| {
            let mut found: HashMap<_, _> = manifests.into_iter().map(|it| (it.summary.trace_id, it)).collect();
            let known = state.traces.range(run.map_or(RunHash::ALL_IDS, RunHash::ids)).map(|(&id, _)| id);
            let mut ids: BTreeSet<_> = known.chain(found.keys().copied()).collect();
            ids.retain(|id| {
                state.read_at.get(id).is_none_or(|&at| at < began) && self.apply(state, *id, found.remove(id), began)
            });
            state.listed.insert(run);
            (unused, Vec::from_iter(ids))
        });
        state.listings_in_progress -= 1;
        if state.listings_in_progress == 0 {
            state.read_at = HashMap::new();
        }
        outcome
    }

    /// Tells whether that changed anything.
    fn apply(&self, state: &mut State, id: TraceId, manifest: Option<Manifest>, read_at: Instant) -> bool {
        if state.listings_in_progress > 0 {
            state.read_at.insert(id, read_at);
        }
        let old = state.traces.get(&id).and_then(|trace| trace.manifest());
        if old.map(|old| &old.segments) == manifest.as_ref().map(|new| &new.segments) {
            return false;
        }
        if let Some(old) = old {
            self.shared.peers.saw_superseded(id, old.segment_paths().collect());
        }
        state.snapshot = None;
        match manifest {
            Some(manifest) => drop(state.traces.insert(id, self.reader(manifest))),
            None => {
                state.traces.remove(&id);
                self.shared.index.iter().for_each(|index| index.remove(id));
            }
        }
        true
    }
}
