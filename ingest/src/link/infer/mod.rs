//! Infers the steps of a trace in which no event marks one.
//!
//! Each process is judged alone, by its [`beats`]. The first of these that applies decides: a user's repeated range
//! ([`ranges`]), the optimizer's updates ([`optimizer`]), or the period of the kernels ([`period`]). Each of those
//! modules states its rules. Under the last two, a step has no event of its own and holds the host events that lie
//! wholly within it, and a partial step at the end of the recording is left out.
//!
//! A process with exactly one update gets no steps. If no rule applies, the trace gets the warning `no_clear_period`,
//! provided that it has at least 24 launches and more than one kind of kernel.

mod beats;
mod optimizer;
mod period;
mod ranges;

use foldhash::HashSet;
use planedb_schema::{Context, Events, Kind, NO_STEP, UNTIMED};
use rayon::prelude::*;

use self::beats::Beat;
use super::pieces::{Piece, Pieces};
use super::schedule::Schedule;
use crate::recording::Recording;

/// With fewer launches than this, nobody expects a loop, and its absence needs no explanation.
const BEATS_WORTH_A_WARNING: usize = 24;
/// Bounds each walk up the tree, so that many of them in a very deep stack are not quadratic.
const MAX_ANCESTORS: usize = 4096;

pub(super) enum Inferred {
    /// The row and the number of each range that is a step, sorted by row.
    Ranges(Vec<(u32, i64)>),
    /// The step of each row that lies within one on the host, and else [`NO_STEP`].
    Members(Vec<i64>),
}

pub(super) fn infer<'a>(
    recording: &mut Recording,
    schedule: &Schedule<'_>,
    events: &Events,
    context_of: &(impl Fn(u32) -> &'a Context + Sync),
) -> Option<Inferred> {
    let beats = beats::find(recording, schedule, events, context_of);
    let candidates = ranges::Candidates::new(recording);
    let mut ranges = Vec::new();
    let mut members = Vec::new();
    for beats in beats.chunk_by(|a, b| a.plane == b.plane) {
        let updates = optimizer::updates(beats);
        // With exactly one update, the micro-batches of that one step would be mistaken for a loop.
        if updates.len() == 1 {
            continue;
        }
        if let Some(rows) = candidates.best(recording, schedule, events, context_of, beats, &updates) {
            ranges.extend(rows.into_iter().zip(0..));
        } else if let Some(cuts) = optimizer::cuts(beats, &updates).or_else(|| period::cuts(beats)) {
            members.resize(events.shape.len(), NO_STEP);
            assign_between(&cuts, beats, recording, schedule, events, &mut members);
        }
    }
    ranges.sort_unstable();
    if !members.is_empty() {
        ranges.into_iter().for_each(|(row, step)| members[row as usize] = step);
        return Some(Inferred::Members(members));
    }
    let is_varied = || HashSet::from_iter(beats.iter().filter(|beat| beat.is_kernel).map(|beat| beat.name)).len() > 1;
    let could_have_a_loop = beats.iter().filter(|beat| beat.is_kernel).count() >= BEATS_WORTH_A_WARNING && is_varied();
    let message = "No event marks a step, and none could be inferred: the trace has neither two updates by an optimizer, \
                   nor three repeats of a range around its work, nor three repeats of one sequence of kernels.";
    recording.warnings.add("no_clear_period", usize::from(ranges.is_empty() && could_have_a_loop), message);
    (!ranges.is_empty()).then_some(Inferred::Ranges(ranges))
}

/// Step `k` has the beats from `cuts[k]` up to `cuts[k + 1]`, and the host's events that lie wholly in that time.
fn assign_between(
    cuts: &[usize],
    beats: &[Beat],
    recording: &Recording,
    schedule: &Schedule<'_>,
    events: &Events,
    steps: &mut [i64],
) {
    let span = |row: u32| (events.start_ps[row as usize], events.start_ps[row as usize] + events.dur_ps[row as usize]);
    // A step ends with the outermost event that holds its last beat and lies within it, such as `Optimizer.step`.
    let mut edges: Vec<i64> = Vec::new();
    for &cut in cuts {
        let since = edges.last().copied().unwrap_or(i64::MIN);
        let until = beats.get(cut).map_or(i64::MAX, |next| next.start_ps);
        let holders = std::iter::successors(beats[..cut].last().map(|last| last.row), |&row| schedule.parent(row));
        let within = holders.take(MAX_ANCESTORS).map(span).take_while(|&(start, end)| since <= start && end <= until);
        edges.push(within.last().map_or(if cut == 0 { i64::MIN } else { until }, |(_, end)| end));
    }
    // Nothing shows where the start-up ends. So the first step may begin at most twice as long before its first beat as
    // the second step does.
    if let Some(second) = cuts.get(1).and_then(|&cut| beats.get(cut)) {
        let lead_ps = (second.start_ps - edges[1]).saturating_mul(2);
        edges[0] = edges[0].max(beats[cuts[0]].start_ps.saturating_sub(lead_ps));
    }

    let is_host_work = recording.shapes.map(|shape, _| !shape.launched && shape.kind != Kind::Derived);
    let first_line = |plane| recording.tracks.partition_point(|track| track.line.plane < plane);
    let own_lines = &recording.tracks[first_line(beats[0].plane)..first_line(beats[0].plane + 1)];
    Pieces::of(own_lines).with(steps).for_each(|(Piece { rows, .. }, steps)| {
        // A line's rows are in order of time, so the edge after each is at or beyond the one before.
        let mut next = edges.partition_point(|&edge| edge <= events.start_ps[rows.start]);
        for (row, step) in rows.clone().zip(steps).filter(|&(row, _)| is_host_work[events.shape[row] as usize]) {
            let (start, end) = span(row as u32);
            if edges.get(next).is_some_and(|&edge| edge <= start) {
                next += edges[next..].partition_point(|&edge| edge <= start);
            }
            if start != UNTIMED && next > 0 && edges.get(next).is_some_and(|&edge| end <= edge) {
                *step = next as i64 - 1;
            }
        }
    });
    for (step, ends) in (0..).zip(cuts.windows(2)) {
        beats[ends[0]..ends[1]].iter().for_each(|beat| steps[beat.row as usize] = step);
    }
}
