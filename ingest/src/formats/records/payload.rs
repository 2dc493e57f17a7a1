//! NVTX payloads: the bytes of a C struct, little-endian, read by the schema that was registered for it.

use planedb_schema::records::{SchemaEntry, layout};
use planedb_schema::{TextId, Value};

use crate::formats::assemble::Assembler;

#[derive(Clone, Copy)]
enum Reading {
    Signed,
    Unsigned,
    Float,
    /// The handle of a registered string.
    String,
}

/// Each member's name, reading, offset and size. `None` if one has an unknown type.
pub(super) struct Schema(Option<Vec<(TextId, Reading, usize, usize)>>);

/// The value of a member.
pub(super) enum Member {
    Number(Value),
    String(u64),
}

impl Schema {
    pub(super) fn new(entries: &[SchemaEntry], assembler: &mut Assembler) -> Self {
        let member = |(entry, bytes): (&SchemaEntry, std::ops::Range<usize>)| {
            let reading = match entry.r#type.chars().next() {
                Some('i') => Reading::Signed,
                Some('u') => Reading::Unsigned,
                Some('f') => Reading::Float,
                _ => Reading::String,
            };
            (assembler.text(&entry.name), reading, bytes.start, bytes.len())
        };
        Self(layout(entries).map(|places| entries.iter().zip(places).map(member).collect()))
    }

    /// `None` if the data is too short for the schema, or the schema cannot be used.
    pub(super) fn decode(&self, data: &[u8]) -> Option<Vec<(TextId, Member)>> {
        let member = |&(name, reading, offset, size): &(TextId, Reading, usize, usize)| {
            let bits = data.get(offset..offset + size)?.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let unused_bits = 64 - 8 * size;
            let value = match reading {
                Reading::Signed => Value::Int((bits << unused_bits).cast_signed() >> unused_bits),
                Reading::Unsigned => Value::Uint(bits),
                Reading::Float if size == 4 => Value::float(f32::from_bits(bits as u32).into()),
                Reading::Float => Value::Float(bits),
                Reading::String if bits == 0 => Value::Null,
                Reading::String => return Some((name, Member::String(bits))),
            };
            Some((name, Member::Number(value)))
        };
        self.0.as_ref()?.iter().map(member).collect()
    }
}
