//! `stalls`.

use datafusion::common::Result;
use planedb_schema::tables::TRACE_COLUMNS;

use crate::analysis::computed::Job;
use crate::analysis::model::{ALL_KINDS, Stall, Stalls, step_spans};
use crate::analysis::row::row;

row! {
    /// One row for each time that the host fetched input, compiled, or was blocked by a copy. Rows never overlap:
    /// time that two would share is the earlier one's.
    ///
    /// Input is PyTorch's and Paddle's data loader, TensorFlow's iterator, or a range on the steps' thread with a
    /// name like `load_data` or `next_batch`. Compilation is XLA's, JAX's or `torch.compile`'s, or a range with
    /// the word `compile`. A copy blocks if it ends before its call returns, or before a sync that follows at once.
    pub(crate) struct StallRow<'a> in "stalls" after TRACE_COLUMNS {
        /// `input`, `compile` or `blocking_copy`.
        cause: &'static str,
        /// The host event, or the copy.
        id: u32,
        /// Its name.
        name: &'a str,
        /// Its op.
        op: Option<&'a str>,
        /// Its step.
        step: Option<i64>,
        /// When the host began to spend time on it.
        start_ns: i64,
        /// For how long.
        dur_ns: i64,
        /// The part of that in which no device computed or communicated.
        stall_ns: i64,
    }
}

pub(crate) fn compute(job: &mut Job) -> Result<()> {
    let trace = job.load(0, ALL_KINDS)?;
    let stalls = Stalls::find(&trace, &step_spans(&trace));
    let rows = stalls.all.iter().map(|&Stall { cause, event, start, end }| StallRow {
        cause: cause.as_str(),
        id: event.id(),
        name: event.name(),
        op: event.op(),
        step: event.step(),
        start_ns: trace.epoch(start),
        dur_ns: end - start,
        stall_ns: end - start - stalls.working.within(start, end),
    });
    job.emit(0, &rows.collect::<Vec<_>>())
}
