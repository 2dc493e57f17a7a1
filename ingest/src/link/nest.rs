//! Nests the events of each thread, and gives each its self time.
//!
//! - A host event's parent is the innermost event on its thread that contains it, ends included. Nesting is decided on
//!   picoseconds. A partial overlap makes siblings, and equal spans nest in the file's order.
//! - Lines that the source splits off one thread, such as its NVTX ranges, nest together and share their self time.
//! - Untimed events, and events that the source marks as asynchronous, have no parent and no children.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32};

use planedb_schema::{Events, Kind, NO_EVENT, UNTIMED, floor_ns};
use rayon::prelude::*;

use super::rows;
use crate::recording::{Shapes, Track};

/// Every row, thread by thread and in time order within each.
pub(super) struct Threads {
    pub order: Vec<u32>,
    ranges: Vec<Range<usize>>,
}

impl Threads {
    pub(super) fn of(tracks: &[Track], events: &Events) -> Self {
        let mut tracks: Vec<_> = tracks.iter().collect();
        tracks.sort_by_key(|track| track.thread);
        let mut order = vec![0; events.shape.len()];
        let mut rest = &mut order[..];
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let threads = tracks.chunk_by(|a, b| a.thread == b.thread).map(|lines| {
            let first = ranges.last().map_or(0, |last| last.end);
            let count = lines.iter().map(|track| track.line.rows.len()).sum();
            ranges.push(first..first + count);
            (lines, rows::split_off(&mut rest, count))
        });
        Vec::from_iter(threads).into_par_iter().with_max_len(1).for_each(|(lines, order)| {
            let mut places = order.iter_mut();
            for track in lines {
                track.line.rows.clone().zip(&mut places).for_each(|(row, place)| *place = row);
            }
            if lines.len() > 1 {
                order
                    .par_sort_by_key(|&row| rows::sort_key(events.start_ps[row as usize], events.dur_ps[row as usize]));
            }
        });
        Self { order, ranges }
    }

    /// The rows of each thread.
    pub(super) fn par_iter(&self) -> impl IndexedParallelIterator<Item = &[u32]> {
        self.ranges.par_iter().with_max_len(1).map(|range| &self.order[range.clone()])
    }
}

#[derive(Clone, Copy)]
struct Behaviour {
    nests: bool,
    /// True for a counter sample, which has a parent but never has children.
    is_leaf: bool,
    self_time: SelfTime,
}

#[derive(Clone, Copy, PartialEq)]
enum SelfTime {
    /// The event shares its time with the events that overlap it.
    Shared,
    Whole,
    None,
}

/// Gives each row's parent on its thread, and fills `events.self_ns`.
pub(super) fn nest(threads: &Threads, shapes: &Shapes, events: &mut Events) -> Vec<u32> {
    let behaviours = shapes.map(|shape, hints| Behaviour {
        nests: !(hints.asynchronous || shape.launched),
        is_leaf: shape.kind == Kind::Counter,
        self_time: match shape.kind {
            Kind::Derived | Kind::Counter => SelfTime::None,
            kind if kind.is_gpu_work() => SelfTime::Whole,
            // A wait on a stream takes no time from the work beside it.
            Kind::Sync if shape.launched => SelfTime::Whole,
            _ => SelfTime::Shared,
        },
    });
    // Each thread writes only its own rows, which need not be consecutive.
    let parents: Vec<_> = (0..threads.order.len()).into_par_iter().map(|_| AtomicU32::new(NO_EVENT)).collect();
    let self_ns: Vec<_> = (0..threads.order.len()).into_par_iter().map(|_| AtomicI64::new(0)).collect();
    threads.par_iter().for_each(|thread| {
        let mut containers: Vec<(u32, i64)> = Vec::new();
        let mut clock = SelfClock { open: Vec::new(), now_ns: 0, self_ns: &self_ns };
        for &row in thread {
            let index = row as usize;
            let behaviour = behaviours[events.shape[index] as usize];
            if behaviour.self_time == SelfTime::Whole {
                self_ns[index].store(events.dur_ns(index), Relaxed);
            }
            let start = events.start_ps[index];
            if start == UNTIMED {
                continue;
            }
            let end = start + events.dur_ps[index];
            if behaviour.self_time == SelfTime::Shared {
                clock.advance(floor_ns(start));
                clock.open.push((row, floor_ns(end)));
            }
            if behaviour.nests {
                while containers.pop_if(|(_, container_end)| *container_end < end).is_some() {}
                if let Some(&(parent, _)) = containers.last() {
                    parents[index].store(parent, Relaxed);
                }
                if !behaviour.is_leaf {
                    containers.push((row, end));
                }
            }
        }
        clock.advance(i64::MAX);
    });
    events.self_ns = self_ns.into_iter().map(AtomicI64::into_inner).collect();
    parents.into_iter().map(AtomicU32::into_inner).collect()
}

/// Credits each nanosecond of a thread to the open event that started last.
struct SelfClock<'a> {
    /// The open rows and their ends, in order of start. Some entries below the top may have ended already.
    open: Vec<(u32, i64)>,
    now_ns: i64,
    self_ns: &'a [AtomicI64],
}

impl SelfClock<'_> {
    #[inline]
    fn advance(&mut self, to_ns: i64) {
        while let Some(&(row, end_ns)) = self.open.last() {
            let until_ns = end_ns.clamp(self.now_ns, to_ns);
            let total = &self.self_ns[row as usize];
            total.store(total.load(Relaxed) + until_ns - self.now_ns, Relaxed);
            self.now_ns = until_ns;
            if end_ns > to_ns {
                break;
            }
            self.open.pop();
        }
        self.now_ns = to_ns;
    }
}
