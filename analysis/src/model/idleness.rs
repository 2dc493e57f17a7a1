//! The gaps in which a whole device did nothing, and the cause of each.

use std::cell::RefCell;

use foldhash::HashMap;
use planedb_schema::Kind;

use super::stalls::lead_of;
use super::{DEVICE_WORK, Device, Event, LAUNCH_OVERHEAD_NS, StallCause, Streams, Threads, Trace, Union, vocabulary};

/// A sync is the cause of a gap that begins during it, unless the host then takes longer than this to launch again.
const RESUMES_WITHIN_NS: i64 = 1_000_000;

/// Bounds the work for each gap, however many threads a trace has.
const MAX_LINES_SEARCHED: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IdleCause {
    Input,
    Compile,
    Sync,
    Host,
    Launch,
    Unknown,
}

impl IdleCause {
    pub(crate) fn as_str(self) -> &'static str {
        ["input", "compile", "sync", "host", "launch", "unknown"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Gap<'a> {
    pub span: (i64, i64),
    pub cause: IdleCause,
    /// What the host was doing.
    pub host: Option<Event<'a>>,
    /// The work that ends the gap.
    pub next: Event<'a>,
}

pub(crate) struct Idleness<'a> {
    trace: &'a Trace,
    threads: Threads<'a>,
    streams: Streams<'a>,
    /// The time of the host's input and of its compilation.
    stalled: [(IdleCause, StallCause, Union); 2],
    /// For each plane, the thread of the user's code.
    main_threads: RefCell<HashMap<u32, Option<usize>>>,
}

impl<'a> Idleness<'a> {
    pub(crate) fn new(trace: &'a Trace) -> Self {
        let stalled =
            [(IdleCause::Input, StallCause::Input), (IdleCause::Compile, StallCause::Compile)].map(|(idle, cause)| {
                let stalls = trace.stalls().all.iter().filter(|stall| stall.cause == cause);
                (idle, cause, Union::of(stalls.map(|stall| (stall.since, stall.end))))
            });
        Self {
            trace,
            threads: Threads::new(trace),
            streams: Streams::new(trace),
            stalled,
            main_threads: RefCell::default(),
        }
    }

    /// The gaps between a device's first work and its last, in order.
    pub(crate) fn gaps(&self, device: &'a Device) -> impl Iterator<Item = Gap<'a>> {
        let lines = self.trace.lines_of_device(device.number);
        let rows = self.trace.sorted(lines, DEVICE_WORK, |work| (work.start(), work.dur() == 0));
        let mut work = rows.into_iter().map(|row| self.trace.at(row));
        device.busy.holes_in(device.span).filter_map(move |span| {
            let next = work.find(|work| work.start() >= span.1)?;
            let (cause, host) = self.stall_in(span).unwrap_or_else(|| self.explain(span, next));
            Some(Gap { span, cause, host, next })
        })
    }

    /// Finds what an event's process was doing for most of `span`. It looks on the event's thread, then on the thread
    /// of the user's code, and then for any thread that ran one task for about that long.
    pub(crate) fn doing(&self, event: Event<'a>, span: (i64, i64)) -> Option<Event<'a>> {
        let plane = event.line().plane;
        let on_main_thread = || {
            let main = *self.main_threads.borrow_mut().entry(plane).or_insert_with(|| self.threads.main_of(plane));
            self.threads.during(main?, span)
        };
        let is_long = span.1 - span.0 >= RESUMES_WITHIN_NS;
        self.threads
            .during(self.threads.of(event), span)
            .or_else(on_main_thread)
            .or_else(|| is_long.then(|| self.task_in(plane, span))?)
    }

    /// The longest event of any thread of a process that fills half of some time and lasts no longer than that time.
    fn task_in(&self, plane: u32, span: (i64, i64)) -> Option<Event<'a>> {
        let lines =
            self.trace.lines.iter().take(MAX_LINES_SEARCHED).filter(|it| it.plane == plane && !it.rows.is_empty());
        let threads = lines.map(|line| self.threads.of(self.trace.at(line.rows.start)));
        let tasks = threads.filter_map(|thread| self.threads.during(thread, span));
        tasks.filter(|task| task.dur() <= span.1 - span.0 && !blocks(*task)).max_by_key(|task| task.dur())
    }

    /// The cause of a gap in which the host waited for results. If a framework's wait goes on for long with no
    /// device at work, it waits for one of its own threads.
    fn explain_wait(&self, wait: Event<'a>, span: (i64, i64)) -> (IdleCause, Option<Event<'a>>) {
        let start = span.0.max(wait.start());
        let end = span.1.min(wait.end());
        let is_working = |device: &Device| 2 * device.busy.within(start, end) >= end - start;
        if wait.kind() == Kind::Runtime
            || end - start < RESUMES_WITHIN_NS
            || self.trace.devices().iter().any(is_working)
        {
            return (IdleCause::Sync, Some(wait));
        }
        (IdleCause::Host, self.task_in(wait.line().plane, span).or(Some(wait)))
    }

    /// The input or compilation that fills half of a gap.
    fn stall_in(&self, (start, end): (i64, i64)) -> Option<(IdleCause, Option<Event<'a>>)> {
        let (idle, cause, _) = self.stalled.iter().find(|(.., time)| 2 * time.within(start, end) >= end - start)?;
        let stalls = &self.trace.stalls().all;
        let during = stalls[stalls.partition_point(|it| it.end <= start)..].iter().take_while(|it| it.start < end);
        let longest = during.filter(|it| it.cause == *cause).max_by_key(|it| it.end.min(end) - it.start.max(start));
        Some((*idle, longest.map(|stall| self.trace.at(stall.row))))
    }

    /// Picks the cause by the longest part of the gap: before the next launch began, during that call, or after it.
    fn explain(&self, (start, end): (i64, i64), next: Event<'a>) -> (IdleCause, Option<Event<'a>>) {
        let queued = |ns| if ns < LAUNCH_OVERHEAD_NS { IdleCause::Launch } else { IdleCause::Unknown };
        let Some(call) = self.streams.origin(next) else { return (queued(end - start), None) };
        let called = call.start().clamp(start, end);
        let returned = call.end().clamp(called, end);
        let [before, during, after] = [called - start, returned - called, end - returned];
        if before >= during.max(after) {
            let sync = self.threads.at(self.threads.of(call), start).filter(|&event| blocks(event));
            return match sync.filter(|sync| called - sync.end() < RESUMES_WITHIN_NS.max(sync.end() - start)) {
                Some(sync) => self.explain_wait(sync, (start, end)),
                None => match self.doing(call, (start, called)) {
                    Some(host) if blocks(host) => self.explain_wait(host, (start, end)),
                    host => (IdleCause::Host, host),
                },
            };
        }
        let cause = match next.kind() {
            _ if after > during => queued(after),
            // A blocking copy that waits for far longer than it runs is behind work which the trace lacks.
            Kind::Memcpy if during > RESUMES_WITHIN_NS.max(lead_of(next)) => IdleCause::Unknown,
            Kind::Memcpy if blocks(call) => IdleCause::Sync,
            _ => IdleCause::Launch,
        };
        (cause, Some(call))
    }
}

/// Whether an event is a call that waits for the device.
fn blocks(call: Event<'_>) -> bool {
    let is_awaited = |work: Event<'_>| work.kind() == Kind::Memcpy && work.is_timed() && work.end() <= call.end();
    vocabulary::is_sync(call.kind(), call.name())
        || vocabulary::awaits_results(call.name())
        || call.kind() == Kind::Runtime && call.children().any(is_awaited)
}
