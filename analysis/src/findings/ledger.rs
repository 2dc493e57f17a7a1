//! Keeps the account of which of a trace's time the findings have claimed, so that none is counted twice.

use std::borrow::Borrow;
use std::cell::OnceCell;
use std::cmp::Reverse;

use foldhash::HashMap;

use super::advice::Framework;
use super::{Priority, startup};
use crate::format_ns;
use crate::model::{Device, Event, Gap, Idleness, Trace, Union};
use crate::tables::steps::{self, Step};

/// An interval of time, and the event that is blamed for it.
#[derive(Clone, Copy, Default)]
pub(super) struct Claim<'a> {
    pub span: (i64, i64),
    pub culprit: Option<Event<'a>>,
    /// The step or the work that had to wait.
    pub delayed: Option<Event<'a>>,
    pub cause: Option<&'static str>,
}

impl<'a> Claim<'a> {
    pub(super) fn of(event: Event<'a>) -> Self {
        Self { span: event.span(), culprit: Some(event), ..Self::default() }
    }

    pub(super) fn ns(&self) -> i64 {
        self.span.1 - self.span.0
    }
}

/// What a rule has found.
pub(super) struct Cost<'a> {
    pub code: &'static str,
    pub priority: Priority,
    pub message: String,
    pub claims: Vec<Claim<'a>>,
    /// Intervals that this finding does not claim, but that later rules must not claim either.
    pub reserved: Vec<(i64, i64)>,
}

impl<'a> Cost<'a> {
    pub(super) fn new(code: &'static str, priority: Priority, message: String, claims: Vec<Claim<'a>>) -> Self {
        Self { code, priority, message, claims, reserved: Vec::new() }
    }
}

pub(super) fn total(claims: &[Claim<'_>]) -> i64 {
    claims.iter().map(Claim::ns).sum()
}

/// The claims' time by some key, the largest first. Each group has its longest claim as an example.
pub(super) fn ranked<'a, K: Copy + Eq + std::hash::Hash>(
    claims: impl IntoIterator<Item = impl Borrow<Claim<'a>>>,
    key: impl Fn(&Claim<'a>) -> Option<K>,
) -> Vec<(K, i64, Claim<'a>)> {
    let mut groups: HashMap<K, (i64, Claim<'a>)> = HashMap::default();
    for claim in claims {
        let claim = claim.borrow();
        let Some(key) = key(claim) else { continue };
        let (ns, longest) = groups.entry(key).or_insert((0, *claim));
        *ns += claim.ns();
        if claim.ns() > longest.ns() {
            *longest = *claim;
        }
    }
    let mut groups: Vec<_> = groups.into_iter().map(|(key, (ns, longest))| (key, ns, longest)).collect();
    groups.sort_by_key(|(_, ns, longest)| (Reverse(*ns), longest.span));
    groups
}

/// The event whose name has the most of the claims' time, and that time. An event counts only for as long as it lasted.
pub(super) fn chief_culprit<'a: 'b, 'b>(claims: impl IntoIterator<Item = &'b Claim<'a>>) -> Option<(Event<'a>, i64)> {
    let overlap = |claim: &Claim<'a>| {
        let start = claim.span.0.max(claim.culprit?.start());
        Some(Claim { span: (start, claim.span.1.min(claim.culprit?.end()).max(start)), ..*claim })
    };
    let overlaps = claims.into_iter().filter_map(overlap);
    let &(_, ns, longest) = ranked(overlaps, |claim| Some(claim.culprit?.name_id())).first()?;
    Some((longest.culprit?, ns))
}

/// As in `921 ms of that`, or `All of that` where the two read alike.
pub(super) fn part_of(ns: i64, claims: &[Claim<'_>]) -> String {
    let [part, whole] = [ns, total(claims)].map(|ns| format_ns(ns as f64));
    if part == whole { "All of that".to_owned() } else { format!("{part} of that") }
}

/// The number of distinct events that the claims blame.
pub(super) fn count_culprits(claims: &[Claim<'_>]) -> usize {
    claims.iter().filter_map(|claim| Some(claim.culprit?.row)).collect::<foldhash::HashSet<_>>().len()
}

/// A length of time that a cost is a share of.
pub(super) struct Whole {
    ns: i64,
    /// A phrase that names it, with `{}` in place of its length.
    words: &'static str,
}

impl Whole {
    pub(super) fn new(ns: i64, words: &'static str) -> Self {
        Self { ns, words }
    }

    pub(super) fn has_at_least(&self, pct: i64, ns: i64) -> bool {
        ns > 0 && i128::from(ns) * 100 >= i128::from(self.ns) * i128::from(pct)
    }

    /// As in `503 ms (76% of its span of 661 ms)`.
    pub(super) fn share(&self, ns: i64) -> String {
        let pct = 100.0 * ns as f64 / self.ns.max(1) as f64;
        let decimals = usize::from(pct < 1.0 || (99.0..99.95).contains(&pct));
        let whole = self.words.replace("{}", &format_ns(self.ns as f64));
        format!("{} ({pct:.decimals$}% of {whole})", format_ns(ns as f64))
    }
}

pub(super) struct Ledger<'a> {
    pub trace: &'a Trace,
    pub framework: Framework,
    /// The device that computes most.
    pub device: Option<&'a Device>,
    pub is_startup: bool,
    startup_end: i64,
    /// The time that is being judged: the start-up or the steady state.
    period: Union,
    claimed: Union,
    idleness: OnceCell<Idleness<'a>>,
    gaps: OnceCell<Vec<Gap<'a>>>,
    /// The row of each step's last event, by step number.
    last_events: OnceCell<HashMap<i64, u32>>,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            framework: Framework::of(trace),
            device: trace.main_device(),
            is_startup: false,
            startup_end: startup::end_of(trace),
            period: Union::default(),
            claimed: Union::default(),
            idleness: OnceCell::new(),
            gaps: OnceCell::new(),
            last_events: OnceCell::new(),
        }
    }

    /// Selects the start-up or the steady state as the period to judge. Returns whether the trace has such a period.
    pub(super) fn open(&mut self, is_startup: bool) -> bool {
        let bounds = if is_startup { (0, self.startup_end) } else { (self.startup_end, i64::MAX) };
        self.period = Union::of(steps::windows(self.trace).parts_of(bounds));
        self.is_startup = is_startup;
        self.period.length() > 0
    }

    pub(super) fn book(&mut self, cost: &Cost<'_>) {
        self.claimed =
            self.claimed.with(cost.claims.iter().map(|claim| claim.span).chain(cost.reserved.iter().copied()));
    }

    pub(super) fn idleness(&self) -> &Idleness<'a> {
        self.idleness.get_or_init(|| Idleness::new(self.trace))
    }

    /// The gaps of the device.
    pub(super) fn gaps(&self) -> &[Gap<'a>] {
        self.gaps.get_or_init(|| {
            let Some(device) = self.device else { return Vec::new() };
            let mut gaps = Vec::with_capacity(device.busy.spans().len() + 1);
            gaps.extend(self.idleness().gaps(device));
            gaps
        })
    }

    /// When the device is busy, or with no device, when XLA's ops run on the host.
    pub(super) fn busy(&self) -> &'a Union {
        self.device.map_or(&self.trace.stalls().working, |device| &device.busy)
    }

    /// The steps that end in this period.
    pub(super) fn steps(&self) -> impl Iterator<Item = &'a Step<'a>> + Clone {
        let trace = self.trace;
        let startup_end = self.startup_end;
        let is_startup = self.is_startup;
        steps::of(trace).iter().filter(move |step| (step.window(trace).1 <= startup_end) == is_startup)
    }

    /// The event that stands for a step. Where none marks it, that is its last launch or else its last event.
    pub(super) fn event_of(&self, step: &Step<'_>) -> Option<Event<'a>> {
        let last_events = || self.trace.step_spans().iter().map(|span| (span.number, span.last)).collect();
        let last = || Some(self.trace.at(*self.last_events.get_or_init(last_events).get(&step.step)?));
        step.id.and_then(|id| self.trace.by_id(id)).or_else(|| last().map(|last| last.launch().unwrap_or(last)))
    }

    /// The parts of some spans that lie in this period and outside `unless`, and that nothing has claimed.
    /// Where two spans overlap, the time is the earlier one's.
    pub(super) fn free(&self, spans: impl IntoIterator<Item = Claim<'a>>, unless: &Union) -> Vec<Claim<'a>> {
        let mut spans: Vec<_> = spans.into_iter().collect();
        spans.sort_by_key(|claim| claim.span);
        self.free_in_order(spans, unless)
    }

    /// As [`Self::free`], for spans that are sorted.
    pub(super) fn free_in_order(&self, spans: impl IntoIterator<Item = Claim<'a>>, unless: &Union) -> Vec<Claim<'a>> {
        let spans = spans.into_iter();
        let mut covered = i64::MIN;
        let mut claims = Vec::with_capacity(spans.size_hint().0);
        for claim in spans {
            let own = (claim.span.0.max(covered), claim.span.1);
            covered = covered.max(claim.span.1);
            let parts = self.period.parts_of(own).flat_map(|part| unless.holes_in(part));
            claims.extend(parts.flat_map(|part| self.claimed.holes_in(part)).map(|span| Claim { span, ..claim }));
        }
        claims
    }

    /// How much of a union lies in this period. It bounds what a rule can claim, and is cheap to know.
    pub(super) fn time_of(&self, union: &Union) -> i64 {
        self.period.spans().map(|(start, end)| union.within(start, end)).sum()
    }

    /// The wall time against which host costs are measured. It leaves out a profiler's own slow start and end.
    pub(super) fn wall_time(&self) -> Whole {
        let all = steps::windows(self.trace);
        let steps = Union::of(self.steps().map(|step| step.window(self.trace)));
        match self.device {
            _ if self.is_startup => Whole::new(all.length(), "the trace's {}"),
            _ if steps.length() > 0 && !self.has_work_after(&steps) => {
                Whole::new(self.time_of(&steps), "the steps' {}")
            }
            _ if self.period.length() == all.length() => Whole::new(all.length(), "the trace's {}"),
            _ => Whole::new(self.period.length(), "the {} after start-up"),
        }
    }

    /// Whether the job goes on after its steps for a tenth of their time.
    fn has_work_after(&self, steps: &Union) -> bool {
        let last_stall = self.trace.stalls().all.last().map(|stall| stall.end);
        let end = self.device.map(|device| device.span.1).or(last_stall).unwrap_or(0);
        steps.spans().last().is_some_and(|(_, last)| self.period.within(last, end.max(last)) > steps.length() / 10)
    }

    /// The span against which a device's costs are measured.
    pub(super) fn span_of(&self, device: &Device) -> Whole {
        let whole = steps::windows(self.trace).within(device.span.0, device.span.1);
        match self.period.within(device.span.0, device.span.1) {
            own if self.is_startup || own == whole => Whole::new(whole, "its span of {}"),
            own => Whole::new(own, "its {} after start-up"),
        }
    }

    /// Names the device, as the subject of a finding's sentence.
    pub(super) fn device_name(&self, device: &Device) -> String {
        match self.trace.devices().len() {
            1 => "The device".to_owned(),
            count => format!("Of {count} devices, device {} computes most. It", device.number),
        }
    }
}
