//! What the analyses share: a trace in memory, and ways to look at it.

mod devices;
mod spans;
mod stalls;
mod stats;
mod streams;
mod threads;
mod trace;
mod union;
pub(super) mod vocabulary;

pub(super) use devices::Device;
pub(super) use spans::{StepSpan, step_spans};
pub(super) use stalls::{Stall, StallCause, Stalls};
pub(super) use stats::Stats;
pub(super) use streams::{LAUNCH_OVERHEAD_NS, Streams};
pub(super) use threads::Threads;
pub(super) use trace::{ALL_KINDS, DEVICE_WORK, Event, HOST_WORK, Trace};
pub(super) use union::Union;

/// The lower of the middle values, which is always one of them.
pub(super) fn median(values: impl IntoIterator<Item = i64>) -> Option<i64> {
    let mut values: Vec<_> = values.into_iter().collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}

/// A share out of 100, unless there is no whole.
pub(super) fn percent(part: i64, whole: i64) -> Option<f64> {
    (whole != 0).then(|| 100.0 * part as f64 / whole as f64)
}
