//! What each host thread is doing at any moment.

use std::cell::{Cell, OnceCell};

use planedb_schema::{Kind, KindSet, NO_EVENT};

use super::{Event, HOST_WORK, Trace, partition_near};

/// XLA's ops for the CPU run on host threads.
const ON_THREADS: KindSet = KindSet(HOST_WORK.0 | KindSet::of(&[Kind::DeviceOp]).0);

/// Bounds the work for each question, however deep the stack is.
const MAX_LEVELS_UP: usize = 256;

/// A time for which one event is the latest-started open one on its thread.
#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub start: i64,
    pub end: i64,
    pub row: u32,
}

pub(crate) struct Threads<'a> {
    trace: &'a Trace,
    /// Each line's thread, given as one representative of the lines that nest together.
    threads: Vec<usize>,
    /// For each thread, its lines.
    members: Vec<Vec<usize>>,
    slices: Vec<OnceCell<Slices>>,
}

/// A thread's slices in order. Each ends with its event, or where the next one starts.
struct Slices {
    starts: Vec<i64>,
    rows: Vec<u32>,
    /// Where the last search ended.
    place: Cell<usize>,
}

impl<'a> Threads<'a> {
    pub(crate) fn new(trace: &'a Trace) -> Self {
        let mut threads: Vec<_> = (0..trace.lines.len()).collect();
        let root = |threads: &mut [usize], mut line: usize| {
            while threads[line] != line {
                threads[line] = threads[threads[line]];
                line = threads[line];
            }
            line
        };
        // A thread that the source has split into lines has events whose parents are on another line.
        for (id, line) in trace.lines.iter().enumerate().filter(|(_, line)| line.kinds.intersects(HOST_WORK)) {
            let parents = trace.on(line, HOST_WORK).filter_map(Event::parent);
            parents.filter(|parent| !line.rows.contains(&parent.row)).for_each(|parent| {
                let [a, b] = [id, parent.line_id()].map(|line| root(&mut threads, line));
                threads[a.max(b)] = a.min(b);
            });
        }
        let threads: Vec<_> = (0..threads.len()).map(|line| root(&mut threads, line)).collect();
        let mut members = vec![Vec::new(); threads.len()];
        threads.iter().enumerate().for_each(|(line, &thread)| members[thread].push(line));
        Self { trace, threads, members, slices: trace.lines.iter().map(|_| OnceCell::new()).collect() }
    }

    pub(crate) fn of(&self, event: Event<'_>) -> usize {
        self.threads[event.line_id()]
    }

    /// The last slice of a thread that starts before `time`.
    pub(crate) fn before(&self, thread: usize, time: i64) -> Option<Slice> {
        let Slices { starts, rows, place } = self.slices[thread].get_or_init(|| self.slice(thread));
        let next = partition_near(starts, place, |&start| start < time);
        let row = rows[next.checked_sub(1)?];
        let end = self.trace.at(row).end().min(starts.get(next).copied().unwrap_or(i64::MAX));
        Some(Slice { start: starts[next - 1], end, row })
    }

    /// The innermost event that is open on a thread.
    pub(crate) fn at(&self, thread: usize, time: i64) -> Option<Event<'a>> {
        self.before(thread, time + 1).filter(|slice| time < slice.end).map(|slice| self.trace.at(slice.row))
    }

    /// A thread's innermost event that is open midway through some time and covers half of it.
    pub(crate) fn during(&self, thread: usize, (since, until): (i64, i64)) -> Option<Event<'a>> {
        let stack = std::iter::successors(self.at(thread, since.midpoint(until)), |event| event.parent());
        stack.take(MAX_LEVELS_UP).find(|event| 2 * (event.end().min(until) - event.start().max(since)) >= until - since)
    }

    /// The thread that runs the user's code in a process: that of its steps, or else its busiest with frames or ranges.
    pub(crate) fn main_of(&self, plane: u32) -> Option<usize> {
        let first_mark = self.trace.step_spans().first().and_then(|step| Some(self.trace.at(step.mark?).line_id()));
        let users = KindSet::of(&[Kind::Python, Kind::Annotation]);
        let lines =
            self.trace.lines.iter().enumerate().filter(|(_, it)| it.plane == plane && it.kinds.intersects(users));
        let (line, _) = lines.max_by_key(|&(id, line)| (Some(id) == first_mark, line.rows.len()))?;
        Some(self.threads[line])
    }

    fn slice(&self, thread: usize) -> Slices {
        let lines = self.members[thread].iter().map(|&line| &self.trace.lines[line]);
        let events = self.trace.sorted(lines, ON_THREADS, |event| (event.start(), event.id()));

        // Each event can begin a slice, and end one that its parent resumes after. Untouched room costs no memory.
        let mut starts = Vec::with_capacity(2 * events.len());
        let mut rows = Vec::with_capacity(2 * events.len());
        let mut open: Vec<(u32, i64)> = Vec::new();
        let mut now = i64::MIN;
        let spans = events.into_iter().map(|row| (row, self.trace.at(row).span())).filter(|(_, it)| it.0 < it.1);
        for (row, (start, end)) in spans.chain([(NO_EVENT, (i64::MAX, i64::MAX))]) {
            while let Some(&(top, top_end)) = open.last().filter(|_| now < start) {
                if now < top_end {
                    starts.push(now);
                    rows.push(top);
                    now = top_end.min(start);
                }
                open.pop_if(|_| top_end <= start);
            }
            now = start;
            open.push((row, end));
        }
        Slices { starts, rows, place: Cell::new(0) }
    }
}
