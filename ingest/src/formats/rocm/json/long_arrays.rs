//! Parses the long arrays of records on several threads. They are nearly all of a large file, and serde uses one thread.

use super::{Document, Record, Records};
use crate::formats::chrome::Cursor;
use crate::formats::chrome::chunks::{self, CHUNK_BYTES, Stop};

/// Returns `None` for any text that is not as expected, so that serde can read the whole and say what is wrong.
pub(super) fn parse(text: &str) -> Option<Document> {
    let mut cursor = Cursor::new(text.as_bytes(), 0);
    // Each array's process and table, and the text with those arrays emptied.
    let mut arrays = Vec::new();
    let mut rest = String::new();
    let mut copied = 0;
    within(&mut cursor, "rocprofiler-sdk-tool", |cursor| {
        cursor.eat(b'[').then_some(())?;
        for process in 0.. {
            within(cursor, "buffer_records", |cursor| {
                cursor.object(|cursor, table| {
                    cursor.eat(b'[').then_some(())?;
                    rest.push_str(text.get(copied..cursor.at)?);
                    let records;
                    (records, cursor.at) = read_array(text, cursor.at)?;
                    copied = cursor.at - "]".len();
                    arrays.push((process, table, records));
                    Some(())
                })
            })?;
            if !cursor.eat(b',') {
                break;
            }
        }
        cursor.eat(b']').then_some(())
    })?;
    let mut document: Document = serde_json::from_str(&(rest + text.get(copied..)?)).ok()?;
    for (process, table, records) in arrays {
        let output: &mut super::Output = document.processes.get_mut(process)?;
        *output.buffer_records.get_mut(str::from_utf8(table).ok()?)? = records;
    }
    Some(document)
}

/// Moves past an object. `read` must move past the value of the member `name`.
fn within<'a>(cursor: &mut Cursor<'a>, name: &str, mut read: impl FnMut(&mut Cursor<'a>) -> Option<()>) -> Option<()> {
    cursor.object(|cursor, key| if key == name.as_bytes() { read(cursor) } else { cursor.value().map(drop) })
}

/// Gives the records from `start`, and the offset after the array's `]`.
fn read_array(text: &str, start: usize) -> Option<(Records, usize)> {
    if let [b']', rest @ ..] = text.as_bytes()[start..].trim_ascii_start() {
        return Some((Records::default(), text.len() - rest.len()));
    }
    let (first, mut stop) = scan(text, start, start + CHUNK_BYTES);
    let mut all = vec![first];
    if let Stop::Next(next) = stop {
        stop = chunks::read(text.as_bytes(), next, |_, start, end| scan(text, start, end), |it| all.push(it), |_| ());
    }
    if let Stop::Closed(end) = stop { Some((Records(all), end)) } else { None }
}

/// Parses the records that begin from `start` and before `end`. It stops with `Cut` at anything else.
fn scan(text: &str, start: usize, end: usize) -> (Vec<Record>, Stop) {
    let mut records = Vec::new();
    let mut cursor = Cursor::new(text.as_bytes(), start);
    let mut next = || {
        (cursor.peek()? == b'{').then_some(())?;
        if cursor.at >= end {
            return Some(Some(Stop::Next(cursor.at)));
        }
        let mut stream = serde_json::Deserializer::from_str(&text[cursor.at..]).into_iter();
        records.push(stream.next()?.ok()?);
        cursor.at += stream.byte_offset();
        if cursor.eat(b']') { Some(Some(Stop::Closed(cursor.at))) } else { cursor.eat(b',').then_some(None) }
    };
    let stop = loop {
        if let Some(stop) = next().unwrap_or(Some(Stop::Cut)) {
            break stop;
        }
    };
    records.shrink_to_fit();
    (records, stop)
}
