//! Writing XPlanes by name, with the ids and the interning taken care of.

use std::collections::HashMap;

use indexmap::IndexMap;
use prost::Message;

use super::{
    COUNTER_LINE, ENVIRONMENT_PLANE, EventTime, PROFILE_START_STAT, StatValue, XEvent, XEventMetadata, XLine, XPlane,
    XSpace, XStat, XStatMetadata, XValue,
};

/// Builds an [`XSpace`]. The [module's documentation](super) has an example.
#[derive(Clone, Debug, Default)]
pub struct SpaceBuilder {
    space: XSpace,
    planes: IndexMap<String, PlaneBuilder>,
}

impl SpaceBuilder {
    /// An empty profile.
    pub fn new() -> Self {
        Self::default()
    }

    /// The plane of this name, added if it is new.
    pub fn plane(&mut self, name: &str) -> &mut PlaneBuilder {
        let id = self.planes.len() as i64;
        self.planes.entry(name.to_owned()).or_insert_with(|| PlaneBuilder {
            plane: XPlane { id, name: name.to_owned(), ..XPlane::default() },
            lines: IndexMap::new(),
            event_ids: HashMap::new(),
            stat_ids: HashMap::new(),
        })
    }

    /// Says when the profile started, in epoch nanoseconds. Line timestamps count from there.
    pub fn start_time_ns(&mut self, epoch_ns: u64) -> &mut Self {
        self.plane(ENVIRONMENT_PLANE).stat(PROFILE_START_STAT, epoch_ns);
        self
    }

    /// Names the host.
    pub fn hostname(&mut self, name: &str) -> &mut Self {
        self.space.hostnames.push(name.to_owned());
        self
    }

    /// Records an error of the profiler.
    pub fn error(&mut self, message: &str) -> &mut Self {
        self.space.errors.push(message.to_owned());
        self
    }

    /// Records a warning of the profiler.
    pub fn warning(&mut self, message: &str) -> &mut Self {
        self.space.warnings.push(message.to_owned());
        self
    }

    /// The finished message.
    pub fn finish(self) -> XSpace {
        let planes = self.planes.into_values();
        let planes = planes.map(|it| XPlane { lines: it.lines.into_values().collect(), ..it.plane });
        XSpace { planes: planes.collect(), ..self.space }
    }

    /// The bytes of an `.xplane.pb` file.
    pub fn encode(self) -> Vec<u8> {
        self.finish().encode_to_vec()
    }
}

/// Builds one [`XPlane`].
#[derive(Clone, Debug)]
pub struct PlaneBuilder {
    plane: XPlane,
    lines: IndexMap<i64, XLine>,
    event_ids: HashMap<String, i64>,
    stat_ids: HashMap<String, i64>,
}

impl PlaneBuilder {
    /// The line with this id, added under `name` if it is new.
    pub fn line(&mut self, id: i64, name: &str) -> LineBuilder<'_> {
        let entry = self.lines.entry(id);
        let line = entry.index();
        entry.or_insert_with(|| XLine { id, name: name.to_owned(), ..XLine::default() });
        LineBuilder { plane: self, line }
    }

    /// The plane's one line of counter samples.
    pub fn counter_line(&mut self) -> LineBuilder<'_> {
        self.line(i64::MAX, COUNTER_LINE)
    }

    /// Adds a stat to the plane itself.
    pub fn stat(&mut self, key: &str, value: impl Into<StatValue>) -> &mut Self {
        let stat = self.encode_stat(key, value.into());
        self.plane.stats.push(stat);
        self
    }

    /// The metadata that all events of this name share, added if it is new.
    pub fn event_metadata(&mut self, name: &str) -> &mut XEventMetadata {
        let id = intern(&mut self.event_ids, name);
        let new = || XEventMetadata { id, name: name.to_owned(), ..XEventMetadata::default() };
        self.plane.event_metadata.entry(id).or_insert_with(new)
    }

    /// The metadata of this key or interned value, added if it is new.
    pub fn stat_metadata(&mut self, name: &str) -> &mut XStatMetadata {
        let id = intern(&mut self.stat_ids, name);
        let new = || XStatMetadata { id, name: name.to_owned(), ..XStatMetadata::default() };
        self.plane.stat_metadata.entry(id).or_insert_with(new)
    }

    /// Adds a stat that holds for every event named `event`.
    pub fn metadata_stat(&mut self, event: &str, key: &str, value: impl Into<StatValue>) -> &mut Self {
        let stat = self.encode_stat(key, value.into());
        self.event_metadata(event).stats.push(stat);
        self
    }

    fn encode_stat(&mut self, key: &str, value: StatValue) -> XStat {
        let metadata_id = self.stat_metadata(key).id;
        let value = match value {
            StatValue::None => None,
            StatValue::Int(value) => Some(XValue::Int64(value)),
            StatValue::Uint(value) => Some(XValue::Uint64(value)),
            StatValue::Double(value) => Some(XValue::Double(value)),
            StatValue::Text(text) => Some(XValue::Str(text)),
            StatValue::Interned(text) => Some(XValue::Ref(self.stat_metadata(&text).id.cast_unsigned())),
            StatValue::Bytes(bytes) => Some(XValue::Bytes(bytes)),
        };
        XStat { metadata_id, value }
    }
}

/// Ids count from 1, as XLA's do.
fn intern(ids: &mut HashMap<String, i64>, name: &str) -> i64 {
    if let Some(&id) = ids.get(name) {
        return id;
    }
    let id = ids.len() as i64 + 1;
    ids.insert(name.to_owned(), id);
    id
}

impl XPlane {
    /// The key and value of one of this plane's stats, ready to be copied to another plane.
    ///
    /// An id that the plane does not define reads as empty text.
    pub fn read_stat(&self, stat: &XStat) -> (&str, StatValue) {
        let name = |id| self.stat_metadata.get(&id).map_or("", |metadata| metadata.name.as_str());
        let value = match &stat.value {
            None => StatValue::None,
            Some(XValue::Int64(value)) => StatValue::Int(*value),
            Some(XValue::Uint64(value)) => StatValue::Uint(*value),
            Some(XValue::Double(value)) => StatValue::Double(*value),
            Some(XValue::Str(text)) => StatValue::Text(text.clone()),
            Some(XValue::Ref(id)) => StatValue::Interned(name(id.cast_signed()).to_owned()),
            Some(XValue::Bytes(bytes)) => StatValue::Bytes(bytes.clone()),
        };
        (name(stat.metadata_id), value)
    }
}

/// An event would lie further from its line's timestamp than 64 bits of picoseconds reach.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event would be more than 106 days from its line's timestamp")]
pub struct TimeOverflow;

/// Builds one [`XLine`].
#[derive(Debug)]
pub struct LineBuilder<'a> {
    plane: &'a mut PlaneBuilder,
    line: usize,
}

impl LineBuilder<'_> {
    /// The message, for its rarer fields.
    pub fn message(&mut self) -> &mut XLine {
        &mut self.plane.lines[self.line]
    }

    /// Sets the time that offsets count from. Events already added move with it.
    pub fn timestamp_ns(&mut self, timestamp_ns: i64) -> &mut Self {
        self.message().timestamp_ns = timestamp_ns;
        self
    }

    /// Sets the time that offsets count from, and keeps the events where they are.
    ///
    /// On an error the line is unchanged.
    pub fn rebase_ns(&mut self, timestamp_ns: i64) -> Result<&mut Self, TimeOverflow> {
        let line = self.message();
        let shift_ps = (i128::from(line.timestamp_ns) - i128::from(timestamp_ns)) * 1000;
        let rebased = line.events.iter().map(|event| match event.time.unwrap_or(EventTime::OffsetPs(0)) {
            EventTime::OffsetPs(offset) => i64::try_from(i128::from(offset) + shift_ps).map(EventTime::OffsetPs),
            aggregate => Ok(aggregate),
        });
        let rebased: Vec<_> = rebased.collect::<Result<_, _>>().map_err(|_| TimeOverflow)?;
        for (event, time) in line.events.iter_mut().zip(rebased) {
            event.time = Some(time);
        }
        Ok(self.timestamp_ns(timestamp_ns))
    }

    /// Adds a span, or an instant if `duration_ps` is 0.
    pub fn event(&mut self, name: &str, offset_ps: i64, duration_ps: i64) -> EventBuilder<'_> {
        self.push(name, EventTime::OffsetPs(offset_ps), duration_ps)
    }

    /// Adds an event with no start that stands for many.
    pub fn aggregate(&mut self, name: &str, occurrences: i64, total_ps: i64) -> EventBuilder<'_> {
        self.push(name, EventTime::Occurrences(occurrences), total_ps)
    }

    /// Adds a sample to a [counter line](PlaneBuilder::counter_line).
    pub fn sample(&mut self, counter: &str, offset_ps: i64, value: f64) -> EventBuilder<'_> {
        self.event(counter, offset_ps, 0).stat(counter, value)
    }

    fn push(&mut self, name: &str, time: EventTime, duration_ps: i64) -> EventBuilder<'_> {
        let metadata_id = self.plane.event_metadata(name).id;
        let events = &mut self.message().events;
        let event = events.len();
        events.push(XEvent { metadata_id, time: Some(time), duration_ps, stats: Vec::new() });
        EventBuilder { plane: self.plane, line: self.line, event }
    }
}

/// Adds stats to an [`XEvent`] that is already on its line.
#[derive(Debug)]
pub struct EventBuilder<'a> {
    plane: &'a mut PlaneBuilder,
    line: usize,
    event: usize,
}

impl EventBuilder<'_> {
    /// Adds a stat.
    pub fn stat(self, key: &str, value: impl Into<StatValue>) -> Self {
        let stat = self.plane.encode_stat(key, value.into());
        self.plane.lines[self.line].events[self.event].stats.push(stat);
        self
    }

    /// Adds stats that belong to the plane `from`, whose ids mean nothing in this one.
    pub fn copy_stats(self, from: &XPlane, stats: &[XStat]) -> Self {
        stats.iter().map(|stat| from.read_stat(stat)).fold(self, |event, (key, value)| event.stat(key, value))
    }

    /// Makes the event the cause of all that consume this id. Type 0 is the generic context type.
    pub fn produces(self, context_type: i64, id: u64) -> Self {
        self.stat("_pt", context_type).stat("_p", id)
    }

    /// Makes the event an effect of all that produce this id.
    pub fn consumes(self, context_type: i64, id: u64) -> Self {
        self.stat("_ct", context_type).stat("_c", id)
    }
}
