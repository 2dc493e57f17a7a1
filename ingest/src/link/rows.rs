//! Joins a recording's batches into one set of columns, sorted by line and time.

use std::cmp::Reverse;
use std::ops::Range;

use planedb_schema::{Events, Extent, KindSet, Line, UNTIMED};
use rayon::prelude::*;

use super::pieces::ROWS_IN_A_PIECE;
use crate::Error;
use crate::recording::{Batch, Recording, Shapes, Track};

/// Rows and slots are counted in 32 bits, and Parquet's integers are signed.
const MAX_EVENTS: usize = i32::MAX as usize;
const MAX_NUMBERS: usize = u32::MAX as usize;

/// The rows of a line.
pub(super) fn of(line: &Line) -> Range<usize> {
    line.rows.start as usize..line.rows.end as usize
}

/// Sorts a container before its contents, and untimed events last and among themselves as they came.
#[inline]
pub(super) fn sort_key(start_ps: i64, dur_ps: i64) -> (u64, Reverse<i64>) {
    (start_ps.cast_unsigned(), Reverse(if start_ps == UNTIMED { 0 } else { dur_ps }))
}

/// Some consecutive rows of the columns that a reader fills.
struct RowsMut<'a> {
    start_ps: &'a mut [i64],
    dur_ps: &'a mut [i64],
    shape: &'a mut [u32],
    first_number: &'a mut [u32],
}

impl<'a> RowsMut<'a> {
    fn new(events: &'a mut Events) -> Self {
        let Events { start_ps, dur_ps, shape, first_number, .. } = events;
        Self { start_ps, dur_ps, shape, first_number }
    }

    fn split_off(&mut self, count: usize) -> Self {
        Self {
            start_ps: split_off(&mut self.start_ps, count),
            dur_ps: split_off(&mut self.dur_ps, count),
            shape: split_off(&mut self.shape, count),
            first_number: split_off(&mut self.first_number, count),
        }
    }

    fn fill(self, batch: &Batch, origin_ns: i128, slots: &[u32], mut next_number: u32) {
        // The clock pass has checked that each sum fits in 64 bits, so wrapping arithmetic on the terms is exact.
        let shift_ps = ((batch.origin_ns - origin_ns) * 1000) as i64;
        for (out, &start) in self.start_ps.iter_mut().zip(&batch.start) {
            *out = if start == UNTIMED { UNTIMED } else { start.wrapping_mul(batch.unit_ps).wrapping_add(shift_ps) };
        }
        for (out, &dur) in self.dur_ps.iter_mut().zip(&batch.dur) {
            *out = dur * batch.unit_ps;
        }
        self.shape.copy_from_slice(&batch.shape);
        for (out, &shape) in self.first_number.iter_mut().zip(&batch.shape) {
            *out = next_number;
            next_number += slots[shape as usize];
        }
    }

    /// Equal spans keep the source's order.
    fn sort(self) {
        let key = |row: u32| sort_key(self.start_ps[row as usize], self.dur_ps[row as usize]);
        let rows = 0..self.shape.len() as u32;
        if rows.clone().is_sorted_by_key(key) {
            return;
        }
        let mut order = Vec::from_iter(rows);
        order.par_sort_by_key(|&row| key(row));
        fn permute<T: Copy + Send + Sync>(column: &mut [T], order: &[u32]) {
            let sorted: Vec<_> = order.par_iter().map(|&row| column[row as usize]).collect();
            column.par_iter_mut().zip(sorted).for_each(|(place, value)| *place = value);
        }
        permute(self.start_ps, &order);
        permute(self.dur_ps, &order);
        permute(self.shape, &order);
        permute(self.first_number, &order);
    }
}

pub(super) fn split_off<'a, T>(slice: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    let head;
    (head, *slice) = std::mem::take(slice).split_at_mut(count);
    head
}

/// Takes the batches, gives each line its rows, and counts times from `origin_ns`.
pub(super) fn gather(recording: &mut Recording, origin_ns: i128) -> Result<Events, Error> {
    let mut batches = std::mem::take(&mut recording.batches);
    batches.sort_by_key(|batch| batch.line);
    let count = batches.iter().map(|batch| batch.shape.len()).sum();
    let number_count = batches.iter().map(|batch| batch.numbers.len()).sum();
    for (what, count, limit) in [("events", count, MAX_EVENTS), ("numeric stats", number_count, MAX_NUMBERS)] {
        if count > limit {
            return Err(Error::TooLarge { what, limit: limit as u64 });
        }
    }

    let mut lengths = vec![0; recording.tracks.len()];
    let mut numbers = vec![0; number_count];
    let mut events = Events {
        start_ps: vec![0; count],
        dur_ps: vec![0; count],
        shape: vec![0; count],
        first_number: vec![0; count],
        ..Events::default()
    };
    let mut rows = RowsMut::new(&mut events);
    let mut free_numbers = &mut numbers[..];
    let jobs = batches.into_iter().map(|batch| {
        lengths[batch.line as usize] += batch.shape.len();
        let first_number = (number_count - free_numbers.len()) as u32;
        (rows.split_off(batch.shape.len()), split_off(&mut free_numbers, batch.numbers.len()), first_number, batch)
    });
    let slots = recording.shapes.map(|shape, _| shape.slots);
    jobs.collect::<Vec<_>>().into_par_iter().for_each(|(rows, numbers, first_number, batch)| {
        numbers.copy_from_slice(&batch.numbers);
        rows.fill(&batch, origin_ns, &slots, first_number);
    });

    let mut rows = RowsMut::new(&mut events);
    let mut next_row = 0;
    let lines = recording.tracks.iter_mut().zip(lengths).map(|(track, length)| {
        track.line.rows = next_row..next_row + length as u32;
        next_row = track.line.rows.end;
        rows.split_off(length)
    });
    lines.collect::<Vec<_>>().into_par_iter().for_each(RowsMut::sort);
    Ok(Events { numbers, ..events })
}

/// Gives the lines, with what the index needs to know of their events.
pub(super) fn measure(tracks: Vec<Track>, shapes: &Shapes, events: &Events) -> Vec<Line> {
    let kinds = shapes.map(|shape, _| KindSet::of(&[shape.kind]).0);
    let measure = |Track { line, .. }| {
        let starts = &events.start_ps[of(&line)];
        let starts = &starts[..starts.partition_point(|&start| start != UNTIMED)];
        let ends = starts.par_chunks(ROWS_IN_A_PIECE).zip(events.dur_ps[of(&line)].par_chunks(ROWS_IN_A_PIECE));
        let ends = ends.map(|(starts, durs)| starts.iter().zip(durs).fold(i64::MIN, |end, it| end.max(it.0 + it.1)));
        let kinds = events.shape[of(&line)]
            .par_chunks(ROWS_IN_A_PIECE)
            .map(|shapes| shapes.iter().fold(0, |all, &shape| all | kinds[shape as usize]));
        Line {
            extent: ends.max().map(|end_ps| Extent { start_ps: starts[0], end_ps }),
            kinds: KindSet(kinds.reduce(|| 0, |a, b| a | b)),
            ..line
        }
    };
    tracks.into_par_iter().map(measure).collect()
}
