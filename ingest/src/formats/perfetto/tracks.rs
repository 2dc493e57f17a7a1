//! Holds each track's records until the whole file is read, and then makes them events on lines.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;

use foldhash::HashMap;
use indexmap::IndexSet;
use planedb_schema::{Field, LinkKind, TextId, Value};

use super::clocks::{Clocks, Time};
use super::messages::TrackDescriptor;
use crate::formats::assemble::{Assembler, Id, LineKey, PlaneKey, Role, Sketch};
use crate::formats::flows::{FlowEnd, Flows, Stage};

/// Real tracks nest only a few levels deep, so a longer chain of parents is taken for a cycle.
const MAX_DEPTH: usize = 64;

/// Where an event says that it ran, in place of its track.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Track,
    /// A thread of the track's process.
    Thread(i64),
    /// A device's stream. A missing number is taken from the name of the track's process or thread.
    Stream {
        device: Option<i64>,
        stream: Option<i64>,
    },
    /// A line that is known already.
    Line(u32),
}

/// How a writer orders a beginning and its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pairing {
    /// Perfetto's own rule: by time, an end closes the latest beginning.
    ByTime,
    /// rocprofv3 writes each end right after its beginning, and its spans can overlap.
    WithNext,
    /// PyTorch writes some beginnings, and then their ends in the same order.
    MaybeInOrder,
}

#[derive(Clone, Copy)]
pub(super) enum What {
    Begin(u32, Pairing),
    /// An end, with a shape if it adds stats to its event.
    End(Option<u32>),
    Whole(u32, i64),
    Sample(Value),
    Flow(i64, Stage),
}

struct Record {
    time: Option<Time>,
    what: What,
    /// A position in [`Tracks::places`].
    place: u32,
    first_number: usize,
    number_count: u32,
}

#[derive(Default)]
struct Track {
    parent: Option<u64>,
    name: Option<TextId>,
    pid: Option<i64>,
    tid: Option<i64>,
    unit: Option<TextId>,
    multiplier: Option<i64>,
    is_incremental: bool,
}

#[derive(Default)]
pub(super) struct Tracks {
    described: HashMap<u64, Track>,
    records: HashMap<u64, Vec<Record>>,
    places: IndexSet<Place, foldhash::fast::RandomState>,
    numbers: Vec<i64>,
    count: usize,
}

impl Tracks {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// A descriptor that is repeated can lack what an earlier one had.
    pub(super) fn describe(&mut self, descriptor: &TrackDescriptor, assembler: &mut Assembler) {
        let track = self.described.entry(descriptor.uuid).or_default();
        let name = descriptor.name.as_ref().or(descriptor.static_name.as_ref());
        track.name = name.map(|name| assembler.lossy_text(name)).or(track.name);
        track.parent = descriptor.parent.or(track.parent);
        let lossy = |name: &Vec<u8>| String::from_utf8_lossy(name).into_owned();
        if let Some((process, pid)) = descriptor.process.as_ref().and_then(|it| Some((it, it.pid?))) {
            track.pid = Some(pid);
            let name = process.name.as_ref().or(name).map(lossy);
            assembler.places.plane_names.extend(name.map(|name| (PlaneKey::Process(Id::Number(pid)), name)));
        }
        if let Some((thread, tid)) = descriptor.thread.as_ref().and_then(|it| Some((it, it.tid?))) {
            (track.pid, track.tid) = (thread.pid.or(track.pid), Some(tid));
            if let Some(name) = thread.name.as_ref().or(name) {
                assembler.places.name_thread(track.pid.unwrap_or(0), tid, lossy(name));
            }
        }
        if let Some(counter) = &descriptor.counter {
            let built_in = [None, Some("ns"), None, Some("bytes")].get(counter.unit as usize).copied().flatten();
            let unit = counter.unit_name.as_deref().or(built_in.map(str::as_bytes));
            track.unit = unit.map(|unit| assembler.lossy_text(unit)).or(track.unit);
            track.multiplier = counter.multiplier.or(track.multiplier);
            track.is_incremental |= counter.is_incremental;
        }
    }

    pub(super) fn add(&mut self, track: u64, time: Option<Time>, what: What, place: Place, numbers: &[i64]) {
        let place = self.places.insert_full(place).0 as u32;
        let record = Record { time, what, place, first_number: self.numbers.len(), number_count: numbers.len() as u32 };
        self.numbers.extend_from_slice(numbers);
        self.records.entry(track).or_default().push(record);
        self.count += 1;
    }

    /// `is_pytorch` says that only PyTorch's writer can have made the file.
    pub(super) fn add_all(mut self, assembler: &mut Assembler, clocks: &Clocks, is_pytorch: bool, epoch_ns: i128) {
        let times = || self.records.values().flatten().filter_map(|record| record.time);
        let first_clock = times().next().map(|time| time.clock);
        if times().any(|time| Some(time.clock) != first_clock) {
            let message =
                "Some events are on a clock that no snapshot ties to the trace's, so they may lie at wrong times.";
            let untied = times().filter(|&time| clocks.on_primary(time).is_none()).count();
            assembler.recording.warnings.add("unknown_clock", untied, message);
        }
        let mut flows = Flows::default();
        let unknown = Track::default();
        for (uuid, records) in BTreeMap::from_iter(std::mem::take(&mut self.records)) {
            let track = self.described.get(&uuid).unwrap_or(&unknown);
            let ancestors = std::iter::successors(Some(track), |it| self.described.get(&it.parent?)).take(MAX_DEPTH);
            let times = records.iter().map(|it| it.time.map(|time| clocks.on_primary(time).unwrap_or(time.ns)));
            let mut adder = Adder {
                uuid,
                track,
                pid: ancestors.into_iter().find_map(|it| it.pid).unwrap_or(0),
                records: &records,
                times: times.collect(),
                places: &self.places,
                numbers: &self.numbers,
                lines: HashMap::default(),
                assembler,
            };
            adder.add_spans(is_pytorch, &mut flows);
            adder.add_samples();
        }
        flows.seal(epoch_ns);
        flows.into_arrows(&mut assembler.recording);
    }
}

/// Adds the records of one track.
struct Adder<'a> {
    uuid: u64,
    track: &'a Track,
    pid: i64,
    records: &'a [Record],
    /// The times of the records, on the primary clock.
    times: Vec<Option<i64>>,
    places: &'a IndexSet<Place, foldhash::fast::RandomState>,
    numbers: &'a [i64],
    /// The line of each place.
    lines: HashMap<u32, u32>,
    assembler: &'a mut Assembler,
}

impl Adder<'_> {
    fn line(&mut self, place: u32) -> u32 {
        let Self { uuid, track, pid, assembler, .. } = self;
        *self.lines.entry(place).or_insert_with(|| {
            let process = PlaneKey::Process(Id::Number(*pid));
            let places = &mut assembler.places;
            match (self.places[place as usize], track.tid) {
                (Place::Line(line), _) => line,
                (Place::Thread(tid), _) | (Place::Track, Some(tid)) => places.thread(*pid, tid),
                (Place::Track, None) => {
                    let line = LineKey::Thread(Id::Name(format!("Track {uuid}").into()));
                    let name = track.name.map(|name| assembler.recording.texts[name].to_owned());
                    places.line_names.extend(name.map(|name| ((process.clone(), line.clone()), name)));
                    places.line(process, line)
                }
                (Place::Stream { device, stream }, tid) => {
                    let number_in = |name: Option<&String>| name?.rsplit(' ').next()?.parse().ok();
                    let thread = (process.clone(), LineKey::Thread(Id::Number(tid.unwrap_or(0))));
                    let device = device.or_else(|| number_in(places.plane_names.get(&process))).unwrap_or(*pid);
                    let stream = stream.or_else(|| number_in(places.line_names.get(&thread))).or(tid);
                    places.stream(None, device, stream.or(Some(0)))
                }
            }
        })
    }

    /// For each beginning whose end the file's order gives, the position of that end.
    fn ends_by_order(&self, is_pytorch: bool) -> Vec<Option<NonZeroUsize>> {
        let is_edge = |&index: &usize| matches!(self.records[index].what, What::Begin(..) | What::End(_));
        let edges = (0..self.records.len()).filter(is_edge);
        let is_in_order = self.records.iter().any(|it| matches!(it.what, What::Begin(_, Pairing::MaybeInOrder)))
            && (is_pytorch || !edges.clone().map(|index| self.times[index]).is_sorted());
        let mut ends = vec![None; self.records.len()];
        let mut open = VecDeque::new();
        for index in edges {
            match self.records[index].what {
                What::Begin(..) if is_in_order => open.push_back(index),
                What::Begin(_, pairing) => {
                    open.clear();
                    open.extend((pairing == Pairing::WithNext).then_some(index));
                }
                _ => open.pop_front().into_iter().for_each(|begin| ends[begin] = NonZeroUsize::new(index)),
            }
        }
        ends
    }

    fn add_spans(&mut self, is_pytorch: bool, flows: &mut Flows) {
        let ends = self.ends_by_order(is_pytorch);
        let mut is_taken = vec![false; ends.len()];
        let all_numbers = self.numbers;
        let numbers = |record: &Record| &all_numbers[record.first_number..][..record.number_count as usize];
        let stack = [0, self.uuid.cast_signed(), 0, 0];
        for (index, record) in self.records.iter().enumerate() {
            let ns = self.times[index].map(i128::from);
            let end = ends[index].and_then(|end| Some((end.get(), self.times[end.get()]?)));
            match (record.what, ns, end) {
                (What::Sample(_), ..) => {}
                (What::End(_), ..) if is_taken[index] => {}
                (What::Begin(shape, _), Some(ns), Some((end, end_ns))) => {
                    is_taken[end] = true;
                    let line = self.line(record.place);
                    if let What::End(Some(more)) = self.records[end].what {
                        let own = [1, stack[1], index as i64, 0];
                        self.assembler.open(own, ns, line, shape, numbers(record));
                        self.assembler.close(own, end_ns.into(), Some((more, numbers(&self.records[end]))));
                    } else {
                        self.assembler.push(line, shape, numbers(record), Some(ns), end_ns.saturating_sub(ns as i64));
                    }
                }
                (What::Begin(shape, _), Some(ns), None) => {
                    let line = self.line(record.place);
                    self.assembler.open(stack, ns, line, shape, numbers(record));
                }
                (What::End(more), Some(ns), _) => self.assembler.close(stack, ns, more.map(|it| (it, numbers(record)))),
                (What::Flow(id, stage), Some(ns), _) => {
                    let line = self.line(record.place);
                    flows.add(FlowEnd { scope: 0, kind: LinkKind::Flow, stage, line, next: false }, id, ns);
                }
                (What::Whole(shape, _) | What::Begin(shape, _), ..) => {
                    let dur_ns = if let What::Whole(_, dur_ns) = record.what { dur_ns } else { 0 };
                    let line = self.line(record.place);
                    self.assembler.push(line, shape, numbers(record), ns, dur_ns);
                }
                (What::End(_) | What::Flow(..), None, _) => {}
            }
            self.assembler.recording.warnings.missing_times(usize::from(ns.is_none()));
        }
    }

    fn add_samples(&mut self) {
        let Track { name, unit, multiplier, is_incremental, .. } = *self.track;
        let mut sketch = Sketch::default();
        let mut total = Value::Int(0);
        let mut line = None;
        for (record, ns) in self.records.iter().zip(&self.times) {
            let What::Sample(value) = record.what else { continue };
            let before = if is_incremental { total } else { Value::Int(0) };
            let multiplier = multiplier.unwrap_or(1);
            let exact = match (before, value) {
                (Value::Int(before), Value::Int(value)) => {
                    value.checked_mul(multiplier).and_then(|it| it.checked_add(before))
                }
                _ => None,
            };
            let rounded =
                || Value::float(before.as_f64().unwrap_or(0.0) + value.as_f64().unwrap_or(0.0) * multiplier as f64);
            total = exact.map_or_else(rounded, Value::Int);
            sketch.begin(Role::Counter, name.unwrap_or_default());
            if let Some(unit) = unit {
                sketch.constant(self.assembler.text("unit"), Value::Text(unit));
            }
            sketch.field(Field::Value, Some(total));
            let plane = PlaneKey::Process(Id::Number(self.pid));
            let line = *line.get_or_insert_with(|| self.assembler.places.line(plane, LineKey::Other("Counters")));
            self.assembler.add(line, &sketch, ns.map(i128::from), 0);
        }
    }
}
