//! Converts one row of a table to one event.

use foldhash::HashMap;
use planedb_schema::records::{COPY_KINDS, SYNC_NAMES};
use planedb_schema::{Field, Kind, TextId, Value};
use rusqlite::types::ValueRef;

use super::payloads::{Payloads, Target};
use super::{metadata, split_global_id};
use crate::formats::assemble::{Assembler, Role, Sketch};
use crate::formats::sqlite::{Row, Table};

/// The columns that do not become stats under their own names.
const CONSUMED: [&str; 19] = [
    "binaryData",
    "start",
    "end",
    "globalTid",
    "globalPid",
    "deviceId",
    "streamId",
    "correlationId",
    "demangledName",
    "text",
    "textId",
    "nameId",
    "bytes",
    "gridX",
    "gridY",
    "gridZ",
    "blockX",
    "blockY",
    "blockZ",
];
/// The columns that take few values. They stay in the shape, and cost each event nothing.
const STEADY: [&str; 16] = [
    "cacheConfig",
    "contextId",
    "copyKind",
    "domainId",
    "dstKind",
    "dynamicSharedMemory",
    "eventClass",
    "eventType",
    "greenContextId",
    "launchType",
    "localMemoryPerThread",
    "nestingLevel",
    "registersPerThread",
    "sharedMemoryLimitConfig",
    "srcKind",
    "staticSharedMemory",
];
/// The columns that hold ids of strings.
const STRINGS: [&str; 3] = ["shortName", "mangledName", "jsonTextId"];

/// The positions of the columns that have a particular meaning.
pub(super) struct Columns {
    times: [Option<usize>; 2],
    /// The thread or the process, then the device and the stream.
    place: [Option<usize>; 3],
    /// The name as text, and as a string's id.
    name: [Option<usize>; 2],
    /// The variety of NVTX record, copy or sync.
    variety: Option<usize>,
    /// An NVTX domain, or the CUDA event that a sync waits for.
    subject: Option<usize>,
    /// An NVTX payload as bytes, and as JSON.
    payload: [Option<usize>; 2],
    fields: Vec<(Field, usize)>,
    sizes: [Option<usize>; 6],
    shared: [Option<usize>; 2],
    /// Each other column, its key, and what its integers are.
    stats: Vec<(usize, TextId, Integers)>,
}

#[derive(Clone, Copy)]
enum Integers {
    Strings,
    Steady,
    /// The value goes in a slot, unless it is 0. Most values are 0, and those stay in the shape.
    Varying,
}

impl Integers {
    fn of(column: &str) -> Self {
        match column {
            _ if STRINGS.contains(&column) => Self::Strings,
            _ if STEADY.contains(&column) => Self::Steady,
            _ => Self::Varying,
        }
    }
}

impl Columns {
    pub(super) fn new(table: &Table, assembler: &mut Assembler) -> Self {
        let first = |names: &[&str]| names.iter().find_map(|name| table.column(name));
        let fields = [
            (Field::CorrelationId, "correlationId"),
            (Field::Bytes, "bytes"),
            (Field::Registers, "registersPerThread"),
        ];
        let stats = table.columns.iter().enumerate().filter(|(_, name)| !CONSUMED.contains(&name.as_str()));
        Self {
            times: ["start", "end"].map(|name| table.column(name)),
            place: [first(&["globalTid", "globalPid"]), table.column("deviceId"), table.column("streamId")],
            name: [table.column("text"), first(&["demangledName", "textId", "nameId", "shortName"])],
            variety: first(&["eventType", "copyKind", "syncType"]),
            subject: first(&["domainId", "eventId"]),
            payload: ["binaryData", "jsonText"].map(|name| table.column(name)),
            fields: fields.into_iter().filter_map(|(field, name)| Some((field, table.column(name)?))).collect(),
            sizes: ["gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"].map(|name| table.column(name)),
            shared: ["staticSharedMemory", "dynamicSharedMemory"].map(|name| table.column(name)),
            stats: stats.map(|(column, name)| (column, assembler.text(name), Integers::of(name))).collect(),
        }
    }
}

/// What the readers of one table share.
pub(super) struct Plan<'a> {
    pub table: &'a Table,
    pub role: Role,
    pub columns: Columns,
    pub strings: &'a HashMap<i64, TextId>,
    pub domains: &'a HashMap<(i64, i64), TextId>,
    pub records: &'a [[i64; 4]],
    pub payloads: &'a Payloads,
}

/// Reads some rows of one table.
pub(super) struct Rows<'a> {
    plan: &'a Plan<'a>,
    sketch: Sketch,
    /// The name for each string's id or variety that has been met.
    names: HashMap<(Option<i64>, Option<i64>), TextId>,
    last_line: Option<([Option<i64>; 3], u32)>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(plan: &'a Plan<'a>) -> Self {
        Self { plan, sketch: Sketch::default(), names: HashMap::default(), last_line: None }
    }

    #[inline]
    pub(super) fn add(&mut self, assembler: &mut Assembler, row: Row<'_>) {
        const MARKS: [i64; 2] = [34, 65];
        const RANGES: [i64; 4] = [59, 60, 70, 71];
        let variety = row.int(self.plan.columns.variety);
        let is_range = self.plan.role == Role::Nvtx && variety.is_none_or(|variety| RANGES.contains(&variety));
        if self.plan.role == Role::Nvtx && !is_range && variety.is_none_or(|variety| !MARKS.contains(&variety)) {
            return;
        }
        let place = self.plan.columns.place.map(|column| row.int(column));
        let name = self.name(assembler, row, variety);
        self.sketch.begin(self.plan.role, name);
        self.add_values(assembler, row, place[0].map_or(0, |id| split_global_id(id).0));

        let line = self.line(assembler, place);
        let shape = assembler.shape(&self.sketch);
        let [start, end] = self.plan.columns.times.map(|column| row.int(column));
        match (start, end) {
            (Some(start), None) if is_range => assembler.open([0; 4], start.into(), line, shape, &self.sketch.numbers),
            _ => {
                let dur_ns = start.zip(end).map_or(0, |(start, end)| end.saturating_sub(start));
                assembler.push(line, shape, &self.sketch.numbers, start.map(i128::from), dur_ns);
                assembler.recording.warnings.missing_times(usize::from(start.is_none()));
            }
        }
    }

    #[inline]
    fn line(&mut self, assembler: &mut Assembler, place: [Option<i64>; 3]) -> u32 {
        if let Some((_, line)) = self.last_line.filter(|(last, _)| *last == place) {
            return line;
        }
        let [owner, device, stream] = place;
        let line = match (self.plan.role, owner.map(split_global_id)) {
            (Role::Device(_), owner) => assembler.places.stream(owner.map(|(pid, _)| pid), device.unwrap_or(0), stream),
            (_, owner) => assembler.places.thread(owner.map_or(0, |it| it.0), owner.map_or(0, |it| it.1)),
        };
        self.last_line.insert((place, line)).1
    }

    #[inline]
    fn name(&mut self, assembler: &mut Assembler, row: Row<'_>, variety: Option<i64>) -> TextId {
        if let Some(text) = row.text(self.plan.columns.name[0]).filter(|text| !text.is_empty()) {
            return assembler.lossy_text(text);
        }
        let id = row.int(self.plan.columns.name[1]);
        *self.names.entry((id, variety)).or_insert_with(|| {
            let word =
                |words: &[&'static str]| variety.and_then(|it| words.get(it as usize)).copied().unwrap_or(words[0]);
            let recording = &mut assembler.recording;
            let name = match (self.plan.role, id) {
                (Role::Device(Kind::Memcpy), _) => format!("Memcpy {}", word(&COPY_KINDS)),
                (Role::Device(Kind::Memset), _) => "Memset".to_owned(),
                (Role::Device(Kind::Sync), _) => word(&SYNC_NAMES).to_owned(),
                (Role::Device(Kind::Graph), _) => "Graph".to_owned(),
                (Role::Nvtx, None) => String::new(),
                (_, None) => self.plan.table.name.clone(),
                (role, Some(id)) => match self.plan.strings.get(&id) {
                    Some(&name) if role == Role::Call => without_version(&recording.texts[name]).to_owned(),
                    Some(&name) => return name,
                    None => recording.warnings.unknown_string(id.cast_unsigned()),
                },
            };
            recording.texts.intern(&name)
        })
    }

    #[inline]
    fn add_values(&mut self, assembler: &mut Assembler, row: Row<'_>, pid: i64) {
        let columns = &self.plan.columns;
        let sketch = &mut self.sketch;
        for &(column, key, integers) in &columns.stats {
            match (row.get(Some(column)), integers) {
                (ValueRef::Null, _) => {}
                (ValueRef::Integer(id), Integers::Strings) => {
                    sketch.stat(key, self.plan.strings.get(&id).map_or(Value::Int(id), |&text| Value::Text(text)));
                }
                (ValueRef::Integer(value @ 0), _) | (ValueRef::Integer(value), Integers::Steady) => {
                    sketch.constant(key, Value::Int(value))
                }
                (ValueRef::Integer(value), _) => sketch.stat(key, Value::Int(value)),
                (other, _) => sketch.stat(key, metadata::value(other, &mut assembler.recording)),
            }
        }
        for &(field, column) in &columns.fields {
            sketch.field(field, row.int(Some(column)).map(Value::Int));
        }
        match self.plan.role {
            Role::Device(Kind::Kernel) if columns.sizes[0].is_some() => {
                let sizes = columns.sizes.map(|column| row.int(column).unwrap_or(1));
                sketch.launch_shape(&sizes[..3], &sizes[3..]);
                let shared = columns.shared.iter().filter_map(|&column| row.int(column)).reduce(i64::saturating_add);
                sketch.field(Field::SharedBytes, shared.map(Value::Int));
            }
            Role::Nvtx => {
                if let Some(&domain) = row.int(columns.subject).and_then(|domain| self.plan.domains.get(&(pid, domain)))
                {
                    sketch.stat(assembler.text("domain"), Value::Text(domain));
                }
                let mut target = Target { sketch, assembler, strings: self.plan.strings };
                match columns.payload.map(|column| row.text(column)) {
                    [Some(blob), _]
                        if self.plan.payloads.decode(blob, row.int(columns.subject).unwrap_or(0), &mut target) => {}
                    [Some(blob), _] => {
                        assembler.recording.warnings.undecoded_payload();
                        sketch.stat(assembler.text("binaryData"), Value::Bytes(assembler.recording.add_blob(blob)));
                    }
                    [None, Some(json)] => self.plan.payloads.decode_json(json, &mut target),
                    [None, None] => {}
                }
            }
            Role::Device(Kind::Sync) => {
                let correlation = sketch.key.shape.field(Field::CorrelationId, &sketch.numbers).as_i64().unwrap_or(0);
                let event = row.int(columns.subject).unwrap_or(-1);
                let earlier = &self.plan.records
                    [..self.plan.records.partition_point(|it| *it < [pid, event, correlation, i64::MIN])];
                if let Some(&[.., record, stream]) = earlier.last().filter(|it| it[..2] == [pid, event]) {
                    assembler.add_wait(sketch, stream, record);
                }
            }
            _ => {}
        }
    }
}

/// Strips the ending of `cudaLaunchKernel_v7000`. That of `cuMemAlloc_v2` is part of the name.
fn without_version(call: &str) -> &str {
    let is_version = |version: &str| version.len() >= 4 && version.bytes().all(|byte| byte.is_ascii_digit());
    call.rsplit_once("_v").filter(|(_, version)| is_version(version)).map_or(call, |(name, _)| name)
}
