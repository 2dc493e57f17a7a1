//! What events have in common.
//!
//! Millions of events repeat a few thousand combinations of name and stats, and differ only in
//! some numbers. Each combination is one [`Shape`], with a slot for each such number, so that work
//! which depends on text is done once for the shape and not once for each event.
//!
//! These types are stored by position: a change to them is a new storage format.

use serde::{Deserialize, Serialize};

use crate::{Kind, TextId};

/// All of an event but its place, its times and the numbers in its slots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// The event's name.
    pub name: TextId,
    /// The event's kind.
    pub kind: Kind,
    /// Whether this is device work, whose parent is the call that launched it.
    pub launched: bool,
    /// Whether the event is a step itself, and not only work within one.
    pub is_step: bool,
    /// An index into [`Source::definitions`](crate::Source::definitions), which holds more stats.
    pub definition: Option<u32>,
    /// How many numbers each event carries.
    pub slots: u32,
    /// The stats, in the source's order. Keys may repeat.
    pub stats: Vec<Stat>,
    /// The values of numeric columns. An absent one is null.
    pub fields: Vec<(Field, Value)>,
}

impl Shape {
    /// The value of a numeric column for the event whose slots begin `numbers`.
    #[inline]
    pub fn field(&self, field: Field, numbers: &[i64]) -> Value {
        let found = self.fields.iter().find(|(candidate, _)| *candidate == field);
        found.map_or(Value::Null, |(_, value)| field.unless_impossible(value.resolve(numbers)))
    }

    /// Whether its events have a value for the column `correlation_id`.
    pub fn has_correlation_id(&self) -> bool {
        self.fields.iter().any(|&(field, _)| field == Field::CorrelationId)
    }

    /// The part that is cheap to load.
    pub fn head(&self) -> ShapeHead {
        ShapeHead { name: self.name, kind: self.kind, launched: self.launched, is_step: self.is_step }
    }

    /// Every value in the shape, of stats and fields alike.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let stats = self.stats.iter_mut().map(|stat| &mut stat.value);
        stats.chain(self.fields.iter_mut().map(|(_, value)| value))
    }

    /// Gives the shape one more slot.
    pub fn add_slot(&mut self, number_type: NumberType) -> Value {
        self.slots += 1;
        Value::Slot(self.slots - 1, number_type)
    }
}

/// The part of a [`Shape`] that is cheap to load.
#[derive(Clone, Copy, Debug)]
pub struct ShapeHead {
    /// See [`Shape::name`].
    pub name: TextId,
    /// See [`Shape::kind`].
    pub kind: Kind,
    /// See [`Shape::launched`].
    pub launched: bool,
    /// See [`Shape::is_step`].
    pub is_step: bool,
}

/// A named value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stat {
    /// The name.
    pub key: TextId,
    /// The value.
    pub value: Value,
}

/// A numeric column that only some events fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is documented as a column in `tables`")]
pub enum Field {
    Bytes,
    Value,
    Occurrences,
    CorrelationId,
    GridX,
    GridY,
    GridZ,
    BlockX,
    BlockY,
    BlockZ,
    Registers,
    SharedBytes,
    OccupancyPct,
}

impl Field {
    /// Null for a value that no GPU can have. Some builds of ROCm's profiler write uninitialised memory into these.
    ///
    /// The bounds are well above any device's, and the recorded value stays in the event's stats.
    #[inline]
    pub fn unless_impossible(self, value: Value) -> Value {
        let most = match self {
            Self::Registers => 1024.0,
            Self::SharedBytes => f64::from(4 << 20),
            Self::OccupancyPct => 100.0,
            _ => return value,
        };
        if value.as_f64().is_some_and(|number| (0.0..=most).contains(&number)) { value } else { Value::Null }
    }
}

/// How to read the 64 bits in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum NumberType {
    /// As `i64`.
    Int,
    /// As `u64`.
    Uint,
    /// As `f64`.
    Float,
}

impl NumberType {
    /// The constant that these bits stand for.
    #[inline]
    pub fn value(self, bits: i64) -> Value {
        match self {
            Self::Int => Value::Int(bits),
            Self::Uint => Value::Uint(bits.cast_unsigned()),
            Self::Float => Value::Float(bits.cast_unsigned()),
        }
    }
}

/// The value of a stat or a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    /// No value.
    Null,
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    Uint(u64),
    /// The bits of an `f64`.
    Float(u64),
    /// Text.
    Text(TextId),
    /// Valid JSON: a boolean, an array or an object.
    Json(TextId),
    /// An index into [`Source::blobs`](crate::Source::blobs).
    Bytes(u32),
    /// A number that each event carries, by its position among them.
    Slot(u32, NumberType),
}

impl Value {
    /// A floating-point constant.
    pub fn float(value: f64) -> Self {
        Self::Float(value.to_bits())
    }

    /// The constant that this is for the event whose slots begin `numbers`.
    #[inline]
    pub fn resolve(self, numbers: &[i64]) -> Self {
        match self {
            Self::Slot(slot, number_type) => number_type.value(numbers[slot as usize]),
            constant => constant,
        }
    }

    /// A whole number. Unsigned ones keep their bits, since writers use the two types alike.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value),
            Self::Uint(value) => Some(value.cast_signed()),
            Self::Float(bits) => Some(f64::from_bits(bits)).filter(|it| it.fract() == 0.0).map(|it| it as i64),
            _ => None,
        }
    }

    /// A numeric constant.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Int(value) => Some(value as f64),
            Self::Uint(value) => Some(value as f64),
            Self::Float(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// A text constant.
    pub fn as_text(self) -> Option<TextId> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The text that this refers to, if any.
    pub fn text_mut(&mut self) -> Option<&mut TextId> {
        match self {
            Self::Text(text) | Self::Json(text) => Some(text),
            _ => None,
        }
    }
}
