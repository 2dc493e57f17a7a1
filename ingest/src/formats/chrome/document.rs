//! Reads the JSON object around the array of events. Its members come in any order, so they are applied at the end.

use planedb_schema::Stat;
use serde_json::Value;

use super::chunks::{self, Stop};
use super::scan::{self, Cursor};
use super::{Reader, array, number, repair};
use crate::Error;
use crate::content::Content;
use crate::formats::assemble::PlaneKey;
use crate::formats::foreign::not_a_trace;

/// The members that the reader needs. After damage in any other member, reading resumes at the next of these.
const LANDMARKS: [&str; 5] =
    ["\"traceEvents\"", "\"baseTimeNanoseconds\"", "\"distributedInfo\"", "\"deviceProperties\"", "\"host_name\""];

/// Reads one file, and returns the origin of its timestamps if the file states one.
pub(super) fn read(content: &Content, reader: &mut Reader) -> Result<Option<i128>, Error> {
    let text = &content[..];
    let mut cursor = Cursor::new(text, text.len() - scan::without_byte_order_mark(text).len());
    let mut document = Document { content, reader, base_ns: None, has_events: false };
    let end = if cursor.eat(b'[') {
        let records = document.reader.records;
        let end = document.events(cursor.at, true)?;
        document.has_events = document.reader.describer.has_seen_events || document.reader.records == records;
        end
    } else {
        cursor.eat(b'{');
        document.members(cursor)?
    };
    if !document.has_events {
        return Err(not_a_trace("JSON that is no trace, since it has no `traceEvents` and its lines have no `type`"));
    }
    match end.map(|end| text.len() - text[end..].trim_ascii_start().len()) {
        Some(extra) if extra < text.len() => {
            Err(damaged(text, extra, "more follows the end of the JSON: send each trace on its own"))
        }
        _ => Ok(document.base_ns),
    }
}

fn damaged(text: &[u8], offset: usize, problem: &str) -> Error {
    let line = memchr::memchr_iter(b'\n', &text[..offset]).count() + 1;
    Error::Damaged { format: "JSON trace", offset: offset as u64, problem: format!("{problem}, on line {line}") }
}

struct Document<'a> {
    content: &'a Content,
    reader: &'a mut Reader,
    base_ns: Option<i128>,
    has_events: bool,
}

impl Document<'_> {
    /// Reads the array of events, and returns where it ends. Returns `None` if the file ends first.
    fn events(&mut self, start: usize, may_be_unclosed: bool) -> Result<Option<usize>, Error> {
        self.has_events = true;
        let stop = chunks::read(
            self.content,
            start,
            array::scan,
            |chunk| self.reader.add_chunk(chunk),
            |it| self.content.release(it),
        );
        // A damaged event is only skipped. But if there is no readable event at all, the file is not a trace.
        if let Some(at) = self.reader.damage.first_skipped.filter(|_| !self.reader.describer.has_seen_events) {
            return Err(damaged(self.content, at, "an event is not a JSON object"));
        }
        match stop {
            Stop::Closed(end) => Ok(Some(end)),
            Stop::Unclosed if may_be_unclosed => Ok(None),
            Stop::Unclosed | Stop::Cut | Stop::Next(_) => Ok(self.truncated()),
        }
    }

    fn truncated(&mut self) -> Option<usize> {
        let message = "The file is truncated. Its whole events are kept, and the rest of the trace is missing.";
        self.reader.assembler.recording.warnings.add("truncated", 1, message);
        None
    }

    /// Reads the object's members, and returns where it ends. Returns `None` if the file ends first.
    fn members(&mut self, mut cursor: Cursor<'_>) -> Result<Option<usize>, Error> {
        let text = cursor.text;
        let mut landmarks = None;
        loop {
            while cursor.eat(b',') {}
            let next = cursor.peek();
            if next == Some(b'}') {
                return Ok(Some(cursor.at + 1));
            }
            let start = cursor.at;
            let key = cursor.key();
            if key == Some(b"traceEvents") {
                if !cursor.eat(b'[') && cursor.peek().is_some() {
                    return Err(damaged(text, cursor.at, "`traceEvents` is not an array"));
                }
                match self.events(cursor.at, false)? {
                    Some(end) => cursor.at = end,
                    None => return Ok(None),
                }
                continue;
            }
            let value_start = cursor.at;
            let value = key.and_then(|_| cursor.value()).filter(|json| scan::is_valid(json));
            if let (Some(key), Some(json), Some(b',' | b'}')) = (key, value, cursor.peek()) {
                self.member(key, json);
                continue;
            }

            let landmarks = landmarks.get_or_insert_with(|| find_landmarks(text, start));
            let limit = landmarks.iter().copied().find(|&at| at > start);
            let repaired = key.zip(repair::value(&text[..limit.unwrap_or(text.len())], value_start).ok());
            cursor.at = match (repaired, limit) {
                (Some((key, repaired)), _) => {
                    self.member(key, repaired.json.as_bytes());
                    self.reader.damage.add(repaired.damage);
                    repaired.end
                }
                (None, None) if !self.has_events => {
                    return Err(damaged(text, start, "the file is cut or damaged, and has no `traceEvents`"));
                }
                (None, None) if !text.trim_ascii_end().ends_with(b"}") => return Ok(self.truncated()),
                (None, limit) => {
                    let rest = serde_json::json!(String::from_utf8_lossy(&text[start..limit.unwrap_or(text.len())]));
                    self.member(b"unreadable", rest.to_string().as_bytes());
                    self.reader.damage.repairs += 1;
                    let Some(limit) = limit else { return Ok(None) };
                    limit
                }
            };
        }
    }

    fn member(&mut self, key: &[u8], json: &[u8]) {
        let assembler = &mut self.reader.assembler;
        let describer = &mut self.reader.describer;
        let value = serde_json::from_slice(json).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(json)));
        match (key, &value) {
            (b"baseTimeNanoseconds", _) => {
                self.base_ns = str::from_utf8(number::unquote(json)).ok().and_then(|text| number::scaled(text, 0));
            }
            (b"host_name", Value::String(host)) => assembler.recording.host = Some(host.clone()),
            (b"distributedInfo", _) => {
                let rank = assembler.json_value(&value["rank"]).as_i64();
                assembler.recording.rank = rank.filter(|&rank| rank >= 0).or(assembler.recording.rank);
            }
            (b"schemaVersion", Value::Number(_)) => describer.is_kineto = true,
            (b"deviceProperties", Value::Array(devices)) if devices.iter().all(|it| it["id"].is_i64()) => {
                for (device, id) in devices.iter().filter_map(|it| it.as_object().zip(it["id"].as_i64())) {
                    let stats = device
                        .iter()
                        .map(|(key, value)| Stat { key: assembler.text(key), value: assembler.json_value(value) });
                    let stats = stats.collect();
                    assembler.places.plane_stats.insert(PlaneKey::Device(None, id), stats);
                }
                return;
            }
            _ => {}
        }
        let stat = Stat { key: assembler.lossy_text(key), value: assembler.json_value(&value) };
        assembler.metadata.push(stat);
    }
}

/// Where each landmark first occurs after `from`, in order.
fn find_landmarks(text: &[u8], from: usize) -> Vec<usize> {
    let found = LANDMARKS
        .iter()
        .filter_map(|key| Some(from + 1 + memchr::memmem::find(text.get(from + 1..)?, key.as_bytes())?));
    let mut found: Vec<_> = found.collect();
    found.sort_unstable();
    found
}
