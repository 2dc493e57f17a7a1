//! Walks back through one trace, each time to whatever finished last among the things waited for.
//!
//! Device work waits for the latest of its launch, the previous work on its stream, and other streams. A sync or a
//! blocking copy waits for the device work that ended last during it. Frameworks also wait without recording it: a host
//! event that has no children for 100 µs is taken to wait for another thread or stream of the step that falls quiet in
//! the last fifth of that time.

use std::cell::Cell;
use std::ops::RangeInclusive;

use planedb_schema::{Kind, KindSet, LinkKind, NO_EVENT};

use super::PathPiece;
use crate::Result;
use crate::model::vocabulary::{self, Class};
use crate::model::{DEVICE_WORK, Event, HOST_WORK, StepSpan, Streams, Threads, Trace, partition_near};

/// A host event with no children for less than this is taken to be at work, and not waiting.
const MIN_UNMARKED_WAIT_NS: i64 = 100_000;
/// A waiting thread wakes within this share of its wait.
const WAKES_WITHIN: i64 = 5;
const MOVES_BETWEEN_CHECKS: usize = 1024;
pub(super) const WORK: KindSet = KindSet(HOST_WORK.0 | DEVICE_WORK.0);

/// Where the walk is.
#[derive(Clone, Copy)]
enum Place<'a> {
    Device(Event<'a>),
    Thread(usize),
    Nowhere,
}

pub(super) struct Walk<'a> {
    trace: &'a Trace,
    threads: Threads<'a>,
    streams: Streams<'a>,
    /// The ends of device work, sorted.
    device_ends: Vec<End>,
    /// The ends of the step's device work and outermost host events, each with the next start on its line, sorted.
    pauses: Vec<Pause>,
    main_thread: Option<usize>,
    /// Each event is visited only once, which breaks cycles among events of zero length.
    is_visited: Vec<bool>,
    start: i64,
    now: i64,
    /// Latest first.
    moves: Vec<Move>,
    /// Where in `device_ends` the walk was last.
    place_in_ends: Cell<usize>,
}

/// What a piece of the path is spent on, which is its column `class`.
#[derive(Clone, Copy)]
enum Spent {
    Host,
    Work(Class),
    Launch,
    Queue,
    Sync,
}

impl Spent {
    fn as_str(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Work(class) => class.as_str(),
            Self::Launch => "launch",
            Self::Queue => "queue",
            Self::Sync => "sync",
        }
    }
}

/// A [`PathPiece`] in an eighth of the room, since a long path has millions. It ends where the next one starts.
struct Move {
    start: i64,
    /// The event's row, or [`NO_EVENT`].
    row: u32,
    class: Spent,
}

/// An end and its event's row.
type End = (i64, u32);
/// An end, its event's row, and the next start on that line.
type Pause = (i64, u32, i64);

/// The [`Walk::device_ends`] and the [`Walk::pauses`] in some time.
fn ends_in(trace: &Trace, step: Option<i64>, time: RangeInclusive<i64>) -> (Vec<End>, Vec<Pause>) {
    let mut device_ends = Vec::new();
    let mut pauses = Vec::new();
    for line in trace.lines_with(WORK) {
        let is_device = trace.device_of(line).is_some();
        let mut next_start = i64::MAX;
        for event in trace.on(line, WORK).rev().filter(|event| is_device || event.is_root()) {
            if time.contains(&event.end()) {
                device_ends.extend(is_device.then(|| (event.end(), event.row)));
                let is_own = step.is_none() || event.step() == step;
                pauses.extend(is_own.then(|| (event.end(), event.row, next_start)));
            }
            next_start = event.start();
        }
    }
    // Each line's are nearly in order already, which this sort makes use of.
    device_ends.sort();
    pauses.sort();
    (device_ends, pauses)
}

impl<'a> Walk<'a> {
    pub(super) fn of_step(trace: &'a Trace, span: &StepSpan) -> Self {
        let mark = span.mark.map(|row| trace.at(row)).filter(|mark| mark.device().is_none());
        Self::new(trace, Some(span.number), mark, span.start, trace.at(span.last).end())
    }

    pub(super) fn new(trace: &'a Trace, step: Option<i64>, mark: Option<Event<'a>>, start: i64, end: i64) -> Self {
        let ((device_ends, pauses), threads) =
            rayon::join(|| ends_in(trace, step, start..=end), || Threads::new(trace));
        let is_visited = vec![false; trace.summary().events as usize];
        let main_thread = mark.map(|mark| threads.of(mark));
        let streams = Streams::new(trace);
        Self {
            trace,
            threads,
            streams,
            device_ends,
            pauses,
            main_thread,
            is_visited,
            start,
            now: end,
            moves: Vec::new(),
            place_in_ends: Cell::new(0),
        }
    }

    /// The pieces from `start` to `end`, where `last` runs or begins. A further call must be for an earlier time.
    pub(super) fn between(
        &mut self,
        last: Event<'a>,
        start: i64,
        end: i64,
    ) -> Result<impl Iterator<Item = PathPiece<'a>> + use<'a>> {
        self.start = start;
        self.now = end;
        let mut place = self.go_to(last);
        let mut moves = 0;
        while self.now > self.start {
            moves += 1;
            if moves % MOVES_BETWEEN_CHECKS == 0 {
                self.trace.input.check()?;
                self.trace.hold(MOVES_BETWEEN_CHECKS * size_of::<Move>())?;
            }
            place = match place {
                Place::Device(work) => self.leave_device_work(work),
                Place::Thread(thread) => self.leave_slice(thread),
                Place::Nowhere => self.resume(),
            };
        }
        let trace = self.trace;
        let mut moves = std::mem::take(&mut self.moves);
        Ok(std::iter::from_fn(move || {
            let Move { start, row, class } = moves.pop()?;
            let class = class.as_str();
            let dur_ns = moves.last().map_or(end, |next| next.start) - start;
            let piece = PathPiece { class, start_ns: trace.epoch(start), dur_ns, ..PathPiece::default() };
            Some(if row == NO_EVENT { piece } else { PathPiece::of(trace.at(row), class, piece) })
        }))
    }

    fn go_to(&mut self, event: Event<'a>) -> Place<'a> {
        self.is_visited[event.row as usize] = true;
        if event.device().is_some() { Place::Device(event) } else { Place::Thread(self.threads.of(event)) }
    }

    /// Continues from whichever event ended last, when there is no dependency to follow.
    fn resume(&mut self) -> Place<'a> {
        while let Some((end, row, _)) = self.pauses.pop() {
            if end <= self.now && !self.is_visited[row as usize] {
                self.spend(Spent::Host, None, end);
                return self.go_to(self.trace.at(row));
            }
        }
        self.spend(Spent::Host, None, self.start);
        Place::Nowhere
    }

    fn is_new(&self, event: &Event<'_>) -> bool {
        !self.is_visited[event.row as usize]
    }

    /// Adds the time from `since` to `now` to the path, and moves `now` back to `since`.
    fn spend(&mut self, class: Spent, event: Option<Event<'a>>, since: i64) {
        let since = since.max(self.start);
        if since >= self.now {
            return;
        }
        self.moves.push(Move { start: since, row: event.map_or(NO_EVENT, |event| event.row), class });
        self.now = since;
    }

    fn leave_device_work(&mut self, work: Event<'a>) -> Place<'a> {
        self.spend(Spent::Work(work.class().unwrap_or(Class::Compute)), Some(work), work.start());
        let earlier = (work.line().rows.start..work.row).rev().map(|row| self.trace.at(row));
        let previous = earlier.into_iter().find(|event| event.class().is_some()).filter(|event| self.is_new(event));
        let launch = self.streams.origin(work);
        let late = launch.filter(|launch| previous.is_none_or(|previous| launch.start() > previous.end()));
        let ready = late.map(Event::start).or(previous.map(Event::end)).unwrap_or(self.start);
        let awaited = self.streams.awaited(work, ready).filter(|event| self.is_new(event));
        match (awaited, late, previous) {
            (Some(before), ..) | (None, None, Some(before)) => {
                self.spend(Spent::Queue, Some(work), before.end());
                self.go_to(before)
            }
            (None, Some(launch), _) => {
                self.spend(Spent::Launch, Some(work), launch.end());
                self.go_to(launch)
            }
            (None, None, None) => self.main_thread.map_or(Place::Nowhere, Place::Thread),
        }
    }

    fn leave_slice(&mut self, thread: usize) -> Place<'a> {
        let main = self.main_thread.filter(|&main| main != thread);
        let Some(slice) = self.threads.before(thread, self.now).filter(|slice| slice.end > self.start) else {
            return main.map_or(Place::Nowhere, Place::Thread);
        };
        self.spend(Spent::Host, None, slice.end);
        let event = self.trace.at(slice.row);
        if let Some(awaited) = self.awaited_by(event, thread, slice.start) {
            self.spend(Spent::Sync, Some(event), awaited.end());
            return self.go_to(awaited);
        }
        self.spend(event.class().map_or(Spent::Host, Spent::Work), Some(event), slice.start);

        // An outermost event may be a task that another thread handed over.
        if slice.start != event.start() || Some(thread) == self.main_thread || !event.is_root() {
            return Place::Thread(thread);
        }
        let idle_since = self.threads.before(thread, self.now).map_or(i64::MIN, |slice| slice.end);
        let givers = event.causes(LinkKind::Context).chain(event.causes(LinkKind::Flow));
        let givers = givers.filter(|giver| self.is_new(giver) && giver.end() > idle_since);
        match givers.filter(|giver| giver.device().is_none()).max_by_key(|giver| giver.end()) {
            Some(giver) => {
                self.spend(Spent::Host, None, giver.end());
                self.go_to(giver)
            }
            None => Place::Thread(thread),
        }
    }

    /// The work that an event waited for, between `since` and now.
    fn awaited_by(&self, event: Event<'a>, thread: usize, since: i64) -> Option<Event<'a>> {
        let ended_meanwhile = |work: &Event<'_>| since < work.end() && work.end() <= self.now && self.is_new(work);
        if event.kind() == Kind::Runtime {
            let copy = event.children().find(|child| child.kind() == Kind::Memcpy && child.is_timed());
            let sync = event.children().find(|child| child.kind() == Kind::Sync);
            let linked = sync.and_then(|sync| sync.causes(LinkKind::Wait).next());
            let stream = sync.filter(|sync| sync.name() == "Stream Sync").map(|sync| &sync.line().rows);
            let ends = &self.device_ends
                [..partition_near(&self.device_ends, &self.place_in_ends, |&(end, _)| end <= self.now)];
            let ends = ends
                .iter()
                .rev()
                .take_while(|&&(end, _)| end > since && vocabulary::is_sync(Kind::Runtime, event.name()));
            let latest = || ends.into_iter().find(|(_, row)| stream.is_none_or(|rows| rows.contains(row)));
            return copy.or(linked).or_else(|| Some(self.trace.at(latest()?.1))).filter(ended_meanwhile);
        }
        let is_busy = || {
            event.class().is_some()
                || vocabulary::is_input(event.name())
                || vocabulary::is_compilation(event.kind(), event.name())
        };
        if self.now - since < MIN_UNMARKED_WAIT_NS || is_busy() {
            return None;
        }
        let pauses = self.pauses[..self.pauses.partition_point(|&(end, ..)| end <= self.now)].iter().rev();
        let pauses = pauses.take_while(|&&(end, ..)| self.now - end <= (self.now - since) / WAKES_WITHIN);
        let quiet = pauses.filter(|&&(.., next_start)| next_start >= self.now).map(|&(_, row, _)| self.trace.at(row));
        quiet.filter(ended_meanwhile).find(|&other| self.threads.of(other) != thread)
    }
}
