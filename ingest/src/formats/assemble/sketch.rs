//! The reusable description of one event, which a reader fills in and passes to the assembler.

use std::hash::{Hash, Hasher};

use planedb_schema::{Field, NumberType, Shape, Stat, TextId, Value};

use super::{Assembler, Role};
use crate::formats::chrome::parse_number;
use crate::recording::Attribution;

/// All that decides an event's shape and hints.
#[derive(Clone, Default, PartialEq, Eq)]
pub(in crate::formats) struct Key {
    pub role: Role,
    /// Attribution that the source states outright.
    pub own: Option<Attribution>,
    pub shape: Shape,
}

/// Every event is hashed, and one step for each stat is several times faster than the derived hash.
impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let bits = |value| match value {
            Value::Int(value) => value.cast_unsigned(),
            Value::Uint(bits) | Value::Float(bits) => bits,
            Value::Text(TextId(index)) | Value::Json(TextId(index)) | Value::Bytes(index) => index.into(),
            Value::Slot(_, number_type) => number_type as u64,
            Value::Null => 0,
        };
        state.write_u32(self.shape.name.0);
        self.shape.stats.iter().for_each(|stat| state.write_u64(bits(stat.value) ^ u64::from(stat.key.0) << 32));
        self.shape.fields.iter().for_each(|&(_, value)| state.write_u64(bits(value)));
        self.own.iter().for_each(|own| own.hash(state));
    }
}

/// An event without its place and times. One sketch serves for many events, so that none allocates.
#[derive(Default)]
pub(in crate::formats) struct Sketch {
    pub key: Key,
    pub numbers: Vec<i64>,
}

impl Sketch {
    /// Clears the sketch, so that it can describe another event.
    pub(in crate::formats) fn begin(&mut self, role: Role, name: TextId) {
        let Key { shape, .. } = &mut self.key;
        shape.stats.clear();
        shape.fields.clear();
        (shape.name, shape.slots) = (name, 0);
        (self.key.role, self.key.own) = (role, None);
        self.numbers.clear();
    }

    /// Puts a number in a slot, and leaves any other value as it is.
    #[inline]
    fn slot(&mut self, value: Value) -> Value {
        let (number_type, bits) = match value {
            Value::Int(value) => (NumberType::Int, value),
            Value::Uint(value) => (NumberType::Uint, value.cast_signed()),
            Value::Float(bits) => (NumberType::Float, bits.cast_signed()),
            other => return other,
        };
        self.numbers.push(bits);
        self.key.shape.add_slot(number_type)
    }

    #[inline]
    pub(in crate::formats) fn stat(&mut self, key: TextId, value: Value) {
        let value = self.slot(value);
        self.constant(key, value);
    }

    /// A stat that stays in the shape even if it is a number.
    #[inline]
    pub(in crate::formats) fn constant(&mut self, key: TextId, value: Value) {
        self.key.shape.stats.push(Stat { key, value });
    }

    /// Fills a column, with a value or with a slot that a stat already has.
    #[inline]
    pub(in crate::formats) fn field(&mut self, field: Field, value: Option<Value>) {
        if let Some(value) = value.map(|value| self.slot(value)) {
            self.key.shape.fields.push((field, value));
        }
    }

    /// A stat that also fills a column, if it is a number or the text of one.
    pub(in crate::formats) fn stat_and_field(
        &mut self,
        key: TextId,
        field: Field,
        value: Value,
        assembler: &Assembler,
    ) {
        let in_text = value.as_text().and_then(|text| parse_number(assembler.recording.texts[text].as_bytes()));
        let value = self.slot(in_text.unwrap_or(value));
        self.constant(key, value);
        self.key.shape.fields.extend(matches!(value, Value::Slot(..)).then_some((field, value)));
    }

    /// Fills a kernel's grid and block. A dimension that is left out is 1.
    pub(in crate::formats) fn launch_shape(&mut self, grid: &[i64], block: &[i64]) {
        let grid = (grid, [Field::GridX, Field::GridY, Field::GridZ]);
        let block = (block, [Field::BlockX, Field::BlockY, Field::BlockZ]);
        for (sizes, fields) in [grid, block].into_iter().filter(|(sizes, _)| !sizes.is_empty()) {
            self.key.shape.fields.extend(fields.into_iter().zip(sizes.iter().chain(&[1, 1]).copied().map(Value::Int)));
        }
    }
}
