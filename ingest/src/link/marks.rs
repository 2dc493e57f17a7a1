//! Finds the events that mark steps, and numbers the steps whose markers have no number.
//!
//! A trace's steps come from the first of these kinds of marker that it has:
//!
//! 1. A server's marker or Lightning's batch. Each process's steps are numbered from 0 in order of time. If two such
//!    markers nest, the outer one is the step.
//! 2. An event with a step number, such as `ProfilerStep#3`, or MaxText's `train` with its `step_num`.
//! 3. An event that is marked as a root. These are numbered from 0 in order of time.
//! 4. A group that an earlier analysis recorded. If devices have a `Steps` line, only the groups on it are steps.
//!
//! The first kind outranks `ProfilerStep#N` because one profiler step can hold many steps of a server, and because
//! Lightning steps the profiler in the middle of a batch.
//!
//! A marker is not a step if its process captures a graph during it and replays none. A server's file of captures has
//! no steps at all, and a call of TensorFlow's input pipeline is never a step.

use foldhash::{HashMap, HashSet};
use planedb_schema::serving::Belongs;
use planedb_schema::{Events, UNTIMED};
use rayon::prelude::*;

use super::pieces::Pieces;
use super::rows;
use super::schedule::Schedule;
use super::steps::DISPUTED;
use crate::graphs::Windows;
use crate::recording::{Recording, StepMark, StepRole};

/// The rows whose events say which step they belong to.
pub(super) struct Marks {
    /// Each row and its step, sorted by row.
    pub rows: Vec<(u32, i64)>,
    /// Whether those rows are the steps themselves, and not only members of them.
    pub are_spans: bool,
}

fn precedence(mark: &StepMark) -> u8 {
    match mark {
        StepMark::Named(_) => 0,
        StepMark::Numbered(_) => 1,
        StepMark::Unnumbered => 2,
        StepMark::Member(_) => 3,
    }
}

impl Marks {
    /// Gives nothing if no event marks a step of the job.
    pub(super) fn find(
        recording: &Recording,
        schedule: &Schedule<'_>,
        events: &Events,
        windows: &Windows,
    ) -> Option<Self> {
        let best = recording.shapes.hints.iter().filter_map(|hints| hints.step).min_by_key(precedence)?;
        let marks = recording.shapes.map(|_, hints| hints.step.filter(|mark| precedence(mark) == precedence(&best)));
        let mark_of = |row: usize| {
            let step = match marks[events.shape[row] as usize]? {
                StepMark::Numbered(number) | StepMark::Member(number) => number.resolve(events.numbers_of(row)),
                StepMark::Named(_) | StepMark::Unnumbered => return Some((row as u32, 0)),
            };
            Some((row as u32, step.as_i64().filter(|&step| step > DISPUTED)?))
        };
        let mut rows = Pieces::of(&recording.tracks).collect(|piece| piece.rows.clone().filter_map(mark_of));
        let are_spans = !matches!(best, StepMark::Member(_));
        let plane =
            |row: u32| recording.tracks[recording.tracks.partition_point(|it| it.line.rows.end <= row)].line.plane;
        if are_spans {
            rows.retain(|&(row, _)| {
                let start_ps = events.start_ps[row as usize];
                let dur_ps = events.dur_ps[row as usize];
                start_ps == UNTIMED || !windows.is_capturing(plane(row), start_ps, start_ps + dur_ps)
            });
        }
        let roles = recording.shapes.map(|_, hints| hints.step_role);
        let role = |row: u32| roles[events.shape[row as usize] as usize];
        match best {
            StepMark::Named(_) => {
                let belongs = |row: u32| match marks[events.shape[row as usize] as usize] {
                    Some(StepMark::Named(belongs)) => belongs,
                    _ => Belongs::ToItself,
                };
                let outermost = outermost(&rows, schedule, events).into_iter();
                rows = number_by_process(outermost.map(|row| (row, plane(row), belongs(row))));
            }
            StepMark::Numbered(_) => {}
            StepMark::Unnumbered => {
                rows.retain(|&(row, _)| role(row) != StepRole::InputPipeline);
                rows = outermost(&rows, schedule, events).into_iter().zip(0..).collect();
            }
            StepMark::Member(_) => {
                let groups = |wanted| -> HashSet<_> {
                    rows.par_iter().filter(|it| role(it.0) == wanted).map(|it| it.1).collect()
                };
                let [on_devices, of_input] = [StepRole::DeviceSpan, StepRole::InputPipeline].map(groups);
                rows.retain(|(_, step)| on_devices.contains(step) || on_devices.is_empty() && !of_input.contains(step));
            }
        }
        rows.sort_unstable();
        (!rows.is_empty()).then_some(Self { rows, are_spans })
    }
}

/// In time order, the marked rows that no other marked row leads to.
fn outermost(marked: &[(u32, i64)], schedule: &Schedule<'_>, events: &Events) -> Vec<u32> {
    let mut is_marked = vec![false; events.shape.len()];
    marked.iter().for_each(|&(row, _)| is_marked[row as usize] = true);
    let mut is_reached = vec![false; events.shape.len()];
    schedule.propagate(&mut is_reached, |row, is_reached| {
        let mut causes = schedule.parent(row).into_iter().chain(schedule.incoming(row).iter().map(|link| link.from));
        causes.any(|cause| is_reached[cause as usize] || is_marked[cause as usize])
    });
    let mut outermost: Vec<_> = marked.iter().map(|&(row, _)| row).filter(|&row| !is_reached[row as usize]).collect();
    outermost.sort_by_key(|&row| rows::sort_key(events.start_ps[row as usize], 0));
    outermost
}

/// Numbers each process's steps. `marks` has each marker's row, plane and role, in time order. A draft model's pass
/// belongs to no step if its step was not recorded.
fn number_by_process(marks: impl Iterator<Item = (u32, u32, Belongs)>) -> Vec<(u32, i64)> {
    let mut counts: HashMap<u32, i64> = HashMap::default();
    let number = |(row, plane, belongs)| {
        let count = counts.entry(plane).or_default();
        *count += i64::from(belongs == Belongs::ToItself);
        (row, plane, *count - i64::from(belongs != Belongs::ToNext))
    };
    let numbered: Vec<_> = marks.map(number).collect();
    let recorded = numbered.into_iter().filter(|(_, plane, step)| (0..counts[plane]).contains(step));
    recorded.map(|(row, _, step)| (row, step)).collect()
}
