//! Hangs device work under the call that launched it.

use planedb_schema::{Events, Field, Kind, UNTIMED, Value};
use rayon::prelude::*;

use super::rows;
use crate::recording::Recording;

/// A call or a piece of device work. Sorting brings each call next to its work.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    space: u32,
    correlation_id: i64,
    is_work: bool,
    start_ps: i64,
    row: u32,
}

/// Sets the parent of all device work whose call is in the trace.
///
/// Ids can repeat, as when they wrap round: work belongs to the latest call that started before it,
/// else to the first.
pub(super) fn attach(recording: &mut Recording, events: &Events, parents: &mut [u32]) {
    let shapes = &recording.shapes;
    let shape_of = |row: u32| &shapes.shapes[events.shape[row as usize] as usize];
    let ids = shapes.map(|shape, _| {
        let id = shape.fields.iter().find(|(field, _)| *field == Field::CorrelationId).map(|&(_, id)| id);
        (shape.launched || shape.kind == Kind::Runtime).then_some((id.unwrap_or(Value::Null), shape.launched))
    });
    let entries = recording.tracks.par_iter().flat_map_iter(|track| {
        rows::of(&track.line).filter_map(|row| {
            let (id, is_work) = ids[events.shape[row] as usize]?;
            let id = id.resolve(events.numbers_of(row)).as_i64();
            // With no id, work and calls go to spaces of their own, where they match nothing.
            let space = if id.is_some() { track.correlation_space } else { u32::MAX - u32::from(is_work) };
            Some(Entry {
                space,
                correlation_id: id.unwrap_or(0),
                is_work,
                start_ps: events.start_ps[row],
                row: row as u32,
            })
        })
    });
    let mut entries: Vec<_> = entries.collect();
    entries.par_sort();

    let (mut orphans, mut early, mut idle) = (0, 0, 0);
    for group in entries.chunk_by(|a, b| (a.space, a.correlation_id) == (b.space, b.correlation_id)) {
        let (calls, work) = group.split_at(group.partition_point(|entry| !entry.is_work));
        if calls.is_empty() {
            orphans += work.iter().filter(|work| shape_of(work.row).kind != Kind::Sync).count();
            continue;
        }
        if work.is_empty() {
            idle += calls.iter().filter(|call| shapes.hints[events.shape[call.row as usize] as usize].launches).count();
        }
        for work in work {
            let earlier = calls.partition_point(|call| call.start_ps <= work.start_ps);
            parents[work.row as usize] = calls[earlier.saturating_sub(1)].row;
            early += usize::from(earlier == 0 && work.start_ps != UNTIMED && shape_of(work.row).kind.is_gpu_work());
        }
    }

    let warnings = &mut recording.warnings;
    let message = "Some device work has no launch in the trace, so it has no parent and inherits nothing. \
                   It was probably launched before the recording began.";
    warnings.add("work_without_launch", orphans, message);
    let message = "Some launches have no device work in the trace, so the GPU was busier than it seems. \
                   The recording may have stopped early, or the profiler may have lost records.";
    warnings.add("launch_without_work", idle, message);
    let message = "Some device work starts before its launch, because the two clocks differ. Times are as recorded.";
    warnings.add("work_before_launch", early, message);
}
