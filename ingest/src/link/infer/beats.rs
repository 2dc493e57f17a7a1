//! Finds a job's beats, which are the events that repeat with its loop: its launches, or its outermost ops if it ran on
//! the CPU.

use std::ops::Range;

use planedb_schema::{Context, Events, Kind, Phase, TextId, UNTIMED};
use rayon::prelude::*;

use super::optimizer;
use crate::link::pieces::Pieces;
use crate::link::schedule::Schedule;
use crate::recording::Recording;

#[derive(Clone, Copy)]
pub(super) struct Beat {
    /// The launch or the op. In a trace with no launches, it is the device work itself.
    pub row: u32,
    pub plane: u32,
    pub start_ps: i64,
    pub end_ps: i64,
    /// The name, the scope and the line of its first work.
    pub name: TextId,
    pub scope: Option<TextId>,
    pub line: u32,
    /// How many pieces of work it has, and how long its kernels take.
    pub count: u32,
    pub kernel_ps: i64,
    /// Whether it computes, and does not only copy or set memory.
    pub is_kernel: bool,
    pub is_graph: bool,
    /// Whether it is part of an optimizer's update of the weights.
    pub is_update: bool,
    /// Whether any of its work lies outside the optimizer's update.
    pub has_more_than_update: bool,
    pub phase: Option<Phase>,
}

impl Beat {
    /// The values that identify this beat in every iteration of the loop.
    pub(super) fn symbol(&self) -> (TextId, Option<TextId>, u32) {
        (self.name, self.scope, self.count)
    }
}

/// By process, and then in order of time.
pub(super) fn find<'a>(
    recording: &Recording,
    schedule: &Schedule<'_>,
    events: &Events,
    context_of: &(impl Fn(u32) -> &'a Context + Sync),
) -> Vec<Beat> {
    let shape = |row: u32| &recording.shapes.shapes[events.shape[row as usize] as usize];
    let is_timed = |row: &u32| events.start_ps[*row as usize] != UNTIMED;
    let on_gpu = recording.shapes.shapes.iter().any(|shape| shape.kind.is_gpu_work());
    let is_work = recording.shapes.map(|it, _| if on_gpu { it.kind.is_gpu_work() } else { it.kind == Kind::Op });
    if !is_work.contains(&true) {
        return Vec::new();
    }
    let work_in = |rows: Range<usize>| rows.filter(|&row| is_work[events.shape[row] as usize]).map(|row| row as u32);
    let has_launches = on_gpu && work_in(0..events.shape.len()).any(|row| schedule.parent(row).is_some());
    let in_update = optimizer::Evidence::new(recording, schedule, events);
    let is_graph_launch =
        recording.shapes.map(|it, _| planedb_schema::records::launches_graph(&recording.texts[it.name]));

    let with_beat = |work: u32| {
        let is_inner_op = || schedule.parent(work).is_some_and(|parent| context_of(parent).op.is_some());
        let own = if has_launches { schedule.parent(work) } else { Some(work).filter(|_| on_gpu || !is_inner_op()) };
        Some((own.filter(|own| is_timed(own) && is_timed(&work))?, work))
    };
    // The row of a beat, and that of one piece of its work.
    let mut pairs = Pieces::of(&recording.tracks).collect(|piece| work_in(piece.rows.clone()).filter_map(with_beat));
    pairs.par_sort();

    let line_of = |row: u32| recording.tracks.partition_point(|it| it.line.rows.end <= row);
    let mut line = 0;
    let groups = pairs.chunk_by(|a, b| a.0 == b.0).map(|pairs| {
        line += recording.tracks[line..].iter().take_while(|it| it.line.rows.end <= pairs[0].0).count();
        (recording.tracks[line].line.plane, pairs)
    });
    let mut groups: Vec<_> = groups.collect();
    groups.par_sort_by_key(|&(plane, pairs)| (plane, events.start_ps[pairs[0].0 as usize]));

    let beat_of = |plane: u32, &(row, work): &(u32, u32)| {
        let is_kernel = !matches!(shape(work).kind, Kind::Memcpy | Kind::Memset);
        let is_graph = is_graph_launch[events.shape[row as usize] as usize];
        let is_update = in_update.has(work, is_graph, events);
        Beat {
            row,
            plane,
            start_ps: events.start_ps[row as usize],
            end_ps: events.start_ps[row as usize] + events.dur_ps[row as usize],
            name: shape(work).name,
            scope: context_of(work).scope,
            line: line_of(work) as u32,
            count: 1,
            kernel_ps: if is_kernel { events.dur_ps[work as usize] } else { 0 },
            is_kernel,
            is_graph,
            is_update,
            has_more_than_update: !is_update,
            phase: context_of(work).phase,
        }
    };
    let whole = |(plane, pairs): (u32, &[_])| {
        pairs[1..].iter().map(|pair| beat_of(plane, pair)).fold(beat_of(plane, &pairs[0]), absorb)
    };
    groups.into_par_iter().map(whole).collect()
}

/// Adds more work of the same launch to a beat.
fn absorb(beat: Beat, more: Beat) -> Beat {
    // The driver may run a graph's branches in any order, so the first kernel would not name the graph reliably.
    let (name, scope) = (beat.name, beat.scope).min((more.name, more.scope));
    Beat {
        name,
        scope,
        count: beat.count + more.count,
        kernel_ps: beat.kernel_ps.saturating_add(more.kernel_ps),
        is_kernel: beat.is_kernel || more.is_kernel,
        is_update: beat.is_update || more.is_update,
        has_more_than_update: beat.has_more_than_update || more.has_more_than_update,
        ..beat
    }
}
