//! What device work had to wait for.

use std::cell::{Cell, OnceCell};

use foldhash::HashMap;
use planedb_schema::LinkKind;

use super::{DEVICE_WORK, Event, HOST_WORK, Trace, partition_near};

/// A gap between queued kernels that is shorter than this is the cost of starting one.
pub(crate) const LAUNCH_OVERHEAD_NS: i64 = 30_000;
/// A TPU op is this many parents and links away from the host call that enqueued its module.
const MAX_HOPS_TO_HOST: usize = 4;

pub(crate) struct Streams<'a> {
    trace: &'a Trace,
    /// The rows of each device's work in order of their ends, and where the last search among them ended.
    ends: HashMap<i64, (OnceCell<Vec<u32>>, Cell<usize>)>,
}

impl<'a> Streams<'a> {
    pub(crate) fn new(trace: &'a Trace) -> Self {
        let devices = trace.input.planes().iter().filter_map(|plane| plane.device);
        Self { trace, ends: devices.map(|device| (device, Default::default())).collect() }
    }

    /// The host event that gave the device this work.
    pub(crate) fn origin(&self, work: Event<'a>) -> Option<Event<'a>> {
        let up = |event: &Event<'a>| event.parent().or_else(|| event.causes(LinkKind::Context).next());
        let mut chain = std::iter::successors(up(&work), up).take(MAX_HOPS_TO_HOST);
        chain.find(|event| HOST_WORK.contains(event.kind()) && event.is_timed())
    }

    /// The work on another stream that held this up beyond `ready`.
    ///
    /// Most traces record no waits. A delay of 30 µs or more that ends just as other work ends then counts as a wait.
    pub(crate) fn awaited(&self, work: Event<'a>, ready: i64) -> Option<Event<'a>> {
        let linked = work.causes(LinkKind::Wait).filter(|cause| cause.end() > ready).max_by_key(|cause| cause.end());
        linked.or_else(|| {
            let device = work.device().filter(|_| work.start() - ready >= LAUNCH_OVERHEAD_NS)?;
            let (rows, place) = &self.ends[&device];
            let rows =
                rows.get_or_init(|| self.trace.sorted(self.trace.lines_of_device(device), DEVICE_WORK, |it| it.end()));
            let ended = partition_near(rows, place, |&row| self.trace.at(row).end() <= work.start());
            let last = self.trace.at(*rows[..ended].last()?);
            let is_just_before = work.start() - last.end() < LAUNCH_OVERHEAD_NS && last.end() > ready;
            (is_just_before && !work.line().rows.contains(&last.row)).then_some(last)
        })
    }
}
