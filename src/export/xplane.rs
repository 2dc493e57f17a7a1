//! Writes a trace as an XSpace that reads back to the same rows.
//!
//! Encoded messages can be joined to merge them, so each event is encoded on its own and no tree of
//! messages is built.

use std::collections::HashMap;
use std::io::Write;

use planedb_schema::xplane::{
    ABSOLUTE_FROM_NS, ENVIRONMENT_PLANE, EventTime, Message, PROFILE_START_STAT, SCOPE_STACK_PLANE, XEvent,
    XEventMetadata, XLine, XPlane, XSpace, XStat, XStatMetadata, XValue,
};
use planedb_schema::{Definition, Events, Field, Stat, TextId, UNTIMED, Value};
use prost::encoding::{bytes, message};

use super::Trace;
use crate::Error;

const SPACE_PLANES: u32 = 1;
const PLANE_LINES: u32 = 3;
const LINE_EVENTS: u32 = 4;

pub(super) fn write(trace: &Trace<'_>, out: &mut impl Write) -> Result<(), Error> {
    let source = &trace.source;
    let mut planes: Vec<_> = (0..source.planes.len()).map(|index| PlaneWriter::new(trace, index)).collect();
    for definition in &source.definitions {
        planes[definition.plane as usize].define(definition);
    }
    let timestamp_ns = line_timestamp_ns(trace);
    let lines = trace.lines.iter().zip(&source.lines).map(|(line, source)| XLine {
        id: source.id,
        name: line.name.clone(),
        timestamp_ns,
        events: Vec::new(),
        duration_ps: source.duration_ps,
        display_id: source.display_id,
        display_name: source.display_name.clone(),
    });
    let mut lines: Vec<_> = lines.map(|line| line.encode_to_vec()).collect();
    trace.for_each_event(|line, events, row| {
        let event = planes[trace.lines[line].plane as usize].event(events, row);
        message::encode(LINE_EVENTS, &event, &mut lines[line]);
        Ok(())
    })?;

    let mut lines = lines.into_iter().zip(trace.lines.iter()).peekable();
    for (writer, index) in planes.into_iter().zip(0..) {
        let mut plane = writer.plane.encode_to_vec();
        while let Some((line, _)) = lines.next_if(|(_, line)| line.plane == index) {
            bytes::encode(PLANE_LINES, &line, &mut plane);
        }
        let mut field = Vec::new();
        bytes::encode(SPACE_PLANES, &plane, &mut field);
        out.write_all(&field)?;
    }
    let hostnames = match &trace.reader.summary().host {
        Some(host) if !source.hostnames.contains(host) => vec![host.clone()],
        _ => source.hostnames.clone(),
    };
    let rest =
        XSpace { planes: Vec::new(), errors: source.errors.clone(), warnings: source.warnings.clone(), hostnames };
    Ok(out.write_all(&rest.encode_to_vec())?)
}

/// The trace's start, counted from the profile's where the trace records that.
fn line_timestamp_ns(trace: &Trace<'_>) -> i64 {
    let start_ns = trace.reader.summary().start_ns;
    let relative = || {
        let plane = trace.reader.planes().iter().position(|plane| plane.name == ENVIRONMENT_PLANE)?;
        let stat =
            trace.source.planes[plane].stats.iter().rfind(|stat| &trace.texts[stat.key] == PROFILE_START_STAT)?;
        start_ns.checked_sub(stat.value.as_i64()?).filter(|&relative| relative < ABSOLUTE_FROM_NS)
    };
    relative().unwrap_or(start_ns)
}

/// A plane's metadata, which keeps the source's ids and grows as events need more.
struct PlaneWriter<'a> {
    trace: &'a Trace<'a>,
    plane: XPlane,
    stat_ids: HashMap<TextId, i64>,
    /// The ids given to the names of events that the source did not define.
    event_ids: HashMap<TextId, i64>,
}

/// An id that a map does not have yet.
fn unused_id<T>(map: &std::collections::BTreeMap<i64, T>) -> i64 {
    (map.len() as i64 + 1..).find(|id| !map.contains_key(id)).unwrap_or_default()
}

impl<'a> PlaneWriter<'a> {
    fn new(trace: &'a Trace<'a>, index: usize) -> Self {
        let source = &trace.source.planes[index];
        let stat_metadata = source.stat_names.iter().map(|it| {
            let (name, description) = (trace.texts[it.name].to_owned(), trace.texts[it.description].to_owned());
            (it.id, XStatMetadata { id: it.id, name, description })
        });
        let name = trace.reader.planes()[index].name.clone();
        let plane = XPlane { id: source.id, name, stat_metadata: stat_metadata.collect(), ..XPlane::default() };
        // Of two entries with one id, only the later was ever in force.
        let in_force = source.stat_names.iter().filter(|it| plane.stat_metadata[&it.id].name == trace.texts[it.name]);
        let stat_ids = in_force.map(|it| (it.name, it.id)).collect();
        let mut writer = Self { trace, plane, stat_ids, event_ids: HashMap::new() };
        writer.plane.stats = writer.stats(&source.stats, &[]);
        writer
    }

    fn define(&mut self, definition: &Definition) {
        let trace = self.trace;
        let metadata = XEventMetadata {
            id: definition.id,
            name: trace.texts[definition.name].to_owned(),
            metadata: definition.payload.map(|blob| trace.source.blobs[blob as usize].clone()).unwrap_or_default(),
            display_name: trace.texts[definition.display_name].to_owned(),
            stats: self.stats(&definition.stats, &[]),
            child_id: definition.children.clone(),
        };
        self.plane.event_metadata.insert(definition.id, metadata);
    }

    fn event(&mut self, events: &Events, row: usize) -> XEvent {
        let (shape, numbers) = (&self.trace.shapes[events.shape[row] as usize], events.numbers_of(row));
        let time = match events.start_ps[row] {
            UNTIMED => EventTime::Occurrences(shape.field(Field::Occurrences, numbers).as_i64().unwrap_or(0)),
            start_ps => EventTime::OffsetPs(start_ps),
        };
        let metadata_id = match shape.definition {
            Some(definition) => self.trace.source.definitions[definition as usize].id,
            None => self.event_id(shape.name),
        };
        XEvent {
            metadata_id,
            time: Some(time),
            duration_ps: events.dur_ps[row],
            stats: self.stats(&shape.stats, numbers),
        }
    }

    fn event_id(&mut self, name: TextId) -> i64 {
        *self.event_ids.entry(name).or_insert_with(|| {
            let (id, name) = (unused_id(&self.plane.event_metadata), self.trace.texts[name].to_owned());
            self.plane.event_metadata.insert(id, XEventMetadata { id, name, ..XEventMetadata::default() });
            id
        })
    }

    fn stat_id(&mut self, key: TextId) -> i64 {
        let name = &self.trace.texts[key];
        if let (SCOPE_STACK_PLANE, Ok(id)) = (self.plane.name.as_str(), name.parse()) {
            return id;
        }
        *self.stat_ids.entry(key).or_insert_with(|| {
            let id = unused_id(&self.plane.stat_metadata);
            self.plane
                .stat_metadata
                .insert(id, XStatMetadata { id, name: name.to_owned(), description: String::new() });
            id
        })
    }

    fn stats(&mut self, stats: &[Stat], numbers: &[i64]) -> Vec<XStat> {
        let stat = |stat: &Stat| {
            let value = match stat.value.resolve(numbers) {
                Value::Int(value) => Some(XValue::Int64(value)),
                Value::Uint(value) => Some(XValue::Uint64(value)),
                Value::Float(bits) => Some(XValue::Double(f64::from_bits(bits))),
                Value::Text(text) | Value::Json(text) => Some(match self.stat_ids.get(&text) {
                    Some(id) => XValue::Ref(id.cast_unsigned()),
                    None => XValue::Str(self.trace.texts[text].to_owned()),
                }),
                Value::Bytes(blob) => Some(XValue::Bytes(self.trace.source.blobs[blob as usize].clone())),
                Value::Null | Value::Slot(..) => None,
            };
            XStat { metadata_id: self.stat_id(stat.key), value }
        };
        stats.iter().map(stat).collect()
    }
}
