//! Decides where a trace's start-up ends and its steady state begins.
//!
//! The start-up lasts until the first step that is not warm-up, or to the end of the ranges at the trace's start that
//! have names like `init_model` or `warmup`. Before inferred steps, only such ranges or a time as long as ten steps
//! count as start-up.

use foldhash::HashSet;
use planedb_schema::{Kind, KindSet};

use crate::model::{DEVICE_WORK, Event, Trace, vocabulary};
use crate::tables::steps::{self, Step};
use crate::tables::typical::{CUT_SHORT, EMPTY};

/// The device's time before the first steady step, if that is inferred, is a start-up only if it would hold this many steps.
const STEPS_OF_AN_INFERRED_STARTUP: i64 = 10;

/// The time at which the steady state begins. It is 0 if nothing shows that the trace has a start-up.
pub(super) fn end_of(trace: &Trace) -> i64 {
    let is_steady = |step: &&Step<'_>| step.set_aside.is_none_or(|reason| reason == CUT_SHORT || reason == EMPTY);
    match steps::of(trace).iter().find(is_steady) {
        // The bounds of an inferred step are less sure, so a slow first one or two prove no start-up.
        Some(first) if first.inferred == Some(true) => {
            let (start, _) = first.window(trace);
            let steady = || steps::of(trace).iter().filter(is_steady);
            let mean_ns = steady().map(Step::wall_ns).sum::<i64>() / steady().count() as i64;
            let since = trace.main_device().map_or(0, |device| device.span.0);
            let is_long = (start - since) / STEPS_OF_AN_INFERRED_STARTUP > mean_ns;
            end_of_ranges(trace).unwrap_or(0).max(if is_long { start } else { 0 })
        }
        // The device may still be at earlier steps' work when the host begins the first recorded one.
        Some(first) => match trace.step_spans().first().filter(|span| span.number == first.step) {
            Some(span) => span.host.0,
            None => first.window(trace).0,
        },
        None => end_of_ranges(trace).unwrap_or(0),
    }
}

/// The end of the ranges that are named like start-up, with the device work that they launched.
///
/// A range that comes back after other ranges, as `init_hidden` does in each iteration, is no start-up.
fn end_of_ranges(trace: &Trace) -> Option<i64> {
    let is_startup = trace.by_shape(|kind, name| kind == Kind::Annotation && vocabulary::sounds_like_startup(name));
    if !is_startup.contains(&true) {
        return None;
    }
    let rows = trace.sorted(trace.lines.iter(), KindSet::of(&[Kind::Annotation]), |range| (range.start(), range.id()));
    let ranges = rows.iter().map(|&row| trace.at(row));
    let mut seen = HashSet::default();
    let mut recurring = HashSet::default();
    let mut last: Option<Event<'_>> = None;
    let mut is_interrupted = false;
    for range in ranges.clone() {
        if is_startup[range.shape()] {
            if !seen.insert(range.name_id()) && is_interrupted {
                recurring.insert(range.name_id());
            }
            is_interrupted = false;
            last = last.filter(|last| last.end() > range.end()).or(Some(range));
        } else {
            is_interrupted |= last.is_some_and(|last| range.start() >= last.end());
        }
    }
    let once = ranges.filter(|range| is_startup[range.shape()] && !recurring.contains(&range.name_id()));
    let host_end = once.map(Event::end).max()?;
    let launched = trace.timed(DEVICE_WORK).filter(|work| work.launch().is_some_and(|call| call.start() < host_end));
    let end = launched.map(Event::end).fold(host_end, i64::max);
    // If the ranges cover all the device work, the whole trace is judged as steady state.
    trace.main_device().is_none_or(|device| end < device.span.1).then_some(end)
}
