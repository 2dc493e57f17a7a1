//! Reads rocprofv3's `*_results.json`. Its `command` and `config` can hold secrets, and are not read.

mod long_arrays;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use planedb_schema::{TextId, Value};
use rayon::prelude::*;
use serde::Deserialize;

use super::process::{Agent, Allocation, Dispatch, Launch, Process, Span, Transfer};
use super::{ROCPROFV3, host_role, kernel_name};
use crate::Error;
use crate::content::Content;
use crate::formats::assemble::{Assembler, Role};
use crate::formats::chrome::without_byte_order_mark;
use crate::recording::Recording;

pub(in crate::formats) const TITLE: &str = "rocprofv3 JSON file";
const GPU: i64 = 2;

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "rocprofiler-sdk-tool")]
    processes: Vec<Output>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    metadata: Metadata,
    agents: Vec<AgentInfo>,
    counters: Vec<Counter>,
    strings: Strings,
    kernel_symbols: Vec<Symbol>,
    callback_records: Callbacks,
    buffer_records: BTreeMap<String, Records>,
}

/// The records of one table, in the chunks in which they were parsed.
#[derive(Default, Deserialize)]
#[serde(from = "Vec<Record>")]
struct Records(Vec<Vec<Record>>);

impl From<Vec<Record>> for Records {
    fn from(records: Vec<Record>) -> Self {
        Self(vec![records])
    }
}

impl Records {
    fn iter(&self) -> impl Iterator<Item = &Record> {
        self.0.iter().flatten()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    pid: Option<i64>,
    node: Node,
}

#[derive(Default, Deserialize)]
struct Node {
    hostname: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Handle {
    handle: u64,
}

impl Handle {
    fn id(self) -> i64 {
        self.handle.cast_signed()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AgentInfo {
    id: Handle,
    #[serde(rename = "type")]
    kind: i64,
    logical_node_type_id: Option<i64>,
    name: Option<String>,
    product_name: Option<String>,
    cu_count: Option<i64>,
}

#[derive(Deserialize)]
struct Counter {
    id: Handle,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Strings {
    buffer_records: Vec<Operations>,
    marker_api: Vec<Message>,
}

#[derive(Deserialize)]
struct Operations {
    kind: String,
    operations: Vec<String>,
}

/// The text of the roctx range with this correlation id.
#[derive(Deserialize)]
struct Message {
    key: i64,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Symbol {
    kernel_id: i64,
    formatted_kernel_name: String,
    arch_vgpr_count: Option<i64>,
    accum_vgpr_count: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Callbacks {
    counter_collection: Vec<Collection>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Collection {
    dispatch_data: Record,
    records: Vec<Reading>,
}

#[derive(Deserialize)]
struct Reading {
    counter_id: Handle,
    value: f64,
}

/// The members of all kinds of record.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    kind: usize,
    operation: usize,
    thread_id: Option<i64>,
    correlation_id: Correlation,
    start_timestamp: Option<i64>,
    end_timestamp: Option<i64>,
    stream_id: Handle,
    dispatch_info: Option<Box<DispatchInfo>>,
    src_agent_id: Handle,
    dst_agent_id: Handle,
    agent_id: Handle,
    #[serde(alias = "allocation_size")]
    bytes: Option<i64>,
    address: Option<Box<serde_json::Value>>,
}

#[derive(Default, Deserialize)]
struct Correlation {
    internal: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DispatchInfo {
    agent_id: Handle,
    queue_id: Handle,
    kernel_id: i64,
    dispatch_id: i64,
    private_segment_size: Option<i64>,
    group_segment_size: Option<i64>,
    workgroup_size: Option<Size>,
    grid_size: Option<Size>,
}

#[derive(Clone, Copy, Deserialize)]
struct Size {
    x: i64,
    y: i64,
    z: i64,
}

pub(in crate::formats) fn has_signature(head: &[u8]) -> bool {
    let members = without_byte_order_mark(head).trim_ascii_start().strip_prefix(b"{");
    members.is_some_and(|members| members.trim_ascii_start().starts_with(b"\"rocprofiler-sdk-tool\""))
}

pub(in crate::formats) fn read(parts: &[Content]) -> Result<Recording, Error> {
    let mut assembler = Assembler::default();
    for part in parts {
        let invalid = |error: serde_json::Error| {
            let cause = if error.is_eof() { "it is cut short: " } else { "" };
            Error::Invalid { format: TITLE, problem: format!("{cause}{error}") }
        };
        let text = assembler.recording.warnings.lossy(without_byte_order_mark(part));
        let document = long_arrays::parse(&text).map_or_else(|| serde_json::from_str(&text), Ok).map_err(invalid)?;
        part.release(part);
        document.processes.into_iter().for_each(|output| output.add(&mut assembler));
    }
    Ok(assembler.finish(ROCPROFV3))
}

impl Record {
    fn span(&self) -> Span {
        Span { start: self.start_timestamp, end: self.end_timestamp, correlation: self.correlation_id.internal }
    }

    /// Reads an address, which different releases write as a number, as hexadecimal text, or as an object that holds
    /// either.
    fn address(&self) -> Option<i64> {
        let address = self.address.as_deref()?;
        let address = address.as_object().and_then(|it| it.values().next()).unwrap_or(address);
        let in_text = || u64::from_str_radix(address.as_str()?.trim_start_matches("0x"), 16).ok();
        address.as_u64().or_else(in_text).map(u64::cast_signed)
    }
}

impl Output {
    fn add(self, assembler: &mut Assembler) {
        let mut process = Process::with_pid(self.metadata.pid);
        assembler.recording.host = assembler.recording.host.take().or(self.metadata.node.hostname.clone());
        for agent in &self.agents {
            let [name, architecture] =
                [&agent.product_name, &agent.name].map(|it| it.as_ref().map(|it| assembler.text(it)));
            let gpu = agent.logical_node_type_id.filter(|_| agent.kind == GPU);
            process.agents.insert(agent.id.id(), Agent { gpu, name, architecture, compute_units: agent.cu_count });
        }
        self.add_dispatches(&mut process, assembler);
        self.add_others(&mut process, assembler);
        let records = self.buffer_records.into_values().flat_map(|records| records.0);
        Vec::from_iter(records).into_par_iter().for_each(drop);
        process.finish(assembler);
    }

    /// With counters and no kernel trace, only the counters' records tell of the kernels.
    fn add_dispatches(&self, process: &mut Process, assembler: &mut Assembler) {
        let symbols: HashMap<_, _> = self.kernel_symbols.iter().map(|symbol| (symbol.kernel_id, symbol)).collect();
        let counters: HashMap<_, _> = self.counters.iter().map(|it| (it.id.handle, assembler.text(&it.name))).collect();
        let collections = &self.callback_records.counter_collection;
        let traced = self
            .buffer_records
            .get("kernel_dispatch")
            .into_iter()
            .flat_map(Records::iter)
            .map(|record| (record, &[][..]));
        let mut names: HashMap<i64, TextId> = HashMap::default();
        let mut seen = HashSet::default();
        for (record, readings) in traced.chain(collections.iter().map(|it| (&it.dispatch_data, &it.records[..]))) {
            let Some(launch) = &record.dispatch_info else { continue };
            for Reading { counter_id, value } in readings {
                let name = counters.get(&counter_id.handle).copied();
                process.count(
                    launch.dispatch_id,
                    name.unwrap_or_else(|| assembler.unknown_string(counter_id.handle)),
                    *value,
                );
            }
            if !collections.is_empty() && !seen.insert(launch.dispatch_id) {
                continue;
            }
            let symbol = symbols.get(&launch.kernel_id);
            let name = *names.entry(launch.kernel_id).or_insert_with(|| match symbol {
                Some(symbol) => assembler.text(kernel_name(&symbol.formatted_kernel_name)),
                None => assembler.unknown_string(launch.kernel_id.cast_unsigned()),
            });
            process.dispatches.push(Dispatch {
                span: record.span(),
                id: launch.dispatch_id,
                graph: [0; 2],
                launch: Launch {
                    name,
                    agent: launch.agent_id.id(),
                    queue: launch.queue_id.id(),
                    stream: record.stream_id.id(),
                    sizes: launch
                        .grid_size
                        .zip(launch.workgroup_size)
                        .map(|(a, b)| [a, b].map(|it| [it.x, it.y, it.z])),
                    shared_bytes: launch.group_segment_size,
                    scratch_bytes: launch.private_segment_size,
                    registers: symbol.and_then(|it| it.arch_vgpr_count?.checked_add(it.accum_vgpr_count)),
                },
            });
        }
    }

    fn add_others(&self, process: &mut Process, assembler: &mut Assembler) {
        let messages: HashMap<_, _> = self.strings.marker_api.iter().map(|it| (it.key, &it.value)).collect();
        let category_key = assembler.text("category");
        let mut known = HashMap::default();
        let mut unread = Vec::new();
        for (table, records) in self.buffer_records.iter().filter(|(table, _)| *table != "kernel_dispatch") {
            if records.iter().all(|record| record.start_timestamp.is_none()) {
                unread.extend(records.iter().next().map(|_| &**table));
                continue;
            }
            for record in records.iter() {
                let (role, category, name) = *known.entry((record.kind, record.operation)).or_insert_with(|| {
                    let kind = self.strings.buffer_records.get(record.kind);
                    let category = kind.map_or(table, |kind| &kind.kind);
                    let name = kind.and_then(|kind| kind.operations.get(record.operation)).unwrap_or(category);
                    (host_role(category), assembler.text(category), assembler.text(name))
                });
                match (&**table, record.start_timestamp.zip(record.address())) {
                    ("memory_copy", _) => process.transfers.push(Transfer {
                        span: record.span(),
                        direction: name,
                        agents: [record.src_agent_id.id(), record.dst_agent_id.id()],
                        stream: record.stream_id.id(),
                        bytes: record.bytes,
                        graph: [0; 2],
                    }),
                    ("memory_allocation", Some((at, address))) => {
                        let bytes = record.bytes.filter(|_| assembler.recording.texts[name].ends_with("ALLOCATE"));
                        let agent = Some(record.agent_id.id());
                        process.allocations.push(Allocation { at, tid: record.thread_id, agent, address, bytes });
                    }
                    _ => {
                        let message = messages.get(&record.correlation_id.internal).filter(|_| role == Role::Nvtx);
                        process.sketch.begin(role, message.map_or(name, |text| assembler.text(text)));
                        process.sketch.constant(category_key, Value::Text(category));
                        process.add_host(assembler, record.thread_id.unwrap_or(0), record.span());
                    }
                }
            }
        }
        assembler.recording.warnings.tables_not_read(&unread);
    }
}
