//! When each device computes, communicates, copies or sits idle.

use std::collections::BTreeMap;

use planedb_schema::Kind;

use super::vocabulary::Class;
use super::{DEVICE_WORK, Event, Trace, Union};

pub(crate) struct Device {
    pub number: i64,
    /// From its first work to its last.
    pub span: (i64, i64),
    pub busy: Union,
    pub compute: Union,
    pub compute_or_comm: Union,
    /// `busy`, without the ops that only hold other ops.
    any_class: Union,
    comm: Union,
    memory: Union,
}

/// A window of a device's time. The first four fields add up to it.
#[derive(Clone, Copy)]
pub(crate) struct Breakdown {
    pub compute: i64,
    pub exposed_comm: i64,
    pub exposed_memory: i64,
    pub idle: i64,
    pub comm: i64,
    pub memory: i64,
}

impl Device {
    pub(super) fn all(trace: &Trace) -> Vec<Self> {
        let mut devices: BTreeMap<i64, [Vec<(i64, i64)>; 4]> = BTreeMap::new();
        for line in trace.lines_with(DEVICE_WORK) {
            let Some(number) = trace.device_of(line) else { continue };
            let spans = devices.entry(number).or_default();
            spans[Class::Compute as usize].reserve(line.rows.len());
            for work in trace.on(line, DEVICE_WORK) {
                // A loop must not hide the collectives in its body.
                let holds_others = work.kind() == Kind::DeviceOp && work.last_id() > work.id();
                spans[work.class().filter(|_| !holds_others).map_or(3, |class| class as usize)].push(work.span());
            }
        }
        devices.into_iter().filter_map(|(number, spans)| Self::new(number, spans)).collect()
    }

    fn new(number: i64, mut spans: [Vec<(i64, i64)>; 4]) -> Option<Self> {
        let span = spans.iter().flatten().copied().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let [compute, comm, memory] =
            [Class::Compute, Class::Comm, Class::Memory].map(|class| std::mem::take(&mut spans[class as usize]));
        let compute = Union::of(compute);
        let compute_or_comm = compute.with(comm.iter().copied());
        let any_class = compute_or_comm.with(memory.iter().copied());
        let busy = any_class.with(spans.into_iter().flatten());
        let comm = Union::of(comm);
        let memory = Union::of(memory);
        Some(Self { number, span, busy, compute, compute_or_comm, any_class, comm, memory })
    }

    /// The device's work, line by line, including the ops that only hold other ops.
    pub(crate) fn work<'a>(&self, trace: &'a Trace) -> impl Iterator<Item = Event<'a>> {
        let lines = trace.lines_of_device(self.number).filter(|line| line.kinds.intersects(DEVICE_WORK));
        lines.flat_map(|line| trace.on(line, DEVICE_WORK))
    }

    pub(crate) fn within(&self, start: i64, end: i64) -> Breakdown {
        let [compute, compute_or_comm, any_class, busy, comm, memory] =
            [&self.compute, &self.compute_or_comm, &self.any_class, &self.busy, &self.comm, &self.memory]
                .map(|union| union.within(start, end));
        Breakdown {
            compute: compute + busy - any_class,
            exposed_comm: compute_or_comm - compute,
            exposed_memory: any_class - compute_or_comm,
            idle: end - start - busy,
            comm,
            memory,
        }
    }
}
