//! The hot loop: a run of encoded events to columns.
//!
//! Nothing is interpreted here. Events that are equal but for their times and numbers form a group,
//! found by hashing those equal bytes, and each group's meaning is worked out later from one example.

use std::ops::Range;

use indexmap::IndexMap;
use planedb_schema::{NumberType, UNTIMED};

use super::metadata::Metadata;
use crate::formats::wire::{Fields, Result};
use crate::recording::Batch;

const PLAIN_IDS: usize = 1 << 14;
/// A run's first events show how many numbers to make room for, so that the list is seldom copied.
const SAMPLE_EVENTS: usize = 1 << 12;

/// A run's events, with `batch.shape` indexing `groups`.
pub(super) struct Decoded {
    pub batch: Batch,
    /// The bytes that make each group what it is, and where in the run its first event lies.
    pub groups: IndexMap<Box<[u8]>, Range<usize>, foldhash::fast::RandomState>,
}

/// An XEvent without its stats.
#[derive(Default)]
pub(super) struct RawEvent {
    pub metadata_id: i64,
    pub offset_ps: i64,
    pub duration_ps: i64,
    pub occurrences: Option<i64>,
}

impl RawEvent {
    /// Parses an event, and passes each of its encoded stats to `on_stat`.
    #[inline(always)]
    pub(super) fn parse<'a>(message: &'a [u8], mut on_stat: impl FnMut(&'a [u8]) -> Result<()>) -> Result<Self> {
        let mut event = Self::default();
        for field in Fields::new(message) {
            let field = field?;
            match field.number {
                1 => event.metadata_id = field.int()?,
                2 => (event.offset_ps, event.occurrences) = (field.int()?, None),
                3 => event.duration_ps = field.int()?,
                4 => on_stat(field.bytes()?)?,
                5 => event.occurrences = Some(field.int()?),
                _ => {}
            }
        }
        Ok(event)
    }

    /// An aggregate's count, which takes the slot after those of the stats. An aggregate of nothing
    /// is how an export writes an event that has no time.
    pub(super) fn count(&self) -> Option<i64> {
        self.occurrences.filter(|&count| count != 0)
    }
}

/// An XStat.
pub(super) struct RawStat<'a> {
    pub key: i64,
    pub value: RawValue<'a>,
}

pub(super) enum RawValue<'a> {
    None,
    Number(NumberType, i64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Ref(i64),
}

impl<'a> RawStat<'a> {
    #[inline(always)]
    pub(super) fn parse(message: &'a [u8]) -> Result<Self> {
        let mut stat = Self { key: 0, value: RawValue::None };
        for field in Fields::new(message) {
            let field = field?;
            match field.number {
                1 => stat.key = field.int()?,
                2 => stat.value = RawValue::Number(NumberType::Float, field.fixed64()?),
                3 => stat.value = RawValue::Number(NumberType::Uint, field.int()?),
                4 => stat.value = RawValue::Number(NumberType::Int, field.int()?),
                5 => stat.value = RawValue::Text(field.bytes()?),
                6 => stat.value = RawValue::Bytes(field.bytes()?),
                7 => stat.value = RawValue::Ref(field.int()?),
                _ => {}
            }
        }
        Ok(stat)
    }

    /// The number that goes in a slot, if this stat of an event takes one.
    #[inline(always)]
    pub(super) fn slot(&self, plane: &Metadata) -> Option<(NumberType, i64)> {
        match self.value {
            RawValue::Number(number_type, bits) if !plane.shapes_events(self.key) => Some((number_type, bits)),
            _ => None,
        }
    }
}

pub(super) fn decode(run: &[u8], events: usize, plane: &Metadata) -> Result<Decoded> {
    let start = Vec::with_capacity(events);
    let dur = Vec::with_capacity(events);
    let shape = Vec::with_capacity(events);
    let mut batch = Batch { start, dur, shape, ..Batch::default() };
    // Most host events have no stats, and their group follows from a small id with no hashing.
    let mut plain_groups = vec![None; events.min(PLAIN_IDS)];
    let mut groups: IndexMap<Box<[u8]>, _, _> = IndexMap::default();
    let mut key = Vec::new();
    for field in Fields::new(run) {
        let field = field?;
        if field.number != 4 {
            continue;
        }
        let message = field.bytes()?;
        key.clear();
        let event = RawEvent::parse(message, |encoded| {
            let stat = RawStat::parse(encoded)?;
            if let Some((number_type, bits)) = stat.slot(plane) {
                batch.numbers.push(bits);
                key.push(number_type as u8);
                key.extend_from_slice(&stat.key.to_le_bytes());
            } else {
                key.push(u8::MAX);
                key.extend_from_slice(&encoded.len().to_le_bytes());
                key.extend_from_slice(encoded);
            }
            Ok(())
        })?;
        let is_plain = key.is_empty() && event.occurrences.is_none();
        let mut find_group = || {
            key.extend_from_slice(&event.metadata_id.to_le_bytes());
            key.push(u8::from(event.count().is_some()));
            let group = groups.get_index_of(&key[..]).unwrap_or_else(|| {
                let start = message.as_ptr().addr() - run.as_ptr().addr();
                groups.insert_full(key[..].into(), start..start + message.len()).0
            });
            group as u32
        };
        batch.shape.push(match plain_groups.get_mut(event.metadata_id as usize).filter(|_| is_plain) {
            Some(known) => *known.get_or_insert_with(find_group),
            None => find_group(),
        });
        batch.numbers.extend(event.count());
        batch.start.push(if event.occurrences.is_some() { UNTIMED } else { event.offset_ps });
        batch.dur.push(event.duration_ps);
        if batch.shape.len() == SAMPLE_EVENTS {
            batch.numbers.reserve_exact(batch.numbers.len() * events / SAMPLE_EVENTS);
        }
    }
    Ok(Decoded { batch, groups })
}
