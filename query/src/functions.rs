//! `stat`, `stat_int` and `stat_float`: one member of a JSON object.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::arrays;

/// The text of a member for each row, where it has one.
type Members<'a> = Vec<Option<Cow<'a, str>>>;

pub(crate) fn register(context: &SessionContext) {
    let add = |name, result_type, convert: fn(Members<'_>) -> ArrayRef| {
        let call = move |arguments: &[ColumnarValue]| {
            let arrays = ColumnarValue::values_to_arrays(arguments)?;
            let rows = arrays[0].as_string_view().iter().zip(arrays[1].as_string_view());
            let members =
                rows.map(|(object, key)| object.zip(key).map_or(Ok(None), |(object, key)| member(object, key)));
            Ok(ColumnarValue::Array(convert(members.collect::<Result<_>>()?)))
        };
        let arguments = vec![DataType::Utf8View, DataType::Utf8View];
        context.register_udf(create_udf(name, arguments, result_type, Volatility::Immutable, Arc::new(call)));
    };
    add("stat", DataType::Utf8View, |members| Arc::new(StringViewArray::from_iter(members)));
    add("stat_int", DataType::Int64, |members| {
        arrays::optional_integers(members.iter().map(|it| integer(it.as_ref()?)))
    });
    add("stat_float", DataType::Float64, |members| arrays::floats(members.iter().map(|it| it.as_ref()?.parse().ok())));
}

/// Also reads a boolean, and a float that is a whole number which it holds exactly.
fn integer(text: &str) -> Option<i64> {
    let is_exact = |number: &f64| number.fract() == 0.0 && number.abs() <= (1u64 << f64::MANTISSA_DIGITS) as f64;
    let whole_float = || text.parse().ok().filter(is_exact).map(|number| number as i64);
    text.parse().ok().or_else(whole_float).or_else(|| text.parse::<bool>().ok().map(i64::from))
}

/// A string's content, or any other value's JSON.
fn member<'a>(object: &'a str, key: &str) -> Result<Option<Cow<'a, str>>> {
    let read = || {
        let found = serde_json::Deserializer::from_str(object).deserialize_map(Find(key))?;
        match found.map(RawValue::get) {
            None | Some("null") => Ok(None),
            Some(json) if json.starts_with('"') => serde_json::from_str(json).map(|Text(text)| Some(text)),
            Some(json) => Ok(Some(json.into())),
        }
    };
    read().map_err(|error| exec_datafusion_err!("`stat` reads a JSON object, such as `stats` or `labels`: {error}"))
}

/// A JSON string, borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Find<'k>(&'k str);

impl<'de> Visitor<'de> for Find<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(Text(key)) = members.next_key()? {
            if key == self.0 {
                found = Some(members.next_value()?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}
