//! Builds a recording from events that come one at a time and in any order, as they do in every
//! format but XPlane. Times here are nanoseconds.

mod meaning;
mod merge;
mod places;
mod ranges;
mod sketch;
mod stored;

use std::collections::BTreeSet;

use foldhash::HashMap;
use planedb_schema::{Stat, TextId, UNTIMED, Value};
use rayon::prelude::*;

pub(super) use self::meaning::Role;
pub(super) use self::merge::{Adopt, fork_count};
pub(super) use self::places::{Id, LineKey, Places, PlaneKey};
pub(super) use self::ranges::RangeKey;
use self::ranges::Ranges;
pub(super) use self::sketch::Sketch;
pub(super) use self::stored::describe_again;
use crate::recording::{Batch, Hints, Recording};

/// The year 2000. A clock that reads less counts from something else, such as the machine's start.
const WALL_CLOCK_FROM_NS: i128 = 946_684_800_000_000_000;
/// A timestamp of 0 counts as unset if all others are further than this from it. This is one hour.
const UNSET_GAP_NS: i128 = 3_600_000_000_000;
/// Limits the size of a batch. A longer one would be copied as it grows, and only one core could gather it.
const EVENTS_IN_A_BATCH: usize = 1 << 17;

#[derive(Default)]
pub(super) struct Assembler {
    pub recording: Recording,
    pub places: Places,
    /// What the source says of the whole trace. It goes on the plane of the busiest process.
    pub metadata: Vec<Stat>,
    known_shapes: HashMap<sketch::Key, u32>,
    /// The batch that each line is filling.
    filling: Vec<Batch>,
    /// The batches whose time origin has not been set yet. See [`Self::seal`].
    unsealed: Vec<Batch>,
    ranges: Ranges,
}

impl Assembler {
    pub(super) fn text(&mut self, text: &str) -> TextId {
        self.recording.texts.intern(text)
    }

    /// Bytes that should be UTF-8.
    pub(super) fn lossy_text(&mut self, text: &[u8]) -> TextId {
        self.recording.intern_lossy(text)
    }

    /// The text that stands for a string which the file names and does not define.
    pub(super) fn unknown_string(&mut self, id: u64) -> TextId {
        let text = self.recording.warnings.unknown_string(id);
        self.text(&text)
    }

    /// Parses a value that the format stores as text. An address becomes a number, so that each address does not need a
    /// shape of its own.
    pub(super) fn number_or_text(&mut self, text: &[u8]) -> Value {
        let address = || u64::from_str_radix(str::from_utf8(text.strip_prefix(b"0x")?).ok()?, 16).ok().map(Value::Uint);
        super::chrome::parse_number(text).or_else(address).unwrap_or_else(|| Value::Text(self.lossy_text(text)))
    }

    pub(super) fn json_value(&mut self, value: &serde_json::Value) -> Value {
        match value {
            serde_json::Value::Null => Value::Null,
            serde_json::Value::String(text) => Value::Text(self.text(text)),
            serde_json::Value::Number(number) => {
                let integer = number.as_i64().map(Value::Int).or_else(|| number.as_u64().map(Value::Uint));
                integer.unwrap_or_else(|| Value::float(number.as_f64().unwrap_or(f64::NAN)))
            }
            other => Value::Json(self.text(&other.to_string())),
        }
    }

    /// The shape of a sketch. Its meaning is worked out the first time that it is seen.
    pub(super) fn shape(&mut self, sketch: &Sketch) -> u32 {
        if let Some(&known) = self.known_shapes.get(&sketch.key) {
            return known;
        }
        let mut shape = sketch.key.shape.clone();
        let mut hints = Hints::default();
        meaning::describe(sketch.key.role, &mut shape, &mut hints, &mut self.recording.texts);
        hints.own = sketch.key.own.unwrap_or_default().over(hints.own);
        let index = self.recording.shapes.add(shape, hints);
        self.known_shapes.insert(sketch.key.clone(), index);
        index
    }

    /// Says that a sync waits for what `stream` had been given by the call with correlation id `record`.
    pub(super) fn add_wait(&mut self, sketch: &mut Sketch, stream: i64, record: i64) {
        for (key, value) in meaning::WAIT_KEYS.into_iter().zip([stream, record]) {
            sketch.stat(self.text(key), Value::Int(value));
        }
    }

    /// Adds the event that a sketch shows.
    pub(super) fn add(&mut self, line: u32, sketch: &Sketch, start_ns: Option<i128>, dur_ns: i64) {
        let shape = self.shape(sketch);
        self.push(line, shape, &sketch.numbers, start_ns, dur_ns);
    }

    /// Adds an event of a known shape.
    #[inline]
    pub(super) fn push(&mut self, line: u32, shape: u32, numbers: &[i64], start_ns: Option<i128>, dur_ns: i64) {
        let Ok(start) = start_ns.map_or(Ok(UNTIMED), i64::try_from) else {
            let start = vec![i64::MAX];
            let dur = vec![dur_ns];
            let shape = vec![shape];
            let numbers = numbers.to_vec();
            self.unsealed.push(Batch {
                origin_ns: start_ns.unwrap_or(0) - i128::from(i64::MAX),
                start,
                dur,
                shape,
                numbers,
                ..empty_batch(line)
            });
            return;
        };
        while self.filling.len() <= line as usize {
            self.filling.push(empty_batch(self.filling.len() as u32));
        }
        let batch = &mut self.filling[line as usize];
        batch.start.push(start);
        batch.dur.push(dur_ns);
        batch.shape.push(shape);
        batch.numbers.extend_from_slice(numbers);
        if batch.shape.len() == EVENTS_IN_A_BATCH {
            self.unsealed.push(std::mem::replace(batch, empty_batch(line)));
        }
    }

    /// Begins an event whose end comes in a record of its own.
    pub(super) fn open(&mut self, key: RangeKey, ns: i128, line: u32, shape: u32, numbers: &[i64]) {
        self.ranges.add(key, ns, Some(line), Some(shape), numbers);
    }

    /// Ends the latest open event with this key. A shape and numbers give it more stats.
    pub(super) fn close(&mut self, key: RangeKey, ns: i128, more: Option<(u32, &[i64])>) {
        self.ranges.add(key, ns, None, more.map(|(shape, _)| shape), more.map_or(&[], |(_, numbers)| numbers));
    }

    /// Whether most events since the last [`Self::seal`] have times that count from the epoch as they stand.
    pub(super) fn unsealed_times_are_epoch(&self) -> bool {
        self.unsealed.iter().chain(&self.filling).map(wall_clock_votes).sum::<i64>() > 0
    }

    /// Sets the time origin of all events that were added since the last call.
    pub(super) fn seal(&mut self, origin_ns: i128) {
        self.ranges.seal(origin_ns);
        let batches = self.unsealed.drain(..).chain(self.filling.drain(..)).filter(|batch| !batch.shape.is_empty());
        self.recording.batches.extend(batches.map(|batch| Batch { origin_ns: batch.origin_ns + origin_ns, ..batch }));
    }

    pub(super) fn finish(mut self, format: &'static str) -> Recording {
        self.seal(0);
        // A range and a call can have the same span, and then the range is the outer one.
        let others = std::mem::take(&mut self.recording.batches);
        std::mem::take(&mut self.ranges).pair_up(&others, &mut self);
        self.seal(0);
        self.recording.batches.extend(others);
        mark_unset_times(&mut self.recording.batches);

        let Self { mut recording, places, metadata, .. } = self;
        recording.has_wall_clock =
            recording.has_wall_clock || recording.batches.par_iter().map(wall_clock_votes).sum::<i64>() >= 0;
        recording.format = format;
        places.lay_out(&mut recording, metadata);
        recording
    }
}

/// The number of a batch's timestamps that look like wall-clock times, minus the number that do not.
fn wall_clock_votes(batch: &Batch) -> i64 {
    let timed = batch.start.iter().filter(|&&start| start != UNTIMED && (start != 0 || !batch.zero_is_unset));
    timed.map(|&start| if batch.origin_ns + i128::from(start) >= WALL_CLOCK_FROM_NS { 1 } else { -1 }).sum()
}

/// CUPTI and Kineto write 0 for a time that was never set. It is a real one only if others are near it.
fn mark_unset_times(batches: &mut [Batch]) {
    let zeros: BTreeSet<_> =
        batches.par_iter().filter(|batch| batch.start.contains(&0)).map(|batch| batch.origin_ns).collect();
    let others = batches.iter().flat_map(|batch| {
        batch
            .start
            .iter()
            .filter(|&&start| start != 0 && start != UNTIMED)
            .map(|&start| batch.origin_ns + i128::from(start))
    });
    let is_near_a_zero = |ns: i128| zeros.range(ns - UNSET_GAP_NS..ns + UNSET_GAP_NS).next().is_some();
    if !zeros.is_empty() && others.clone().next().is_some() && !others.clone().any(is_near_a_zero) {
        batches.iter_mut().for_each(|batch| batch.zero_is_unset = true);
    }
}

fn empty_batch(line: u32) -> Batch {
    Batch { line, unit_ps: 1000, ..Batch::default() }
}
