//! Paddle's protobuf messages, as lists of what each field holds.

use planedb_schema::Value;

use crate::formats::wire::{Field, Fields, Payload, Result};

/// A message with few fields, all of them found.
pub(super) struct Message<'a>(Vec<Field<'a>>);

impl<'a> Message<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        Fields::new(bytes).collect::<Result<_>>().map(Self)
    }

    fn all(&self, number: u64) -> impl DoubleEndedIterator<Item = Field<'a>> {
        self.0.iter().copied().filter(move |field| field.number == number)
    }

    pub(super) fn has(&self, number: u64) -> bool {
        self.all(number).next().is_some()
    }

    /// A field that is missing is 0, although Paddle declares them all required.
    pub(super) fn int(&self, number: u64) -> Result<i64> {
        self.all(number).next_back().map_or(Ok(0), |field| field.int())
    }

    pub(super) fn ints(&self, number: u64) -> Result<Vec<i64>> {
        let mut values = Vec::new();
        self.all(number).try_for_each(|field| field.append_ints(&mut values)).map(|()| values)
    }

    pub(super) fn bytes(&self, number: u64) -> Result<&'a [u8]> {
        self.all(number).next_back().map_or(Ok(&[]), |field| field.bytes())
    }

    pub(super) fn texts(&self, number: u64) -> Result<Vec<String>> {
        self.all(number).map(|field| Ok(String::from_utf8_lossy(field.bytes()?).into_owned())).collect()
    }

    pub(super) fn message(&self, number: u64) -> Result<Self> {
        Self::parse(self.bytes(number)?)
    }

    pub(super) fn messages(&self, number: u64) -> impl Iterator<Item = Result<Self>> {
        self.all(number).map(|field| Self::parse(field.bytes()?))
    }

    /// A scalar field's value, with `text` to intern a string.
    pub(super) fn scalar(&self, number: u64, text: impl FnOnce(&[u8]) -> Value) -> Option<Value> {
        Some(match self.all(number).next_back()?.payload {
            Payload::Varint(value) => Value::Int(value.cast_signed()),
            Payload::Fixed32(bits) => Value::float(f32::from_bits(bits).into()),
            Payload::Fixed64(bits) => Value::Float(bits),
            Payload::Bytes(bytes) => text(bytes),
        })
    }
}

/// The fields that become stats, under the names that Paddle's JSON gives them.
pub(super) type StatNames = &'static [(u64, &'static str)];

pub(super) const CALL: StatNames = &[(7, "callback_id")];
pub(super) const DEVICE_EVENT: StatNames = &[(6, "context")];
pub(super) const KERNEL: StatNames = &[
    (7, "dynamic shared memory"),
    (8, "static shared memory"),
    (10, "local memory per thread"),
    (11, "local memory total"),
    (12, "queued"),
    (13, "submitted"),
    (14, "completed"),
    (15, "blocks per SM"),
    (16, "warps per SM"),
];
pub(super) const MEMCPY: StatNames = &[(2, "copy_kind"), (3, "src_kind"), (4, "dst_kind")];
pub(super) const MEMSET: StatNames = &[(2, "memory_kind"), (3, "value")];
pub(super) const MEMORY: StatNames = &[
    (7, "place"),
    (3, "addr"),
    (6, "increase_bytes"),
    (8, "current_allocated"),
    (9, "current_reserved"),
    (10, "peak_allocated"),
    (11, "peak_reserved"),
];
pub(super) const SUPPLEMENT: StatNames = &[(2, "op_type"), (7, "callstack"), (8, "op_id")];
pub(super) const DEVICE: StatNames = &[
    (1, "id"),
    (2, "name"),
    (3, "totalGlobalMem"),
    (4, "computeMajor"),
    (5, "computeMinor"),
    (6, "maxThreadsPerBlock"),
    (7, "maxThreadsPerMultiprocessor"),
    (8, "regsPerBlock"),
    (9, "regsPerMultiprocessor"),
    (10, "warpSize"),
    (11, "sharedMemPerBlock"),
    (12, "sharedMemPerMultiprocessor"),
    (13, "smCount"),
    (14, "sharedMemPerBlockOptin"),
];
