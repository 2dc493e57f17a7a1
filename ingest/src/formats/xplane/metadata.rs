//! A plane's names: its event and stat metadata, whose ids mean nothing outside it.

use std::borrow::Cow;

use foldhash::HashMap;
use planedb_schema::xplane::{SCOPE_STACK_PLANE, StatValue};
use planedb_schema::{Definition, Plane, PlaneSource, Stat, StatName, TextId, Value};

use super::events::{RawStat, RawValue};
use super::outline::PlaneOutline;
use super::roles::PlaneRole;
use super::stats::Stats;
use crate::formats::traceme;
use crate::formats::wire::{Fields, Result};
use crate::recording::{Interner, Recording, Warnings};

/// Numeric stats that decide what an event means, and so belong to its shape and not in a slot.
const SHAPING_STATS: [&str; 5] = ["program_id", "_pt", "_ct", "_r", "_a"];

pub(super) struct Metadata {
    pub index: u32,
    pub role: PlaneRole,
    stat_names: HashMap<i64, TextId>,
    /// The ids of [`SHAPING_STATS`], sorted.
    shaping: Vec<i64>,
    /// Each event metadata id's definition, and its name without encoded metadata.
    pub definitions: HashMap<i64, (u32, TextId)>,
    /// Whether stat ids stand for themselves.
    ids_are_keys: bool,
}

impl Metadata {
    /// Adds the plane and its metadata to the recording.
    pub(super) fn read(outline: &PlaneOutline<'_>, recording: &mut Recording) -> Result<Self> {
        let name = lossy(outline.name, &mut recording.warnings).into_owned();
        let stat_names = outline.stat_metadata.iter().map(|&(id, message)| read_stat_name(id, message, recording));
        let stat_names: Vec<_> = stat_names.collect::<Result<_>>()?;
        let shaping = stat_names.iter().filter(|it| SHAPING_STATS.contains(&&recording.texts[it.name]));
        let mut plane = Self {
            index: recording.planes.len() as u32,
            role: PlaneRole::of(&name),
            stat_names: stat_names.iter().map(|it| (it.id, it.name)).collect(),
            shaping: shaping.map(|it| it.id).collect(),
            definitions: HashMap::default(),
            ids_are_keys: name == SCOPE_STACK_PLANE,
        };
        plane.shaping.sort_unstable();

        for &(id, message) in &outline.event_metadata {
            let mut definition = plane.read_definition(id, message, recording)?;
            let name = decode_name(&mut definition, &mut recording.texts);
            plane.definitions.insert(id, (recording.source.definitions.len() as u32, name));
            recording.source.definitions.push(definition);
        }

        let stats = outline.stats.iter().map(|message| Ok(plane.stat(&RawStat::parse(message)?, recording)));
        let stats: Vec<_> = stats.collect::<Result<_>>()?;
        let pid = Stats::new(&stats, &recording.texts).constant("process_id");
        let device = plane.role.device();
        recording.add_plane(Plane { name, pid, device }, PlaneSource { id: outline.id, stats, stat_names });
        Ok(plane)
    }

    #[inline]
    pub(super) fn shapes_events(&self, stat_id: i64) -> bool {
        self.shaping.binary_search(&stat_id).is_ok()
    }

    /// A stat with its ids resolved.
    pub(super) fn stat(&self, raw: &RawStat<'_>, recording: &mut Recording) -> Stat {
        let key = self.stat_names.get(&raw.key).copied().unwrap_or_else(|| {
            if !self.ids_are_keys {
                warn_of_unknown_id(&mut recording.warnings);
            }
            recording.texts.intern(&raw.key.to_string())
        });
        let value = match raw.value {
            RawValue::None => Value::Null,
            RawValue::Number(number_type, bits) => number_type.value(bits),
            RawValue::Text(text) => Value::Text(intern(text, recording)),
            RawValue::Bytes(bytes) => Value::Bytes(add_blob(bytes, recording)),
            RawValue::Ref(id) => Value::Text(self.stat_names.get(&id).copied().unwrap_or_else(|| {
                warn_of_unknown_id(&mut recording.warnings);
                TextId::default()
            })),
        };
        Stat { key, value }
    }

    fn read_definition(&self, id: i64, message: &[u8], recording: &mut Recording) -> Result<Definition> {
        let mut definition = Definition { plane: self.index, id, ..Definition::default() };
        for field in Fields::new(message) {
            let field = field?;
            match field.number {
                2 => definition.name = intern(field.bytes()?, recording),
                3 => definition.payload = Some(add_blob(field.bytes()?, recording)),
                4 => definition.display_name = intern(field.bytes()?, recording),
                5 => definition.stats.push(self.stat(&RawStat::parse(field.bytes()?)?, recording)),
                6 => field.append_ints(&mut definition.children)?,
                _ => {}
            }
        }
        Ok(definition)
    }
}

fn read_stat_name(id: i64, message: &[u8], recording: &mut Recording) -> Result<StatName> {
    let mut stat_name = StatName { id, name: TextId::default(), description: TextId::default() };
    for field in Fields::new(message) {
        let field = field?;
        match field.number {
            2 => stat_name.name = intern(field.bytes()?, recording),
            3 => stat_name.description = intern(field.bytes()?, recording),
            _ => {}
        }
    }
    Ok(stat_name)
}

/// Turns metadata encoded in a name into stats, and gives the bare name. TraceMe events come split
/// already, but NVTX ranges do not.
fn decode_name(definition: &mut Definition, texts: &mut Interner) -> TextId {
    let title = texts.shared(definition.name);
    let (name, pairs) = traceme::decode(&title);
    if !title.ends_with('#') {
        return definition.name;
    }
    for (key, text) in pairs {
        let value = match StatValue::parse(text) {
            StatValue::Int(value) => Value::Int(value),
            StatValue::Uint(value) => Value::Uint(value),
            StatValue::Double(value) => Value::float(value),
            _ => Value::Text(texts.intern(text)),
        };
        definition.name_stats.push(Stat { key: texts.intern(key), value });
    }
    texts.intern(name)
}

fn add_blob(bytes: &[u8], recording: &mut Recording) -> u32 {
    recording.source.blobs.push(bytes.to_vec());
    recording.source.blobs.len() as u32 - 1
}

fn intern(text: &[u8], recording: &mut Recording) -> TextId {
    recording.texts.intern(&lossy(text, &mut recording.warnings))
}

pub(super) fn lossy<'a>(text: &'a [u8], warnings: &mut Warnings) -> Cow<'a, str> {
    let text = String::from_utf8_lossy(text);
    if matches!(text, Cow::Owned(_)) {
        warnings.add("invalid_utf8", 1, "Some text is not UTF-8. Its invalid bytes read as U+FFFD.");
    }
    text
}

pub(super) fn warn_of_unknown_id(warnings: &mut Warnings) {
    let message = "Some events or stats use ids that their plane does not define. \
                   Such a name or value reads as empty, and such a key as its number.";
    warnings.add("unknown_metadata", 1, message);
}
