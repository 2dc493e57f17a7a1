//! Finds the host work that is known to keep devices waiting.

use std::cmp::Reverse;

use foldhash::HashSet;
use planedb_schema::{Kind, KindSet};

use super::vocabulary::{self, Class};
use super::{DEVICE_WORK, Event, HOST_WORK, StepSpan, Trace, Union};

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

pub(crate) struct Stall<'a> {
    pub cause: StallCause,
    pub event: Event<'a>,
    pub start: i64,
    pub end: i64,
}

pub(crate) struct Stalls<'a> {
    /// Disjoint and in order. Where two overlap, the time is the earlier one's.
    pub all: Vec<Stall<'a>>,
    /// When any device computes or communicates.
    pub working: Union,
}

impl<'a> Stalls<'a> {
    pub(crate) fn find(trace: &'a Trace, steps: &[StepSpan<'_>]) -> Self {
        let mut all: Vec<_> = named(trace, steps).chain(blocking_copies(trace)).collect();
        all.sort_by_key(|stall| (stall.start, Reverse(stall.end), stall.event.id()));
        let mut covered = i64::MIN;
        all.retain_mut(|stall| {
            stall.start = stall.start.max(covered);
            covered = covered.max(stall.end);
            stall.start < stall.end
        });
        let work = trace.timed(DEVICE_WORK).filter(|work| work.class() != Some(Class::Memory));
        Self { all, working: Union::of(work.map(Event::span)) }
    }
}

fn named<'a>(trace: &'a Trace, steps: &[StepSpan<'_>]) -> impl Iterator<Item = Stall<'a>> {
    // The cause, and whether it is only a guess from the words that a user chose.
    let causes = trace.by_shape(|kind, name| match kind {
        _ if !HOST_WORK.contains(kind) => None,
        _ if vocabulary::is_input(name) => Some((StallCause::Input, false)),
        _ if vocabulary::is_compilation(kind, name) => Some((StallCause::Compile, false)),
        Kind::Annotation | Kind::Host if vocabulary::sounds_like_input(name) => Some((StallCause::Input, true)),
        _ => None,
    });
    // On another thread than the steps', such a range is a prefetch.
    let step_lines: HashSet<_> = steps.iter().filter_map(|step| step.mark).map(Event::line_id).collect();
    trace.timed(HOST_WORK).filter_map(move |event| {
        let (cause, is_guess) = causes[event.shape()]?;
        let counts = !is_guess || step_lines.is_empty() || step_lines.contains(&event.line_id());
        counts.then(|| Stall { cause, event, start: event.start(), end: event.end() })
    })
}

/// The copies that end before their call returns, or before the sync that follows it at once does.
fn blocking_copies(trace: &Trace) -> impl Iterator<Item = Stall<'_>> {
    trace.timed(KindSet::of(&[Kind::Memcpy])).filter_map(|copy| {
        let call = copy.launch()?;
        let next = (call.row + 1 < call.line().rows.end).then(|| trace.at(call.row + 1));
        let sync = next.filter(|next| {
            let is_next = next.is_timed() && next.start() - call.end() < SYNC_FOLLOWS_NS;
            is_next && vocabulary::is_sync(next.kind(), next.name())
        });
        let end = sync.map_or(call.end(), |sync| sync.end().max(call.end()));
        (copy.end() <= end).then(|| Stall { cause: StallCause::BlockingCopy, event: copy, start: call.start(), end })
    })
}
