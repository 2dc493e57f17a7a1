//! Reads Chrome trace JSON: PyTorch's (Kineto), Paddle's, and anyone else's.
//!
//! 1. [`document`] walks the members around `traceEvents`.
//! 2. [`chunks`] shares that array among threads, and [`array`] groups events that differ only in numbers.
//!    What is not valid JSON goes through [`repair`].
//! 3. [`describe`] works out what each group means, once.
//! 4. [`Reader::apply`] does that for each event.
//! 5. [`dialects`] corrects the events whose meaning depends on the name of their process.
//!
//! Spans, `B` and `E` pairs, instants, asynchronous ranges, counters and flows are read. The events of an unknown
//! writer get the kind `host` or `counter`. Device properties become stats of the devices' planes, and the file's other
//! members become stats of its busiest process.
//!
//! A file that is cut short keeps its complete events. An event that cannot be repaired is skipped and counted in the
//! warning `damaged_events`, and the events after it are still read.

mod array;
pub(super) mod chunks;
mod describe;
pub(super) mod dialects;
mod document;
mod event;
mod example;
mod number;
mod repair;
mod resume;
mod scan;

use indexmap::IndexSet;

use self::array::Chunk;
use self::describe::{Action, Describer};
pub(super) use self::number::{digits, parse as parse_number, scaled};
use self::repair::Damage;
pub(super) use self::scan::{Cursor, without_byte_order_mark};
use super::assemble::Assembler;
use super::flows::Flows;
use crate::Error;
use crate::content::Content;
use crate::recording::Recording;

/// The values of `traces.format` that this reader gives, apart from Paddle's.
pub(super) const NAMES: [&str; 2] = ["kineto", "chrome"];
/// JAX cuts its JSON at exactly this many spans, and does not say so.
const VIEWER_SPAN_LIMIT: usize = 1_000_000;
/// The cache of groups is cleared when their text exceeds this size. It does not help a file in which every event
/// differs.
const MAX_GROUP_BYTES: usize = 64 << 20;

#[derive(Default)]
struct Reader {
    assembler: Assembler,
    describer: Describer,
    flows: Flows,
    /// What to do with each group of events, by the text that they share.
    actions: Vec<Action>,
    groups: IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
    group_bytes: usize,
    spans: usize,
    records: usize,
    damage: Damage,
}

pub(super) fn read(parts: &[Content]) -> Result<Recording, Error> {
    let mut reader = Reader::default();
    for part in parts {
        let base_ns = document::read(part, &mut reader)?;
        reader.describer.paddle.add_events(&mut reader.assembler);
        reader.assembler.seal(base_ns.unwrap_or(0));
        reader.flows.seal(base_ns.unwrap_or(0));
        let recording = &mut reader.assembler.recording;
        recording.has_wall_clock |= base_ns.is_some_and(|base| base > 0);
    }

    let Reader { mut assembler, describer, flows, spans, damage, .. } = reader;
    if let Some(number) = damage.ambiguous_number.filter(|_| !damage.has_decimal_commas) {
        let problem = format!(
            "the comma in the number {number} may be a decimal point or may separate thousands. \
             The job's locale wrote it, so record again with LC_NUMERIC=C"
        );
        return Err(Error::Invalid { format: "JSON trace", problem });
    }
    flows.into_arrows(&mut assembler.recording);
    let warnings = &mut assembler.recording.warnings;
    warnings.json_repaired(damage.repairs);
    let message = format_args!(
        "Some events are damaged beyond repair and were skipped, so totals may be too low. The first is at byte {}.",
        damage.first_skipped.unwrap_or(0)
    );
    warnings.add("damaged_events", damage.skipped, message);
    let message = "The file has exactly 1,000,000 spans, which is where JAX cuts its JSON, so it may be cut. \
                   Send the .xplane.pb beside it.";
    warnings.add("maybe_cut", usize::from(spans == VIEWER_SPAN_LIMIT), message);
    let message =
        "This is a viewer's copy of an XPlane, in which kernels are not marked. Send the .xplane.pb beside it.";
    let shows_devices = assembler
        .places
        .plane_names
        .values()
        .any(|name| name.starts_with("/device:") && !dialects::is_tensorflow_process(name));
    warnings.add("viewer_copy", usize::from(shows_devices && describer.format() == "chrome"), message);
    let mut recording = assembler.finish(describer.format());
    dialects::apply(&mut recording);
    Ok(recording)
}

impl Reader {
    fn add_chunk(&mut self, chunk: Chunk) {
        if self.group_bytes > MAX_GROUP_BYTES {
            (self.groups, self.actions, self.group_bytes) = Default::default();
        }
        let actions = chunk.groups.into_iter().map(|(key, example)| {
            let bytes = key.len();
            let (index, is_new) = self.groups.insert_full(key);
            if is_new {
                self.group_bytes += bytes;
                self.actions.push(self.describer.describe(&example, &mut self.assembler));
            }
            index
        });
        let actions: Vec<_> = actions.collect();
        let mut numbers = &chunk.numbers[..];
        for event in &chunk.events {
            let own = numbers.split_off(..event.numbers as usize).unwrap_or_default();
            self.apply(actions[event.group as usize], event.times, own);
        }
        self.records += chunk.events.len();
        self.damage.add(chunk.damage);
    }

    #[inline]
    fn apply(&mut self, action: usize, times: event::Times, numbers: &[i64]) {
        let assembler = &mut self.assembler;
        let event::Times { ts_ns, dur_ns, id } = times;
        match (&self.actions[action], ts_ns) {
            (Action::Ignore, _) => {}
            (&Action::Span { line, shape, is_complete }, _) => {
                self.spans += usize::from(is_complete);
                assembler.push(line, shape, numbers, ts_ns, dur_ns);
                assembler.recording.warnings.missing_times(usize::from(ts_ns.is_none()));
            }
            (&Action::Bookkeeping { line, shape }, _) => assembler.push(line, shape, numbers, None, dur_ns.max(0)),
            (Action::Samples { line, series }, _) => {
                series
                    .iter()
                    .for_each(|(shape, slots)| assembler.push(*line, *shape, &numbers[slots.clone()], ts_ns, 0));
            }
            (&Action::Paddle { line, shape, offset_ns }, _) => {
                self.describer.paddle.hold(line, shape, numbers, ts_ns.unwrap_or(0), offset_ns, dur_ns);
            }
            (&Action::Open { line, shape, stack }, Some(ns)) => assembler.open(stack.key(id), ns, line, shape, numbers),
            (&Action::Close { more, stack }, Some(ns)) => {
                assembler.close(stack.key(id), ns, more.map(|it| (it, numbers)))
            }
            (&Action::Flow(end), Some(ns)) => self.flows.add(end, id, ns),
            (&Action::Open { line, shape, .. }, None) => {
                assembler.push(line, shape, numbers, None, 0);
                assembler.recording.warnings.missing_times(1);
            }
            (Action::Close { .. } | Action::Flow(_), None) => assembler.recording.warnings.missing_times(1),
        }
    }
}

/// Whether text begins as a JSON object or an array of objects does.
pub(super) fn may_be_json(head: &[u8]) -> bool {
    let text = scan::without_byte_order_mark(head).trim_ascii_start();
    let follows = |allowed: &[u8]| text[1..].trim_ascii_start().first().is_none_or(|next| allowed.contains(next));
    (text.starts_with(b"{") && follows(b"\"}")) || (text.starts_with(b"[") && follows(b"{]"))
}

/// Whether the start of some JSON shows it to be a trace.
pub(super) fn is_surely_a_trace(head: &[u8]) -> bool {
    let has = |key| super::contains(head, key);
    has("\"traceEvents\"")
        || has("\"deviceProperties\"")
        || has("\"schemaVersion\"") && has("\"distributedInfo\"")
        || has("\"ph\"") && (has("\"pid\"") || has("\"ts\""))
}
