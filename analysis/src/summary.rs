//! A trace's summary: the tables that are worked out once and stored with it, and that outlive its events.
//!
//! A view reads a table through [`Summarized::of`], which computes it if it is not stored. Both ways use the same
//! function, so they give the same rows.

use std::sync::Arc;

use planedb_schema::KindSet;
use rayon::prelude::*;

use crate::model::{ALL_KINDS, DEVICE_WORK, Trace};
use crate::ranks::{calls, chains};
use crate::tables::{attribution, breakdown, efficiency, kernel_stats, steps, work};
use crate::{CommKernels, DeviceTable, Input, Job, Result, Rows, findings};

/// Rises whenever a change to the rules would give some trace another summary. A test enforces that.
pub const RULES_VERSION: u32 = 5;

/// One table of a summary.
pub(crate) struct Summarized {
    name: &'static str,
    /// The kinds of event that it is computed from.
    kinds: KindSet,
    /// Whether the store's index keeps a copy, because questions about a whole store read it.
    is_indexed: bool,
    compute: fn(&Trace) -> Result<Rows>,
}

const fn table(name: &'static str, kinds: KindSet, compute: fn(&Trace) -> Result<Rows>) -> Summarized {
    Summarized { name, kinds, is_indexed: false, compute }
}

pub(crate) const STEPS: Summarized = Summarized { is_indexed: true, ..table("steps", ALL_KINDS, steps::with_flops) };
pub(crate) const BREAKDOWN: Summarized =
    Summarized { is_indexed: true, ..table("gpu_breakdown", DEVICE_WORK, |trace| Ok(Rows::of(&breakdown::of(trace)))) };
pub(crate) const KERNEL_STATS: Summarized = table("kernel_stats", DEVICE_WORK, kernel_stats::of);
pub(crate) const MODULE_STATS: Summarized = table("module_stats", ALL_KINDS, attribution::modules);
pub(crate) const OP_STATS: Summarized = table("op_stats", ALL_KINDS, attribution::ops);
pub(crate) const OP_EFFICIENCY: Summarized = table("op_efficiency", ALL_KINDS, efficiency::by_op);
pub(crate) const WORK: Summarized = table("work", ALL_KINDS, work::of);
pub(crate) const FINDINGS: Summarized = table("findings", ALL_KINDS, findings::of_trace);
pub(crate) const CALLS: Summarized = table("calls", ALL_KINDS, calls::of);
pub(crate) const LOADS: Summarized = table("loads", ALL_KINDS, chains::loads);
pub(crate) const PIECES: Summarized = table("pieces", ALL_KINDS, chains::pieces);

const ALL: [Summarized; 11] =
    [OP_EFFICIENCY, STEPS, BREAKDOWN, KERNEL_STATS, MODULE_STATS, OP_STATS, WORK, FINDINGS, CALLS, LOADS, PIECES];

impl Summarized {
    pub(crate) fn of(&self, input: &Arc<dyn Input>) -> Result<Rows> {
        input.check()?;
        self.saved(input)?.map_or_else(|| (self.compute)(&Trace::load(input, self.kinds)?), Ok)
    }

    /// A trace whose events expired before this table existed has no rows in it.
    fn saved(&self, input: &Arc<dyn Input>) -> Result<Option<Rows>> {
        Ok(input.saved(self.name)?.or_else(|| (!input.has_events() && input.focus().is_none()).then(Rows::default)))
    }

    /// Emits the table unchanged, for the job's one trace.
    pub(crate) fn emit(&self, job: &mut Job<'_>) -> Result<()> {
        job.sink.take(0, &self.of(&job.traces[0])?)
    }
}

/// Some tables of one trace. If they must be computed, its events are loaded once for all.
pub(crate) fn several<const COUNT: usize>(
    tables: [&Summarized; COUNT],
    input: &Arc<dyn Input>,
) -> Result<[Rows; COUNT]> {
    let mut loaded = None;
    let mut found = [(); COUNT].map(|()| Rows::default());
    for (table, rows) in tables.into_iter().zip(&mut found) {
        input.check()?;
        *rows = match (table.saved(input)?, &loaded) {
            (Some(saved), _) => saved,
            (None, Some(trace)) => (table.compute)(trace)?,
            (None, None) => (table.compute)(loaded.insert(Trace::load(input, ALL_KINDS)?))?,
        };
    }
    Ok(found)
}

/// One table of a summary, in the form that [`Rows::from_bytes`] reads.
#[derive(Debug)]
pub struct SavedTable {
    /// The name by which [`Input::saved`] is asked for it.
    pub name: &'static str,
    /// Whether questions about a whole store read it, so that an index should keep a copy.
    pub is_indexed: bool,
    /// Its rows.
    pub content: Vec<u8>,
}

/// Computes every table of a trace's summary from its events.
pub fn summarize(input: &Arc<dyn Input>) -> Result<Vec<SavedTable>> {
    let trace = Trace::load(input, ALL_KINDS)?;
    trace.prepare()?;
    let save = |table: &Summarized| {
        input.check()?;
        let content = (table.compute)(&trace)?.into_bytes();
        Ok(SavedTable { name: table.name, is_indexed: table.is_indexed, content })
    };
    // The tables that take longest begin first, so that the others fill the remaining threads meanwhile.
    let mut queue = Vec::from_iter(ALL.iter().enumerate());
    queue.sort_by_key(|(_, table)| [FINDINGS.name, WORK.name, OP_STATS.name].map(|name| name != table.name));
    let mut saved: Vec<_> = queue.into_iter().par_bridge().map(|(place, table)| (place, save(table))).collect();
    saved.sort_by_key(|&(place, _)| place);
    saved.into_iter().map(|(_, table)| table).collect()
}

/// Returns a name for everything but the trace that determines a summary: the version of the rules, and the user's
/// devices and kernel names.
pub fn rules_of(comm_kernels: &CommKernels, devices: &DeviceTable) -> String {
    comm_kernels
        .names()
        .iter()
        .fold(format!("{RULES_VERSION}{}", devices.fingerprint()), |rules, name| rules + "," + name)
}
