//! The hot loop: scans one chunk of the array of events.
//!
//! Events are grouped by their text with the numbers taken out. Only the first of each group is checked
//! for being valid JSON, since the others are the same bytes.

use indexmap::IndexMap;
use planedb_schema::Value;

use super::chunks::Stop;
use super::event::{self, MemberRole, Times};
use super::repair::{self, Damage, Unreadable};
use super::resume;
use super::scan::{self, Cursor};

pub(super) struct Event {
    pub group: u32,
    /// How many of the chunk's numbers belong to this event.
    pub numbers: u32,
    pub times: Times,
}

#[derive(Default)]
pub(super) struct Chunk {
    pub events: Vec<Event>,
    pub numbers: Vec<i64>,
    /// The text that each group shares, and its first event as valid JSON.
    pub groups: IndexMap<Box<[u8]>, Box<[u8]>, foldhash::fast::RandomState>,
    pub damage: Damage,
}

/// Scans the events that begin from `start` and before `end`.
pub(super) fn scan(text: &[u8], start: usize, end: usize) -> (Chunk, Stop) {
    let mut chunk = Chunk::default();
    let mut key = Vec::new();
    let mut cursor = Cursor::new(text, start);
    let mut limit = 0;
    let stop = loop {
        // The format allows a comma after the last event.
        while cursor.eat(b',') {}
        match cursor.peek() {
            None => break Stop::Unclosed,
            Some(b']') => break Stop::Closed(cursor.at + 1),
            Some(b'{') if cursor.at >= end => break Stop::Next(cursor.at),
            Some(_) => {}
        }
        let at = cursor.at;
        if chunk.add(&mut cursor, &mut key).is_some() {
            continue;
        }
        // A repair must stop short of the next event, or it could take that event for the rest of a broken string.
        if limit <= at {
            let reach = text.len().min(at + repair::MAX_BYTES);
            limit = resume::next_event(text, at + 1..reach).unwrap_or(reach);
        }
        match repair::value(&text[..limit], at) {
            Ok(repaired) if chunk.add(&mut Cursor::new(repaired.json.as_bytes(), 0), &mut key).is_some() => {
                chunk.damage.add(repaired.damage);
                cursor.at = repaired.end;
            }
            Err(Unreadable::Cut) if limit == text.len() && resume::end_of_array(text, at).is_none() => break Stop::Cut,
            outcome => {
                chunk.damage.skip(at);
                let value_end = outcome.ok().map(|repaired| repaired.end).filter(|&end| end > at);
                let next = value_end.or_else(|| resume::next_event(text, at + 1..text.len()));
                let Some(next) = next.or_else(|| resume::end_of_array(text, at)) else { break Stop::Cut };
                cursor.at = next;
            }
        }
    };
    (chunk, stop)
}

impl Chunk {
    /// Adds the event at the cursor, unless it is not valid JSON.
    #[inline]
    fn add(&mut self, cursor: &mut Cursor<'_>, key: &mut Vec<u8>) -> Option<()> {
        let text = cursor.text;
        let start = cursor.at;
        let first_number = self.numbers.len();
        let mut copied = start;
        key.clear();
        let times = event::walk(cursor, |member| {
            // No valid JSON has these bytes, so no other text gives the same key.
            let (mark, bits) = match member.part {
                MemberRole::Number(Value::Int(value)) => (1, Some(value)),
                MemberRole::Number(Value::Uint(value)) => (2, Some(value.cast_signed())),
                MemberRole::Number(Value::Float(bits)) => (3, Some(bits.cast_signed())),
                MemberRole::Time => (4, None),
                _ => return,
            };
            self.numbers.extend(bits);
            key.extend_from_slice(&text[copied..member.end - member.text.len()]);
            key.push(mark);
            copied = member.end;
        });
        let group = times.and_then(|_| {
            key.extend_from_slice(&text[copied..cursor.at]);
            key.extend_from_slice(&(self.numbers.len() - first_number).to_le_bytes());
            let example = &text[start..cursor.at];
            let known = self.groups.get_index_of(&key[..]);
            known.or_else(|| scan::is_valid(example).then(|| self.groups.insert_full(key[..].into(), example.into()).0))
        });
        let Some((times, group)) = times.zip(group) else {
            self.numbers.truncate(first_number);
            return None;
        };
        self.events.push(Event { group: group as u32, numbers: (self.numbers.len() - first_number) as u32, times });
        Some(())
    }
}
