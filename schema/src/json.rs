//! Stats as JSON objects.

use base64::Engine;
use indexmap::IndexMap;

use crate::{Source, Stat, Texts, Value};

/// The JSON object for some stats, written once with gaps for the slots.
///
/// Of two stats with one key, the later holds. Bytes are base64 text, and numbers that JSON lacks
/// are the text `NaN`, `inf` or `-inf`.
#[derive(Debug)]
pub struct StatsTemplate {
    text: String,
    /// Each slot, with the position in `text` at which its number goes.
    gaps: Vec<(usize, Value)>,
}

impl StatsTemplate {
    /// Prepares the object for `stats`.
    pub fn new<'a>(stats: impl IntoIterator<Item = &'a Stat>, texts: &Texts, source: &Source) -> Self {
        let members: IndexMap<_, _> = stats.into_iter().map(|stat| (stat.key, stat.value)).collect();
        let mut text = String::from("{");
        let mut gaps = Vec::new();
        for (position, (key, value)) in members.into_iter().enumerate() {
            if position > 0 {
                text.push(',');
            }
            push_json(&mut text, &texts[key]);
            text.push(':');
            match value {
                Value::Slot(..) => gaps.push((text.len(), value)),
                Value::Text(id) => push_json(&mut text, &texts[id]),
                Value::Json(id) => text.push_str(&texts[id]),
                Value::Bytes(blob) => {
                    let bytes = &source.blobs[blob as usize];
                    push_json(&mut text, base64::prelude::BASE64_STANDARD.encode(bytes));
                }
                number => push_number(&mut text, number),
            }
        }
        text.push('}');
        Self { text, gaps }
    }

    /// Appends the object for the event whose slots begin `numbers`.
    pub fn write(&self, numbers: &[i64], out: &mut String) {
        let mut written = 0;
        for &(position, slot) in &self.gaps {
            out.push_str(&self.text[written..position]);
            push_number(out, slot.resolve(numbers));
            written = position;
        }
        out.push_str(&self.text[written..]);
    }
}

fn push_json(out: &mut String, value: impl Into<serde_json::Value>) {
    out.push_str(&value.into().to_string());
}

fn push_number(out: &mut String, number: Value) {
    match number {
        Value::Int(value) => out.push_str(itoa::Buffer::new().format(value)),
        Value::Uint(value) => out.push_str(itoa::Buffer::new().format(value)),
        other => match other.as_f64() {
            Some(value) if !value.is_finite() => push_json(out, value.to_string()),
            value => push_json(out, value),
        },
    }
}
