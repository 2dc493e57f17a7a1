//! Gives each event the step that launched it.
//!
//! Steps pass down the tree and across links like the rest of attribution. Host work that still has no step then takes
//! the step that is open in its process when it starts, if exactly one is. The same holds where its parent took a
//! different step by time. Whatever that work launches inherits the step.
//!
//! The linker flags the events that are the steps themselves, and the analyses go by those flags.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use planedb_schema::{Context, Events, Kind, Line, NO_STEP, UNTIMED};
use rayon::prelude::*;

use super::infer::{self, Inferred};
use super::marks::Marks;
use super::pieces::{Piece, Pieces};
use super::rows;
use super::schedule::{Carries, Schedule};
use crate::graphs::Windows;
use crate::recording::{Recording, Shapes, StepRole};

/// Marks a row whose links disagree on the step. Its step becomes null, and is not assigned by time.
pub(super) const DISPUTED: i64 = NO_STEP + 1;

/// PyTorch runs a model this many times before it captures the model as a graph.
const WARM_UP_PASSES: i64 = 3;

#[derive(Default)]
pub(super) struct Steps {
    /// Each row's step. Empty if the trace has none.
    pub of_rows: Vec<i64>,
    /// The rows of the events that are the steps themselves.
    pub marks: Vec<u32>,
    pub are_inferred: bool,
}

pub(super) fn assign<'a>(
    recording: &mut Recording,
    schedule: &Schedule<'_>,
    events: &Events,
    windows: &Windows,
    context_of: &(impl Fn(u32) -> &'a Context + Sync),
) -> Steps {
    if let Some(marks) = Marks::find(recording, schedule, events, windows) {
        return from_marks(recording, schedule, events, marks);
    }
    let inferred = (!windows.is_a_servers_capture()).then(|| infer::infer(recording, schedule, events, context_of));
    let steps = match inferred.flatten() {
        None => return Steps::default(),
        Some(Inferred::Ranges(rows)) => from_marks(recording, schedule, events, Marks { rows, are_spans: true }),
        Some(Inferred::Members(mut steps)) => {
            pass_down(schedule, &mut steps);
            Steps { of_rows: steps.into_iter().map(unless_disputed).collect(), ..Steps::default() }
        }
    };
    let is_warm_up = windows.only_captures() && steps.of_rows.iter().all(|&step| step < WARM_UP_PASSES);
    if is_warm_up { Steps::default() } else { Steps { are_inferred: true, ..steps } }
}

/// Gives the rows that have no step that of their parent or their links.
fn pass_down(schedule: &Schedule<'_>, steps: &mut [i64]) {
    let is_marked: Vec<_> = steps.iter().map(|&step| step != NO_STEP).collect();
    schedule.propagate(steps, |row, steps| {
        if is_marked[row as usize] { steps[row as usize] } else { inherit(schedule, row, steps) }
    });
}

fn unless_disputed(step: i64) -> i64 {
    if step == DISPUTED { NO_STEP } else { step }
}

fn from_marks(recording: &mut Recording, schedule: &Schedule<'_>, events: &Events, marks: Marks) -> Steps {
    let mut steps = vec![NO_STEP; events.shape.len()];
    for &(row, step) in &marks.rows {
        steps[row as usize] = step;
    }
    pass_down(schedule, &mut steps);
    if marks.are_spans {
        let count = assign_by_time(recording, schedule, events, &marks, &mut steps);
        let message = "No link ties some host work to a step, so it took the one that was open when it started.";
        recording.warnings.add("step_by_time", count, message);
    }
    let steps: Vec<_> = steps.into_iter().map(unless_disputed).collect();
    let spans = if marks.are_spans {
        marks.rows.into_iter().map(|(row, _)| row).collect()
    } else {
        outermost_members(recording, events, &steps)
    };
    Steps { of_rows: steps, marks: spans, are_inferred: false }
}

/// Where a trace says only which step each event belongs to, the step's longest span on a device stands for it. Without
/// such spans its earliest host event does: a user's range before other events, and one named like a step before all.
fn outermost_members(recording: &Recording, events: &Events, steps: &[i64]) -> Vec<u32> {
    let unlikeliness = recording.shapes.map(|shape, _| {
        let is_host_work =
            matches!(shape.kind, Kind::Host | Kind::Op | Kind::Annotation | Kind::Python | Kind::Runtime);
        is_host_work.then(|| (!recording.texts[shape.name].contains("Step#"), shape.kind != Kind::Annotation))
    });
    let is_device_span = recording.shapes.map(|_, hints| hints.step_role == StepRole::DeviceSpan);
    let rank_of = |row: usize| {
        let shape = events.shape[row] as usize;
        let device_span = is_device_span[shape].then_some(events.dur_ps[row]);
        let time = rows::sort_key(events.start_ps[row], events.dur_ps[row]);
        let may_stand = device_span.is_some() || unlikeliness[shape].is_some();
        (may_stand && steps[row] != NO_STEP && events.start_ps[row] != UNTIMED)
            .then_some((steps[row], (Reverse(device_span), unlikeliness[shape], time, row as u32)))
    };
    fn least_by_step<R: Copy + Ord>(ranks: impl Iterator<Item = (i64, R)>) -> BTreeMap<i64, R> {
        let mut least = BTreeMap::new();
        ranks.for_each(|(step, rank)| _ = least.entry(step).and_modify(|it| *it = rank.min(*it)).or_insert(rank));
        least
    }
    let pieces = Pieces::of(&recording.tracks);
    let best: Vec<_> = pieces.par_iter().map(|piece| least_by_step(piece.rows.clone().filter_map(rank_of))).collect();
    let best = least_by_step(best.into_iter().flatten());
    best.into_values().map(|(.., row)| row).collect()
}

/// Gives the events that are steps shapes of their own, which say so.
pub(super) fn mark(rows: &[u32], shapes: &mut Shapes, events: &mut Events) {
    let mut variants = HashMap::default();
    for &row in rows {
        let shape = &mut events.shape[row as usize];
        *shape = *variants.entry(*shape).or_insert_with(|| shapes.add_variant(*shape, |shape, _| shape.is_step = true));
    }
}

#[inline]
fn inherit(schedule: &Schedule<'_>, row: u32, steps: &[i64]) -> i64 {
    let from_parent = schedule.parent(row).map_or(NO_STEP, |parent| steps[parent as usize]);
    if from_parent > DISPUTED {
        return from_parent;
    }
    let causes = schedule
        .incoming(row)
        .iter()
        .filter(|link| link.carries != Carries::Annotation)
        .map(|link| steps[link.from as usize]);
    let mut known = causes.clone().filter(|&step| step > DISPUTED);
    match known.next() {
        Some(first) if known.all(|step| step == first) => first,
        Some(_) => DISPUTED,
        None => causes.fold(from_parent, i64::max),
    }
}

/// Assigns steps by time to the host events that have none, and returns how many it assigned.
fn assign_by_time(
    recording: &Recording,
    schedule: &Schedule<'_>,
    events: &Events,
    marks: &Marks,
    steps: &mut [i64],
) -> usize {
    let is_host_work =
        recording.shapes.map(|shape, _| !shape.launched && !matches!(shape.kind, Kind::Counter | Kind::Derived));
    let processes = recording.processes();
    let is_on_host = |line: &Line| recording.planes[line.plane as usize].device.is_none();

    let mut edges: HashMap<_, Vec<_>> = HashMap::default();
    let mut around_steps = HashSet::default();
    for line in recording.tracks.iter().map(|track| &track.line).filter(|line| is_on_host(line)) {
        let process = processes[line.plane as usize];
        let on_line = &marks.rows[marks.rows.partition_point(|&(row, _)| row < line.rows.start)..];
        for &(row, step) in on_line.iter().take_while(|&&(row, _)| row < line.rows.end) {
            let start = events.start_ps[row as usize];
            let dur = events.dur_ps[row as usize];
            if start != UNTIMED && dur > 0 {
                edges.entry(process).or_default().extend([(start, true, step), (start + dur, false, step)]);
            }
            let mut above = schedule.parent(row);
            while let Some(ancestor) = above.filter(|&ancestor| around_steps.insert(ancestor)) {
                above = schedule.parent(ancestor);
            }
        }
    }
    let calendars: HashMap<_, _> = edges.into_iter().map(|(pid, edges)| (pid, Calendar::new(edges))).collect();

    let mut open_step = vec![0; steps.len()];
    Pieces::of(&recording.tracks).with(&mut open_step).for_each(|(Piece { line, rows }, open_step)| {
        let calendar = calendars.get(&processes[line.plane as usize]).filter(|_| is_on_host(line));
        for (row, open) in rows.clone().zip(open_step) {
            let calendar = calendar.filter(|_| steps[row] == NO_STEP && is_host_work[events.shape[row] as usize]);
            *open = calendar.map_or(NO_STEP, |calendar| calendar.step_at(events.start_ps[row]));
        }
    });
    // An event around a step may start at the same moment, but is no part of it.
    around_steps.into_iter().for_each(|row| open_step[row as usize] = NO_STEP);

    let mut count = 0;
    let mut is_linked = vec![false; steps.len()];
    schedule.propagate(steps, |row, steps| {
        if steps[row as usize] != NO_STEP {
            return steps[row as usize];
        }
        let open = open_step[row as usize];
        let inherited = inherit(schedule, row, steps);
        // A step that the parent took by time is not binding, because a thread's outermost frame lasts for many steps.
        let from_parent = schedule.parent(row).filter(|&parent| steps[parent as usize] == inherited);
        is_linked[row as usize] = inherited != NO_STEP && from_parent.is_none_or(|parent| is_linked[parent as usize]);
        if is_linked[row as usize] || open == NO_STEP || open == inherited {
            return inherited;
        }
        count += 1;
        open
    });
    count
}

/// The moments at which a process's one open step changes, to [`NO_STEP`] if it has none or several.
struct Calendar(Vec<(i64, i64)>);

impl Calendar {
    /// Takes the time of each edge of a step, whether it opens it, and the step.
    fn new(mut edges: Vec<(i64, bool, i64)>) -> Self {
        edges.sort_unstable();
        let mut open = BTreeMap::new();
        let changes = edges.into_iter().map(|(time, opens, step)| {
            let spans = open.entry(step).or_insert(0);
            *spans += if opens { 1 } else { -1 };
            if *spans == 0 {
                open.remove(&step);
            }
            (time, open.keys().next().copied().filter(|_| open.len() == 1).unwrap_or(NO_STEP))
        });
        Self(changes.collect())
    }

    fn step_at(&self, time: i64) -> i64 {
        self.0[..self.0.partition_point(|&(change, _)| change <= time)].last().map_or(NO_STEP, |&(_, step)| step)
    }
}
