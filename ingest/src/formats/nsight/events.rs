//! The tables that hold events.

use foldhash::HashMap;
use planedb_schema::{Field, Kind, TextId, Value};
use rusqlite::types::ValueRef;

use super::database::{Row, Table};
use super::{Reader, metadata, split_global_id};
use crate::Error;
use crate::formats::assemble::{Assembler, Role, Sketch};

const NVTX: &str = "NVTX_EVENTS";

/// CUPTI's names for the values of `copyKind`, and Nsight's for unified memory after them.
const COPIES: [&str; 14] =
    ["unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP", "HtoD", "DtoH", "DtoD"];
const SYNCS: [&str; 5] = ["Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"];

/// The columns that do not become stats under their own names.
const CONSUMED: [&str; 18] = [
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
/// The columns that hold ids of strings.
const STRINGS: [&str; 3] = ["shortName", "mangledName", "jsonTextId"];

/// Reads every table of events, and gives the names of the other tables that have rows.
pub(super) fn read(reader: &mut Reader<'_>) -> Result<Vec<String>, Error> {
    let database = reader.database;
    let (domains, records) = (nvtx_names(reader)?, event_records(reader)?);
    let mut tables: Vec<_> = database.tables.iter().collect();
    // Equal spans nest in this order: ranges, then CUDA calls, then the calls that those make.
    tables.sort_by_key(|table| (table.name != NVTX, table.name.starts_with("OSRT")));
    let mut unread = Vec::new();
    for table in tables {
        let Some(role) = role_of(table) else {
            unread.extend(database.has_rows(table)?.then(|| table.name.clone()));
            continue;
        };
        let columns = Columns::new(table, reader.assembler);
        let (assembler, strings) = (&mut *reader.assembler, &reader.strings);
        let (sketch, names, last_line) = Default::default();
        let mut rows = Rows {
            table,
            role,
            columns,
            assembler,
            strings,
            domains: &domains,
            records: &records,
            sketch,
            names,
            last_line,
        };
        database.scan(table, |row| rows.add(row))?;
    }
    metadata::describe_devices(reader).map(|()| unread)
}

fn role_of(table: &Table) -> Option<Role> {
    table.column("start")?;
    Some(match table.name.trim_start_matches("CUPTI_ACTIVITY_KIND_") {
        "KERNEL" => Role::Device(Kind::Kernel),
        "MEMCPY" => Role::Device(Kind::Memcpy),
        "MEMSET" => Role::Device(Kind::Memset),
        "SYNCHRONIZATION" => Role::Device(Kind::Sync),
        "GRAPH_TRACE" => Role::Device(Kind::Graph),
        "RUNTIME" | "DRIVER" => Role::Call,
        NVTX => Role::Nvtx,
        // Calls to the system, MPI, cuDNN and the like, and the profiler's overhead.
        _ => table.column("end").and(table.column("globalTid")).map(|_| Role::Host)?,
    })
}

/// Names the threads that NVTX names, and gives the name of each process's domains.
fn nvtx_names(reader: &mut Reader<'_>) -> Result<HashMap<(i64, i64), TextId>, Error> {
    const THREAD_NAME: i64 = 39;
    const DOMAIN_CREATE: i64 = 75;
    let Reader { database, assembler, strings } = reader;
    let mut domains = HashMap::default();
    database.scan_named(
        NVTX,
        ["eventType", "globalTid", "domainId", "text", "textId"],
        |row, [kind, thread, domain, text, id]| {
            let Some(kind @ (THREAD_NAME | DOMAIN_CREATE)) = row.int(kind) else { return };
            let name =
                row.text(text).map(|text| assembler.lossy_text(text)).or_else(|| strings.get(&row.int(id)?).copied());
            let ((pid, tid), name) = (split_global_id(row.int(thread).unwrap_or(0)), name.unwrap_or_default());
            if kind == THREAD_NAME {
                assembler.places.name_thread(pid, tid, assembler.recording.texts[name].to_owned());
            } else {
                domains.insert((pid, row.int(domain).unwrap_or(0)), name);
            }
        },
    )?;
    Ok(domains)
}

/// Each recording of a CUDA event as its process, event, correlation id and stream, sorted.
fn event_records(reader: &Reader<'_>) -> Result<Vec<[i64; 4]>, Error> {
    let mut records = Vec::new();
    let columns = ["globalPid", "eventId", "correlationId", "streamId"];
    reader.database.scan_named("CUPTI_ACTIVITY_KIND_CUDA_EVENT", columns, |row, columns| {
        let [process, event, correlation, stream] = columns.map(|column| row.int(column).unwrap_or(0));
        records.push([split_global_id(process).0, event, correlation, stream]);
    })?;
    records.sort_unstable();
    Ok(records)
}

/// Where a table keeps each thing.
struct Columns {
    times: [Option<usize>; 2],
    /// The thread or the process, then the device and the stream.
    place: [Option<usize>; 3],
    /// The name as text, and as a string's id.
    name: [Option<usize>; 2],
    /// The variety of NVTX record, copy or sync.
    variety: Option<usize>,
    /// An NVTX domain, or the CUDA event that a sync waits for.
    subject: Option<usize>,
    fields: Vec<(Field, usize)>,
    sizes: [Option<usize>; 6],
    shared: [Option<usize>; 2],
    /// Each other column, its key, and whether it holds the id of a string.
    stats: Vec<(usize, TextId, bool)>,
}

impl Columns {
    fn new(table: &Table, assembler: &mut Assembler) -> Self {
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
            fields: fields.into_iter().filter_map(|(field, name)| Some((field, table.column(name)?))).collect(),
            sizes: ["gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"].map(|name| table.column(name)),
            shared: ["staticSharedMemory", "dynamicSharedMemory"].map(|name| table.column(name)),
            stats: stats
                .map(|(column, name)| (column, assembler.text(name), STRINGS.contains(&name.as_str())))
                .collect(),
        }
    }
}

/// Reads the rows of one table.
struct Rows<'a> {
    table: &'a Table,
    role: Role,
    columns: Columns,
    assembler: &'a mut Assembler,
    strings: &'a HashMap<i64, TextId>,
    domains: &'a HashMap<(i64, i64), TextId>,
    records: &'a [[i64; 4]],
    sketch: Sketch,
    /// The name for each string's id or variety that has been met.
    names: HashMap<(Option<i64>, Option<i64>), TextId>,
    last_line: Option<([Option<i64>; 3], u32)>,
}

impl Rows<'_> {
    #[inline]
    fn add(&mut self, row: Row<'_>) {
        const MARKS: [i64; 2] = [34, 65];
        const RANGES: [i64; 4] = [59, 60, 70, 71];
        let variety = row.int(self.columns.variety);
        let is_range = self.role == Role::Nvtx && variety.is_none_or(|variety| RANGES.contains(&variety));
        if self.role == Role::Nvtx && !is_range && variety.is_none_or(|variety| !MARKS.contains(&variety)) {
            return;
        }
        let place = self.columns.place.map(|column| row.int(column));
        let name = self.name(row, variety);
        self.sketch.begin(self.role, name);
        self.add_values(row, place[0].map_or(0, |id| split_global_id(id).0));

        let (line, shape) = (self.line(place), self.assembler.shape(&self.sketch));
        let [start, end] = self.columns.times.map(|column| row.int(column));
        match (start, end) {
            (Some(start), None) if is_range => {
                self.assembler.open([0; 4], start.into(), line, shape, &self.sketch.numbers)
            }
            _ => {
                let dur_ns = start.zip(end).map_or(0, |(start, end)| end.saturating_sub(start));
                self.assembler.push(line, shape, &self.sketch.numbers, start.map(i128::from), dur_ns);
                self.assembler.recording.warnings.missing_times(usize::from(start.is_none()));
            }
        }
    }

    #[inline]
    fn line(&mut self, place: [Option<i64>; 3]) -> u32 {
        if let Some((_, line)) = self.last_line.filter(|(last, _)| *last == place) {
            return line;
        }
        let [owner, device, stream] = place;
        let line = match (self.role, owner.map(split_global_id)) {
            (Role::Device(_), owner) => {
                self.assembler.places.stream(owner.map(|(pid, _)| pid), device.unwrap_or(0), stream)
            }
            (_, owner) => self.assembler.places.thread(owner.map_or(0, |it| it.0), owner.map_or(0, |it| it.1)),
        };
        self.last_line.insert((place, line)).1
    }

    #[inline]
    fn name(&mut self, row: Row<'_>, variety: Option<i64>) -> TextId {
        if let Some(text) = row.text(self.columns.name[0]).filter(|text| !text.is_empty()) {
            return self.assembler.lossy_text(text);
        }
        let id = row.int(self.columns.name[1]);
        *self.names.entry((id, variety)).or_insert_with(|| {
            let word =
                |words: &[&'static str]| variety.and_then(|it| words.get(it as usize)).copied().unwrap_or(words[0]);
            let recording = &mut self.assembler.recording;
            let name = match (self.role, id) {
                (Role::Device(Kind::Memcpy), _) => format!("Memcpy {}", word(&COPIES)),
                (Role::Device(Kind::Memset), _) => "Memset".to_owned(),
                (Role::Device(Kind::Sync), _) => word(&SYNCS).to_owned(),
                (Role::Device(Kind::Graph), _) => "Graph".to_owned(),
                (Role::Nvtx, None) => String::new(),
                (_, None) => self.table.name.clone(),
                (role, Some(id)) => match self.strings.get(&id) {
                    Some(&name) if role == Role::Call => without_version(&recording.texts[name]).to_owned(),
                    Some(&name) => return name,
                    None => recording.warnings.unknown_string(id.cast_unsigned()),
                },
            };
            recording.texts.intern(&name)
        })
    }

    #[inline]
    fn add_values(&mut self, row: Row<'_>, pid: i64) {
        let Self { columns, sketch, assembler, .. } = self;
        for &(column, key, is_string) in &columns.stats {
            match row.get(Some(column)) {
                ValueRef::Null => {}
                ValueRef::Integer(id) if is_string => {
                    sketch.stat(key, self.strings.get(&id).map_or(Value::Int(id), |&it| Value::Text(it)))
                }
                ValueRef::Integer(value) => sketch.stat(key, Value::Int(value)),
                other => sketch.stat(key, metadata::value(other, &mut assembler.recording)),
            }
        }
        for &(field, column) in &columns.fields {
            sketch.field(field, row.int(Some(column)).map(Value::Int));
        }
        match self.role {
            Role::Device(Kind::Kernel) if columns.sizes[0].is_some() => {
                let sizes = columns.sizes.map(|column| row.int(column).unwrap_or(1));
                sketch.launch_shape(&sizes[..3], &sizes[3..]);
                let shared = columns.shared.iter().filter_map(|&column| row.int(column)).reduce(i64::saturating_add);
                sketch.field(Field::SharedBytes, shared.map(Value::Int));
            }
            Role::Nvtx => {
                if let Some(&domain) = row.int(columns.subject).and_then(|domain| self.domains.get(&(pid, domain))) {
                    sketch.stat(assembler.text("domain"), Value::Text(domain));
                }
            }
            Role::Device(Kind::Sync) => {
                let correlation = sketch.key.shape.field(Field::CorrelationId, &sketch.numbers).as_i64().unwrap_or(0);
                let event = row.int(columns.subject).unwrap_or(-1);
                let earlier =
                    &self.records[..self.records.partition_point(|it| *it < [pid, event, correlation, i64::MIN])];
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
