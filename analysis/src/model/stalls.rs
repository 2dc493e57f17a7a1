//! Finds the host work that is known to keep devices waiting.
//!
//! Input is PyTorch's or Paddle's data loader, TensorFlow's iterator, or a range on the steps' thread with a name like
//! `load_data` or `next_batch`. Compilation is that of XLA, JAX or `torch.compile`, or a range with the word `compile`.

use std::cmp::Reverse;

use foldhash::HashSet;
use planedb_schema::{Kind, KindSet};

use super::vocabulary::{self, Class};
use super::{DEVICE_WORK, Event, HOST_WORK, Trace, Union};

/// A sync that follows a copy this closely is part of the same blocking transfer.
const SYNC_FOLLOWS_NS: i64 = 50_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StallCause {
    Input,
    Compile,
    BlockingCopy,
}

impl StallCause {
    pub(crate) const ALL: [Self; 3] = [Self::Input, Self::Compile, Self::BlockingCopy];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Compile => "compile",
            Self::BlockingCopy => "blocking_copy",
        }
    }
}

pub(crate) struct Stall {
    pub cause: StallCause,
    /// The host event, or the copy.
    pub row: u32,
    pub start: i64,
    pub end: i64,
    /// When it began to be the reason for the wait. Before then a copy only queued behind other work, and a wait for
    /// input held up no launch.
    pub since: i64,
}

pub(crate) struct Stalls {
    /// The stalls, disjoint and in order of time. Time in which two overlap belongs to the earlier one.
    pub all: Vec<Stall>,
    /// When any device computes or communicates.
    pub working: Union,
}

impl Stalls {
    /// The part of a stall in which no device computed or communicated.
    pub(crate) fn idle_during(&self, stall: &Stall) -> i64 {
        stall.end - stall.since - self.working.within(stall.since, stall.end)
    }

    pub(super) fn find(trace: &Trace) -> Self {
        let mut all: Vec<_> = named(trace).chain(blocking_copies(trace)).collect();
        all.sort_by_key(|stall| (stall.start, Reverse(stall.end), trace.at(stall.row).id()));
        let mut covered = i64::MIN;
        all.retain_mut(|stall| {
            stall.start = stall.start.max(covered);
            stall.since = stall.since.max(stall.start);
            covered = covered.max(stall.end);
            stall.start < stall.end
        });
        discount_prefetching(trace, &mut all);
        let mut spans = Vec::with_capacity(trace.lines_with(DEVICE_WORK).map(|line| line.rows.len()).sum());
        let work = trace.timed(DEVICE_WORK).filter(|work| work.class() != Some(Class::Memory));
        work.for_each(|work| spans.push(work.span()));
        Self { all, working: Union::of(spans) }
    }
}

/// While other threads of its process go on launching kernels, a wait for input is a prefetch and stops nothing.
fn discount_prefetching(trace: &Trace, stalls: &mut [Stall]) {
    if stalls.iter().all(|stall| stall.cause != StallCause::Input) {
        return;
    }
    for call in trace.timed(KindSet::of(&[Kind::Kernel])).filter_map(Event::launch) {
        let index = stalls.partition_point(|stall| stall.end <= call.start());
        let Some(stall) = stalls.get_mut(index).filter(|it| it.cause == StallCause::Input && it.since < call.start())
        else {
            continue;
        };
        let wait = trace.at(stall.row);
        if wait.line().plane == call.line().plane && !(wait.id()..=wait.last_id()).contains(&call.id()) {
            stall.since = call.start();
        }
    }
}

fn named(trace: &Trace) -> impl Iterator<Item = Stall> {
    // The cause, and whether it is only a guess from the words that a user chose.
    let causes = trace.by_shape(|kind, name| match kind {
        _ if !HOST_WORK.contains(kind) => None,
        _ if vocabulary::is_input(name) => Some((StallCause::Input, false)),
        _ if vocabulary::is_compilation(kind, name) => Some((StallCause::Compile, false)),
        Kind::Annotation | Kind::Host if vocabulary::sounds_like_input(name) => Some((StallCause::Input, true)),
        _ => None,
    });
    // On another thread than the steps', such a range is a prefetch.
    let marks = trace.step_spans().iter().filter_map(|step| Some(trace.at(step.mark?)));
    let step_lines: HashSet<_> = marks.filter(|mark| mark.device().is_none()).map(Event::line_id).collect();
    let kinds = if causes.iter().any(Option::is_some) { HOST_WORK } else { KindSet::default() };
    trace.timed(kinds).filter_map(move |event| {
        let (cause, is_guess) = causes[event.shape()]?;
        let counts = !is_guess || step_lines.is_empty() || step_lines.contains(&event.line_id());
        counts.then(|| Stall { cause, row: event.row, start: event.start(), end: event.end(), since: event.start() })
    })
}

/// The copies that end before their call returns, or before the sync that follows it at once does.
fn blocking_copies(trace: &Trace) -> impl Iterator<Item = Stall> {
    trace.timed(KindSet::of(&[Kind::Memcpy])).filter_map(|copy| {
        let call = copy.launch()?;
        let next = (call.row + 1 < call.line().rows.end).then(|| trace.at(call.row + 1));
        let sync = next.filter(|next| {
            let is_next = next.is_timed() && next.start() - call.end() < SYNC_FOLLOWS_NS;
            is_next && vocabulary::is_sync(next.kind(), next.name())
        });
        let end = sync.map_or(call.end(), |sync| sync.end().max(call.end()));
        let since = copy.start() - lead_of(copy);
        let cause = StallCause::BlockingCopy;
        (copy.end() <= end).then(|| Stall { cause, row: copy.row, start: call.start(), end, since })
    })
}

/// For how long before a copy starts the driver can be preparing it. Staging pageable memory takes about as long as the copy.
pub(crate) fn lead_of(copy: Event<'_>) -> i64 {
    copy.dur().max(SYNC_FOLLOWS_NS)
}
