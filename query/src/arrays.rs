//! Arrow arrays of the types that the tables declare.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, StringViewArray, StringViewBuilder, TimestampNanosecondArray, UInt32Builder,
};
use datafusion::common::Result;
use foldhash::HashMap;
use planedb_schema::tables::TIME_ZONE;

pub(crate) fn integers(values: impl IntoIterator<Item = impl Into<i64>>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.into_iter().map(Into::into)))
}

pub(crate) fn optional_integers(values: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values))
}

pub(crate) fn floats(values: impl IntoIterator<Item = Option<f64>>) -> ArrayRef {
    Arc::new(Float64Array::from_iter(values))
}

pub(crate) fn timestamps(values: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(TimestampNanosecondArray::from_iter(values).with_timezone(TIME_ZONE))
}

pub(crate) fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

pub(crate) fn optional_texts<'a>(values: impl IntoIterator<Item = Option<&'a str>>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter(values))
}

/// The text of each key, with each distinct one copied once.
///
/// Pointing into a trace's own texts would copy nothing, but DataFusion would then count all those
/// texts against its memory for every batch, and Arrow IPC would send them with every batch.
pub(crate) fn gather<'a, K: Copy + Eq + Hash>(
    keys: impl Iterator<Item = Option<K>>,
    text: impl Fn(K) -> &'a str,
) -> Result<ArrayRef> {
    let mut distinct = StringViewBuilder::new();
    let mut positions = HashMap::default();
    let mut indices = UInt32Builder::with_capacity(keys.size_hint().0);
    let mut last = (None, None);
    for key in keys {
        if key != last.0 {
            let next = positions.len() as u32;
            let position = key.map(|key| {
                *positions.entry(key).or_insert_with(|| {
                    distinct.append_value(text(key));
                    next
                })
            });
            last = (key, position);
        }
        indices.append_option(last.1);
    }
    Ok(arrow::compute::take(&distinct.finish(), &indices.finish(), None)?)
}
