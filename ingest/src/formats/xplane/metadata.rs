//! A plane's names: its event and stat metadata, whose ids mean nothing outside it.

use foldhash::{HashMap, HashSet};
use planedb_schema::xplane::{ENVIRONMENT_PLANE, PROFILE_START_STAT, SCOPE_STACK_PLANE};
use planedb_schema::{Definition, Plane, PlaneSource, Stat, StatName, TextId, Value};

use super::events::{RawStat, RawValue};
use super::outline::PlaneOutline;
use super::roles::PlaneRole;
use crate::formats::stats::Stats;
use crate::formats::traceme;
use crate::formats::wire::{Fields, Result};
use crate::recording::{Recording, Warnings};

/// Numeric stats that decide what an event means, and so belong to its shape and not in a slot.
const SHAPING_STATS: [&str; 5] = ["program_id", "_pt", "_ct", "_r", "_a"];

pub(super) struct Metadata {
    pub index: u32,
    pub role: PlaneRole,
    stat_names: HashMap<i64, TextId>,
    /// The ids of [`SHAPING_STATS`].
    shaping: HashSet<i64>,
    /// Each event metadata id's definition, and its name without encoded metadata.
    pub definitions: HashMap<i64, (u32, TextId)>,
    /// The profile's start, if this is the plane that says.
    pub profile_start_ns: Option<i64>,
    /// Whether stat ids stand for themselves.
    ids_are_keys: bool,
}

impl Metadata {
    /// Adds a plane's metadata to the recording, and the plane too unless it continues the last one.
    pub(super) fn read(outline: &PlaneOutline<'_>, continues: bool, recording: &mut Recording) -> Result<Self> {
        let name = recording.warnings.lossy(outline.name).into_owned();
        let stat_names = outline.stat_metadata.iter().map(|&(id, message)| read_stat_name(id, message, recording));
        let stat_names: Vec<_> = stat_names.collect::<Result<_>>()?;
        let shaping = stat_names.iter().filter(|it| SHAPING_STATS.contains(&&recording.texts[it.name]));
        let mut plane = Self {
            index: recording.planes.len() as u32 - u32::from(continues),
            role: PlaneRole::of(&name),
            stat_names: stat_names.iter().map(|it| (it.id, it.name)).collect(),
            shaping: shaping.map(|it| it.id).collect(),
            definitions: HashMap::default(),
            profile_start_ns: None,
            ids_are_keys: name == SCOPE_STACK_PLANE,
        };

        for &(id, message) in &outline.event_metadata {
            let mut definition = plane.read_definition(id, message, recording)?;
            // TraceMe events come with their metadata split off, but NVTX ranges do not.
            let name = traceme::decode_into(definition.name, &mut definition.name_stats, &mut recording.texts);
            plane.definitions.insert(id, (recording.source.definitions.len() as u32, name));
            recording.source.definitions.push(definition);
        }

        let stats = outline.stats.iter().map(|message| Ok(plane.stat(&RawStat::parse(message)?, recording)));
        let stats: Vec<_> = stats.collect::<Result<_>>()?;
        let by_name = Stats::new(&stats, &recording.texts);
        plane.profile_start_ns =
            by_name.constant(PROFILE_START_STAT).filter(|&start| start > 0 && name == ENVIRONMENT_PLANE);
        let pid = by_name.constant("process_id");
        let device = plane.role.device();
        if let Some(source) = recording.source.planes.last_mut().filter(|_| continues) {
            source.stats.extend(stats);
            source.stat_names.extend(stat_names);
        } else {
            recording.add_plane(Plane { name, pid, device }, PlaneSource { id: outline.id, stats, stat_names });
        }
        Ok(plane)
    }

    #[inline]
    pub(super) fn shapes_events(&self, stat_id: i64) -> bool {
        self.shaping.contains(&stat_id)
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
            RawValue::Text(text) => Value::Text(recording.intern_lossy(text)),
            RawValue::Bytes(bytes) => Value::Bytes(recording.add_blob(bytes)),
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
                2 => definition.name = recording.intern_lossy(field.bytes()?),
                3 => definition.payload = Some(recording.add_blob(field.bytes()?)),
                4 => definition.display_name = recording.intern_lossy(field.bytes()?),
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
            2 => stat_name.name = recording.intern_lossy(field.bytes()?),
            3 => stat_name.description = recording.intern_lossy(field.bytes()?),
            _ => {}
        }
    }
    Ok(stat_name)
}

pub(super) fn warn_of_unknown_id(warnings: &mut Warnings) {
    let message = "Some events or stats use ids that their plane does not define. \
                   Such a name or value reads as empty, and such a key as its number.";
    warnings.add("unknown_metadata", 1, message);
}
