//! The segment that holds a trace's events, one row group for each block.
//!
//! Rows are sorted by plane, line and start. The statistics on `start` and `duration` bound each row group's times.
//!
//! ```text
//! line_id, id, depth, step   as in SQL
//! parent_gap                 id - parent_id, or 0 for a root
//! descendants                last_id - id
//! start, duration            in units of the manifest's tick_ps picoseconds; start counts from the trace's start_ns
//! self_ns                    as in SQL, or -1 where it equals dur_ns
//! shape_id, context_id       rows of the segments shapes and contexts
//! numbers                    on a row group's first row only: the group's stats that vary within their shape
//! ```

use std::ops::Range;

use parquet::basic::Encoding::{DELTA_BINARY_PACKED as DELTA, PLAIN};
use parquet::errors::Result as ParquetResult;
use planedb_schema::{Events, Extent, Kind, Line, NO_EVENT, NO_STEP, Shape, UNTIMED};
use rayon::prelude::*;

use super::numbers::{Channels, VaryingSlots};
use super::parquet_file::{self, AnyColumn, Column, ColumnSpec, ParquetFile};
use super::{Encoded, zstd_level};
use crate::{BlockInfo, EventParts, Result};

/// A block is the unit of pruning and of parallel work. This size keeps a point query to a few
/// milliseconds, and the footer small.
const BLOCK_ROWS: usize = 1 << 15;
/// A block is not cut shorter than this merely to separate kernels from other events.
const MIN_BLOCK_ROWS: usize = 1 << 12;
/// In `self_ns`: the same as the duration, as for every leaf.
const WHOLE: i64 = -1;

const COLUMNS: [ColumnSpec; 12] = [
    ColumnSpec("required int32 line_id", DELTA, true),
    ColumnSpec("required int32 id", DELTA, true),
    ColumnSpec("required int32 parent_gap", PLAIN, false),
    ColumnSpec("required int32 descendants", PLAIN, false),
    ColumnSpec("required int32 depth", PLAIN, false),
    ColumnSpec("required int32 shape_id", PLAIN, false),
    ColumnSpec("required int32 context_id", PLAIN, false),
    ColumnSpec("optional int64 step", DELTA, true),
    ColumnSpec("optional int64 start", DELTA, true),
    ColumnSpec("required int64 duration", PLAIN, true),
    ColumnSpec("required int64 self_ns", PLAIN, false),
    ColumnSpec("optional binary numbers", PLAIN, false),
];
const ID: usize = 1;
const PARENT_GAP: usize = 2;
const DESCENDANTS: usize = 3;
const DEPTH: usize = 4;
const SHAPE: usize = 5;
const CONTEXT: usize = 6;
const STEP: usize = 7;
const START: usize = 8;
const DURATION: usize = 9;
const SELF_NS: usize = 10;
const NUMBERS: usize = 11;

/// Cuts a trace's rows into blocks, so that a query for kernels reads few other rows.
pub(crate) fn plan_blocks(lines: &[Line]) -> Vec<Range<usize>> {
    let has_kernels = |line: &Line| line.kinds.contains(Kind::Kernel);
    let mut cuts = vec![0];
    for stretch in lines.chunk_by(|a, b| has_kernels(a) == has_kernels(b)) {
        let start = stretch[0].rows.start as usize;
        let end = stretch[stretch.len() - 1].rows.end as usize;
        let mut last_cut = cuts[cuts.len() - 1];
        if start - last_cut >= MIN_BLOCK_ROWS && start < end {
            cuts.push(start);
            last_cut = start;
        }
        cuts.extend((last_cut..end).step_by(BLOCK_ROWS).skip(1));
    }
    cuts.extend(lines.last().map(|line| line.rows.end as usize));
    cuts.windows(2).map(|pair| pair[0]..pair[1]).filter(|rows| !rows.is_empty()).collect()
}

/// The coarsest of a microsecond, a nanosecond and a picosecond that holds every time exactly.
pub(super) fn tick_ps(events: &Events) -> i64 {
    let times = || events.start_ps.par_iter().filter(|&&start| start != UNTIMED).chain(&events.dur_ps);
    if times().all(|time| time % 1_000_000 == 0) {
        1_000_000
    } else if times().all(|time| time % 1000 == 0) {
        1000
    } else {
        1
    }
}

/// Division by a constant is many times faster than by a variable.
#[inline]
fn in_ticks(ps: i64, tick_ps: i64) -> i64 {
    match tick_ps {
        1_000_000 => ps / 1_000_000,
        1000 => ps / 1000,
        _ => ps,
    }
}

pub(super) fn write(
    events: &Events,
    lines: &[Line],
    shapes: &[Shape],
    slots: &VaryingSlots,
    tick_ps: i64,
) -> ParquetResult<Encoded> {
    let blocks = plan_blocks(lines);
    let channels = Channels::of(shapes);
    parquet_file::write(&COLUMNS, zstd_level(events.id.len() * 32), blocks.len(), |block| {
        let rows = blocks[block].clone();
        let int32 =
            |column: &[u32]| AnyColumn::Int32(Column::required(column[rows.clone()].iter().map(|it| it.cast_signed())));
        let gap =
            |row: usize| if events.parent_id[row] == NO_EVENT { 0 } else { events.id[row] - events.parent_id[row] };
        let start = |&start: &i64| (start != UNTIMED).then(|| in_ticks(start, tick_ps));
        let self_ns = |row: usize| if events.self_ns[row] == events.dur_ns(row) { WHOLE } else { events.self_ns[row] };
        let mut numbers = Some(channels.encode(events, rows.clone(), slots).into());
        Ok(vec![
            AnyColumn::Int32(Column::required(line_ids(lines, &rows))),
            int32(&events.id),
            AnyColumn::Int32(Column::required(rows.clone().map(|row| gap(row).cast_signed()))),
            int32(&events.descendants),
            int32(&events.depth),
            int32(&events.shape),
            int32(&events.context),
            AnyColumn::Int64(Column::optional(rows.clone().map(|row| events.step_of(row)))),
            AnyColumn::Int64(Column::optional(events.start_ps[rows.clone()].iter().map(start))),
            AnyColumn::Int64(Column::required(events.dur_ps[rows.clone()].iter().map(|&dur| in_ticks(dur, tick_ps)))),
            AnyColumn::Int64(Column::required(rows.clone().map(self_ns))),
            AnyColumn::Bytes(Column::optional(rows.clone().map(|_| numbers.take()))),
        ])
    })
}

fn line_ids(lines: &[Line], rows: &Range<usize>) -> Vec<i32> {
    let mut ids = Vec::with_capacity(rows.len());
    let mut line = lines.partition_point(|line| line.rows.end as usize <= rows.start);
    while ids.len() < rows.len() {
        ids.resize(rows.end.min(lines[line].rows.end as usize) - rows.start, line as i32);
        line += 1;
    }
    ids
}

/// An open events segment.
#[derive(Debug)]
pub(crate) struct EventsFile {
    file: ParquetFile,
    tick_ps: i64,
    pub blocks: std::sync::Arc<[BlockInfo]>,
}

impl EventsFile {
    pub(crate) fn new(file: ParquetFile, tick_ps: i64) -> Self {
        let mut next_row = 0;
        let blocks = (0..file.groups()).map(|group| {
            let rows = next_row..next_row + file.rows_in(group);
            next_row = rows.end;
            let longest = file.bounds(group, DURATION).map_or(0, |(_, longest)| longest);
            let extent = file.bounds(group, START).map(|(first, last)| Extent {
                start_ps: first * tick_ps,
                end_ps: last.saturating_add(longest).saturating_mul(tick_ps),
            });
            let ids = file.bounds(group, ID).map_or(0..=u32::MAX, |(least, greatest)| least as u32..=greatest as u32);
            let steps = match file.bounds(group, STEP) {
                Some((least, greatest)) => Some(least..=greatest),
                None if file.is_all_null(group, STEP) => Some(BlockInfo::NO_STEPS),
                None => None,
            };
            BlockInfo { rows, extent, ids, steps }
        });
        Self { blocks: blocks.collect(), file, tick_ps }
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.file.memory_size()
    }

    /// Decodes some parts of a block, and gives how many bytes that read. Numbers need `channels`.
    pub(crate) fn read(&self, block: usize, parts: EventParts, channels: Option<&Channels>) -> Result<(Events, usize)> {
        let wanted = [
            (ID, parts.id || parts.parent_id),
            (PARENT_GAP, parts.parent_id),
            (DESCENDANTS, parts.descendants),
            (DEPTH, parts.depth),
            (SHAPE, parts.shape || parts.numbers),
            (CONTEXT, parts.context),
            (STEP, parts.step),
            (START, parts.start || parts.self_ns || (parts.duration && self.tick_ps == 1)),
            (DURATION, parts.duration || parts.self_ns),
            (SELF_NS, parts.self_ns),
            (NUMBERS, parts.numbers),
        ];
        let chunks =
            self.file.fetch(block, wanted.into_iter().filter_map(|(column, wanted)| wanted.then_some(column)))?;
        let uint32 = |column| Ok(chunks.int32(column)?.values.into_iter().map(i32::cast_unsigned).collect());
        let mut events = Events {
            start_ps: chunks.int64(START)?.rows().map(|start| start.map_or(UNTIMED, |it| it * self.tick_ps)).collect(),
            dur_ps: chunks.int64(DURATION)?.values.into_iter().map(|dur| dur * self.tick_ps).collect(),
            self_ns: chunks.int64(SELF_NS)?.values,
            id: uint32(ID)?,
            parent_id: uint32(PARENT_GAP)?,
            descendants: uint32(DESCENDANTS)?,
            depth: uint32(DEPTH)?,
            shape: uint32(SHAPE)?,
            context: uint32(CONTEXT)?,
            step: chunks.int64(STEP)?.rows().map(|step| step.unwrap_or(NO_STEP)).collect(),
            ..Events::default()
        };
        for (parent, id) in events.parent_id.iter_mut().zip(&events.id) {
            *parent = if *parent == 0 { NO_EVENT } else { id - *parent };
        }
        for row in 0..events.self_ns.len() {
            if events.self_ns[row] == WHOLE {
                events.self_ns[row] = events.dur_ns(row);
            }
        }
        if let (Some(channels), Some(encoded)) = (channels, chunks.bytes(NUMBERS)?.values.first()) {
            channels.decode(encoded.data(), &mut events).ok_or_else(|| self.file.damaged("its numbers end early"))?;
        }
        Ok((events, chunks.bytes_read()))
    }
}
