//! The traces that one query sees.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use planedb_schema::RunHash;

use crate::manifest::DAMAGED_RUN;
use crate::view::View;
use crate::{Result, Snapshot, TraceReader};

/// The traces that one query sees. Each run is looked up when it is first asked for, and stays as it was then.
#[derive(Debug)]
pub struct Visible(Mutex<Seen>);

#[derive(Debug)]
enum Seen {
    All(Snapshot),
    Runs(Arc<View>, BTreeMap<RunHash, Vec<Arc<TraceReader>>>),
}

impl From<Snapshot> for Visible {
    fn from(traces: Snapshot) -> Self {
        Self(Mutex::new(Seen::All(traces)))
    }
}

impl Visible {
    pub(crate) fn new(view: Arc<View>) -> Self {
        Self(Mutex::new(Seen::Runs(view, BTreeMap::new())))
    }

    /// Every trace.
    pub fn all(&self) -> Result<Snapshot> {
        let seen = &mut *self.0.lock();
        let (view, runs) = match seen {
            Seen::All(traces) => return Ok(Arc::clone(traces)),
            Seen::Runs(view, runs) => (view, runs),
        };
        view.shared.peers.follow(view)?;
        let mut traces = crate::bucket::waiting(|| view.all())?;
        if !runs.is_empty() {
            let others = traces.iter().filter(|trace| !runs.contains_key(&trace.summary().trace_id.into()));
            let mut all: Vec<_> = others.chain(runs.values().flatten()).cloned().collect();
            all.sort_by_key(|trace| trace.summary().trace_id);
            traces = all.into();
        }
        *seen = Seen::All(Arc::clone(&traces));
        Ok(traces)
    }

    /// At least the traces of these runs.
    pub fn of_runs(&self, wanted: &BTreeSet<RunHash>) -> Result<Snapshot> {
        if !wanted.contains(&RunHash::of(DAMAGED_RUN))
            && let Seen::Runs(view, runs) = &mut *self.0.lock()
        {
            view.shared.peers.follow(view)?;
            for &run in wanted {
                if let Entry::Vacant(entry) = runs.entry(run) {
                    entry.insert(view.of_run(run)?);
                }
            }
            return Ok(wanted.iter().flat_map(|run| &runs[run]).cloned().collect());
        }
        self.all()
    }

    /// How many traces are known to be there, without looking for more.
    pub fn known(&self) -> usize {
        match &*self.0.lock() {
            Seen::All(traces) => traces.len(),
            Seen::Runs(view, _) => view.count(),
        }
    }
}
