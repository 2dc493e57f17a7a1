//! When each step begins and ends.

use std::cmp::Reverse;

use foldhash::HashMap;
use planedb_schema::{Kind, KindSet};

use super::{DEVICE_WORK, Event, HOST_WORK, Trace};

pub(crate) struct StepSpan<'a> {
    pub number: i64,
    /// The host event that is the step, or the first of them.
    pub mark: Option<Event<'a>>,
    /// Of the marks, or without any, of the work.
    pub host: (i64, i64),
    /// The mark or the device work that ends last.
    pub last: Event<'a>,
    /// When the host began it, or when the device finished the step before if that is later.
    pub start: i64,
    pub end: i64,
}

/// The steps, in order of time.
pub(crate) fn step_spans(trace: &Trace) -> Vec<StepSpan<'_>> {
    // All that takes a step from its mark starts later, or lies inside it.
    let unlikeliness = trace.by_shape(|kind, name| (!name.contains("Step#"), kind != Kind::Annotation));
    let rank = |event: Event<'_>| (unlikeliness[event.shape()], event.start(), Reverse(event.end()), event.id());
    let mut marks: HashMap<i64, Event<'_>> = HashMap::default();
    for (step, event) in trace.timed(HOST_WORK).filter_map(|event| Some((event.step()?, event))) {
        let mark = marks.entry(step).or_insert(event);
        if rank(event) < rank(*mark) {
            *mark = event;
        }
    }

    let mut steps: HashMap<i64, StepSpan<'_>> = HashMap::default();
    let work = trace.timed(KindSet(HOST_WORK.0 | DEVICE_WORK.0));
    for (number, event) in work.filter_map(|event| Some((event.step()?, event))) {
        let mark = marks.get(&number).copied();
        let is_mark = mark.is_none_or(|mark| mark.name() == event.name());
        if !is_mark && event.class().is_none() {
            continue;
        }
        let (first, (start, end)) = (mark.unwrap_or(event), event.span());
        let new = || StepSpan { number, mark, host: first.span(), last: first, start: 0, end: 0 };
        let step = steps.entry(number).or_insert_with(new);
        if is_mark {
            step.host = (step.host.0.min(start), step.host.1.max(end));
        }
        if end > step.last.end() {
            step.last = event;
        }
    }

    let mut steps: Vec<_> = steps.into_values().collect();
    steps.sort_by_key(|step| (step.host, step.number));
    let mut previous: Option<(i64, i64)> = None;
    for step in &mut steps {
        (step.start, step.end) = (step.host.0, step.last.end());
        // Steps that the host ran side by side do not queue behind each other.
        if let Some((_, end)) = previous.filter(|&(host_end, end)| host_end <= step.start && end < step.end) {
            step.start = step.start.max(end);
        }
        previous = Some((step.host.1, step.end));
    }
    steps
}
