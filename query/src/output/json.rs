//! JSON, with `stats` and `labels` as objects and not as text.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringViewArray};
use arrow::datatypes::FieldRef;
use arrow::error::ArrowError;
use arrow::json::WriterBuilder;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, JsonArray, JsonFormat, LineDelimited, NullableEncoder,
};
use planedb_schema::tables::is_json;

use crate::Error;

pub(super) fn write_array(
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    out: &mut impl Write,
) -> Result<(), Error> {
    write::<JsonArray>(batches, out)?;
    Ok(out.write_all(b"\n")?)
}

pub(super) fn write_lines(
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    out: &mut impl Write,
) -> Result<(), Error> {
    write::<LineDelimited>(batches, out)
}

fn write<F: JsonFormat>(
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    out: &mut impl Write,
) -> Result<(), Error> {
    let builder = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(JsonColumns));
    let mut writer = builder.build::<_, F>(out);
    for batch in batches {
        writer.write(&batch?)?;
    }
    Ok(writer.finish()?)
}

#[derive(Debug)]
struct JsonColumns;

impl EncoderFactory for JsonColumns {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let texts = array.as_string_view_opt().filter(|_| is_json(field));
        Ok(texts.map(|texts| NullableEncoder::new(Box::new(Objects(texts)), texts.nulls().cloned())))
    }
}

struct Objects<'a>(&'a StringViewArray);

impl Encoder for Objects<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.0.value(row);
        // A union or a cast can put any text in a column that is marked as JSON.
        let is_object = text.starts_with('{')
            && memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none()
            && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        if is_object {
            out.extend_from_slice(text.as_bytes());
        } else {
            out.extend_from_slice(serde_json::Value::from(text).to_string().as_bytes());
        }
    }
}
