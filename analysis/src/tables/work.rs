//! A trace's work by name and step, which `diff` and `regressions` compare, and its totals in `work_stats`.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexMap;
use planedb_schema::tables::TRACE_COLUMNS;
use planedb_schema::{Context, Kind, KindSet, Phase};
use rayon::prelude::*;

use super::attribution::class_of;
use super::steps;
use crate::model::{DEVICE_WORK, Event, HOST_WORK, StallCause, Trace, partition_near};
use crate::row::row;
use crate::{Job, Result, Rows, summary};

/// What a trace's work is totalled by.
pub(crate) const LEVELS: [&str; 5] = ["kernel", "op", "module", "scope", "caller"];
/// The level of the one row that has all the time for which the trace waited on compilation.
pub(crate) const COMPILE: &str = "compile";
/// The level of all host work, in a trace that has no device work.
const HOST: &str = "host";

row! {
    /// The time of one name in one step. It is device work, or in a trace that has none, the self time of host ops.
    pub(crate) struct Work<'a> in "work" {
        /// One of [`LEVELS`], `host` or `compile`.
        level: &'a str,
        /// Null for work that has none.
        name: Option<&'a str>,
        /// The step's position in `steps`. Null for work outside all steps.
        position: Option<u32>,
        /// Whether it is device work.
        on_device: bool,
        /// The self time of the events.
        ns: i64,
        /// How many events those are.
        events: i64,
        /// For an HLO op, what it does, in words that do not change when XLA numbers its ops anew.
        what: Option<&'a str>,
        /// For an HLO op, its scope.
        origin: Option<&'a str>,
        /// The FLOPs of the calls whose longest kernel is among the events. Null, like the next two, if none has a count.
        flops: Option<f64>,
        /// The least bytes that those calls must move.
        bytes: Option<f64>,
        /// The time of those of the events that are part of a call with a count.
        counted_ns: Option<i64>,
    }
}

row! {
    /// The totals of device work that `planedb report` prints. A trace with no device work gives its host work.
    pub(crate) struct WorkStats<'a> in "work_stats" after TRACE_COLUMNS {
        /// How the work is grouped: `kernel` (by its own name), `op`, `module`, `class` (of module), `scope`, `caller`,
        /// or `host` (by op, else by name). Each level adds up to the whole.
        level: &'a str,
        /// The name at that level, or null for work that has none. A TPU op has its short name, as in `events.op`.
        name: Option<&'a str>,
        /// The number of events.
        count: i64,
        /// The total self time of those events.
        total_ns: i64,
    }
}

/// FLOPs, bytes, and the time of the work that has them.
pub(crate) type Amounts = (f64, f64, i64);

/// The level, the name, and for an HLO op what it does and its scope. The rows are sorted by these.
type Label<'a> = (&'static str, Option<&'a str>, Option<&'a str>, Option<&'a str>);

/// Some events of one step.
#[derive(Clone, Copy)]
struct Total {
    position: Option<u32>,
    /// The row of the first. Sums of floats depend on their order, so totals are added up in the order of these.
    row: u32,
    ns: i64,
    events: i64,
    amounts: Option<Amounts>,
}

impl Total {
    fn outside_steps(ns: i64, events: i64) -> Self {
        Self { position: None, row: 0, ns, events, amounts: None }
    }

    /// Adds another total if it is of the same step, and tells whether it is.
    #[inline]
    fn absorb(&mut self, other: &Self) -> bool {
        if self.position == other.position {
            self.ns = self.ns.saturating_add(other.ns);
            self.events += other.events;
            let sum = |a: Amounts, b: Amounts| (a.0 + b.0, a.1 + b.1, a.2.saturating_add(b.2));
            self.amounts = self.amounts.into_iter().chain(other.amounts).reduce(sum);
        }
        self.position == other.position
    }
}

/// One total for each step, in order.
fn add_up<'a>(totals: impl IntoIterator<Item = &'a Total>) -> Vec<Total> {
    let mut totals = Vec::from_iter(totals);
    totals.par_sort_by_key(|total| (total.position, total.row));
    let mut sums: Vec<Total> = Vec::new();
    for total in totals {
        if !sums.last_mut().is_some_and(|last| last.absorb(total)) {
            sums.push(*total);
        }
    }
    sums
}

/// For each shape and context, one of its events and its total in each step.
type Groups<'a> = IndexMap<(usize, usize), (Event<'a>, Vec<Total>), foldhash::fast::RandomState>;

fn groups<'a>(trace: &'a Trace, kinds: KindSet, position: impl Fn(Event<'_>) -> Option<u32>) -> Groups<'a> {
    let is_focused = trace.input.focus().is_some();
    let mut groups = Groups::default();
    trace.all(kinds).for_each(|event| {
        let total = Total { position: position(event), row: event.row, ns: event.self_ns(), events: 1, amounts: None };
        if total.position.is_some() || !is_focused {
            let (_, totals) = groups.entry((event.shape(), event.context_id())).or_insert((event, Vec::new()));
            if !totals.last_mut().is_some_and(|last| last.absorb(&total)) {
                totals.push(total);
            }
        }
    });
    let unordered = groups.values_mut().filter(|(_, totals)| !totals.is_sorted_by_key(|total| total.position));
    Vec::from_iter(unordered).into_par_iter().for_each(|(_, totals)| *totals = add_up(&*totals));
    groups
}

/// A call's count goes with its longest kernel, so that it is in each level's sum once.
fn add_amounts(groups: &mut Groups<'_>, trace: &Trace, position: impl Fn(Event<'_>) -> Option<u32>) -> Result<()> {
    let calls = trace.calls()?;
    // Where each group was last searched. Calls are mostly in order of time, so the next step is near.
    let places = vec![Cell::new(0); groups.len()];
    for call in calls.all.iter().filter(|call| call.count.is_known()) {
        for work in calls.work_of(call, trace) {
            let Some((group, _, (_, totals))) = groups.get_full_mut(&(work.shape(), work.context_id())) else {
                continue;
            };
            let position = position(work);
            let index = partition_near(totals, &places[group], |total| total.position < position);
            let Some(total) = totals.get_mut(index).filter(|total| total.position == position) else { continue };
            let (flops, bytes, ns) = total.amounts.get_or_insert_default();
            *ns = ns.saturating_add(work.self_ns());
            if work.row == call.main {
                *flops += call.count.flops.unwrap_or(0) as f64;
                *bytes += call.count.bytes.unwrap_or(0) as f64;
            }
        }
    }
    Ok(())
}

/// The rows that belong to no step: all host work if there is no device work, and the waits for compilation.
fn outside_steps<'a>(
    trace: &'a Trace,
    on_device: bool,
    position: impl Fn(Event<'_>) -> Option<u32>,
) -> Vec<(Label<'a>, Total)> {
    let mut found = Vec::new();
    if !on_device {
        let in_focus = |event: Event<'_>| trace.input.focus().and_then(|_| position(event));
        for (event, totals) in groups(trace, HOST_WORK, in_focus).into_values() {
            let label = (HOST, event.op().or(Some(event.name())), None, None);
            found.extend(totals.iter().map(|total| (label, Total::outside_steps(total.ns, total.events))));
        }
    }
    let stalls = trace.stalls();
    let windows = steps::windows(trace);
    let compilations =
        stalls.all.iter().filter(|it| it.cause == StallCause::Compile && windows.within(it.start, it.end) > 0);
    found.extend(compilations.map(|it| ((COMPILE, None, None, None), Total::outside_steps(stalls.idle_during(it), 1))));
    found
}

pub(crate) fn of(trace: &Trace) -> Result<Rows> {
    let on_device = trace.lines_with(DEVICE_WORK).next().is_some();
    let positions: HashMap<_, u32> = steps::of(trace).iter().map(|step| step.step).zip(0..).collect();
    let position = |event: Event<'_>| positions.get(&event.step()?).copied();
    let mut groups = groups(trace, if on_device { DEVICE_WORK } else { KindSet::of(&[Kind::Op]) }, position);
    add_amounts(&mut groups, trace, position)?;
    let others = outside_steps(trace, on_device, position);

    let identities: Vec<_> = trace.contexts.iter().map(|context| hlo_identity(trace, context)).collect();
    let mut parts: HashMap<Label<'_>, Vec<&[Total]>> = HashMap::default();
    for (event, totals) in groups.values() {
        for label in labels_of(*event, on_device, identities[event.context_id()].as_deref()) {
            parts.entry(label).or_default().push(totals);
        }
    }
    others.iter().for_each(|(label, total)| parts.entry(*label).or_default().push(std::slice::from_ref(total)));
    let labelled = Vec::from_iter(parts).into_par_iter().map(|(label, parts)| match parts[..] {
        [only] => (label, Cow::Borrowed(only)),
        _ => (label, Cow::Owned(add_up(parts.into_iter().flatten()))),
    });
    let mut labelled: Vec<_> = labelled.collect();
    labelled.sort_unstable_by_key(|&(label, _)| label);

    let rows = labelled.iter().flat_map(|&((level, name, what, origin), ref totals)| {
        totals.iter().map(move |&Total { position, ns, events, amounts, .. }| Work {
            level,
            name,
            position,
            on_device,
            ns,
            events,
            what,
            origin,
            flops: amounts.map(|it| it.0),
            bytes: amounts.map(|it| it.1),
            counted_ns: amounts.map(|it| it.2),
        })
    });
    Ok(Rows::with_columns::<Work<'_>>(labelled.iter().map(|(_, totals)| totals.len()).sum(), rows, |_| true))
}

/// An event's label at each of the [`LEVELS`]. `identity` is that of its context.
fn labels_of<'a>(event: Event<'a>, on_device: bool, identity: Option<&'a str>) -> [Label<'a>; 5] {
    let kernel = if on_device { Some(event.short_name()) } else { event.op() };
    let names = [kernel, event.op(), event.module(), event.scope(), event.caller()];
    std::array::from_fn(|index| {
        let level = LEVELS[index];
        // XLA names the kernel of `fusion.3` `fusion_3`, while a library's kernels keep their own names.
        let is_named_by_xla = ["kernel", "op"].contains(&level) && names[index].map(stem) == event.op().map(stem);
        let what = identity.filter(|_| is_named_by_xla);
        (level, names[index], what, what.and(event.scope()))
    })
}

/// An HLO op's name without the numbers that XLA gave it: `fusion` for `fusion.3`, `fusion_3` and `fusion.3.clone`.
pub(crate) fn stem(name: &str) -> &str {
    let name = name.split('.').next().unwrap_or(name);
    name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(stem, _)| stem)
}

/// What an HLO op does: its kind, the framework's primitive, its phase and its operands. `None` for another op.
fn hlo_identity(trace: &Trace, context: &Context) -> Option<String> {
    let [op, scope, shapes] = [context.op, context.scope, context.shapes].map(|id| id.map(|id| &trace.texts[id]));
    // PyTorch's ops also have modules, but their names have capitals or `::`.
    let is_hlo =
        |op: &&str| op.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"._-".contains(&it));
    let op = op.filter(is_hlo).filter(|_| context.module.is_some() && trace.summary().format != "kineto")?;
    let primitive = scope.and_then(|scope| scope.rsplit('/').next());
    let known = [Some(stem(op)), primitive, context.phase.map(Phase::as_str), shapes];
    Some(known.map(Option::unwrap_or_default).join(" "))
}

pub(crate) fn stats(job: &mut Job<'_>) -> Result<()> {
    let work = summary::WORK.of(&job.traces[0])?;
    let mut rows: Vec<WorkStats<'_>> = Vec::new();
    let is_shown = |work: &Work<'_>| work.on_device && work.level != COMPILE || work.level == HOST;
    for Work { level, name, ns, events, .. } in work.read().filter(is_shown) {
        match rows.last_mut().filter(|last| (last.level, last.name) == (level, name)) {
            Some(last) => (last.count, last.total_ns) = (last.count + events, last.total_ns.saturating_add(ns)),
            None => rows.push(WorkStats { level, name, count: events, total_ns: ns }),
        }
    }
    let mut classes: BTreeMap<_, (i64, i64)> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.level == "module") {
        let total = classes.entry(row.name.map(|name| class_of(name, job.traces[0].summary()))).or_default();
        *total = (total.0 + row.count, total.1.saturating_add(row.total_ns));
    }
    rows.extend(classes.into_iter().map(|(name, (count, total_ns))| WorkStats {
        level: "class",
        name,
        count,
        total_ns,
    }));
    job.emit(0, rows)
}
