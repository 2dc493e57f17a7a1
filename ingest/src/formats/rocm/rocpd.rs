//! Reads a rocpd database, which rocprofv3 writes by default since ROCm 7.
//!
//! Each process has a set of tables whose names end alike. A merged file has several sets, and their ids repeat. The
//! column `environment` holds the job's secrets, and is never read.

use foldhash::HashMap;
use planedb_schema::{Field, TextId, Value};
use rusqlite::types::ValueRef;

use super::process::{Agent, Allocation, Dispatch, Dispatches, Launch, Process, Span, Transfer};
use super::{host_role, kernel_name};
use crate::Error;
use crate::formats::assemble::{Assembler, Id, LineKey, PlaneKey, Role};
use crate::formats::sqlite::{Database, Ids, integer, text};

pub(in crate::formats) const NAME: &str = "rocpd";
const MAJOR_VERSION: &str = "3";

/// A row of the table `event`.
#[derive(Clone, Copy, Default)]
struct Event {
    category: TextId,
    /// What a call shares with its work.
    stack_id: i64,
    /// The text of a roctx range.
    message: Option<TextId>,
}

struct Reader<'a> {
    database: &'a Database<'a>,
    suffix: &'a str,
    assembler: &'a mut Assembler,
    process: Process,
    known: Known,
}

/// The tables that the others refer to by id.
#[derive(Default)]
struct Known {
    strings: Ids<TextId>,
    events: Ids<Event>,
    /// The OS's id of each thread.
    tids: HashMap<i64, i64>,
}

pub(super) fn read(database: &Database<'_>, assembler: &mut Assembler) -> Result<(), Error> {
    let suffixes = database.tables.iter().filter_map(|table| table.name.strip_prefix("rocpd_metadata"));
    let suffixes: Vec<_> = suffixes.collect();
    if suffixes.is_empty() {
        return Err(database.invalid("it has no table `rocpd_metadata`".to_owned()));
    }
    for suffix in suffixes {
        database.check_version(&format!("rocpd_metadata{suffix}"), &[MAJOR_VERSION])?;
        let (process, known) = Default::default();
        let mut reader = Reader { database, suffix, assembler: &mut *assembler, process, known };
        reader.read_descriptions()?;
        reader.read_regions()?;
        reader.read_dispatches()?;
        reader.read_memory()?;
        reader.read_samples()?;
        reader.process.finish(assembler);
    }
    Ok(())
}

fn json_field(cell: ValueRef<'_>, key: &str) -> Option<serde_json::Value> {
    let json = text(cell).filter(|json| json.len() > "{}".len())?;
    serde_json::from_slice::<serde_json::Value>(json).ok()?.get_mut(key).map(serde_json::Value::take)
}

impl Known {
    fn string(&self, id: ValueRef<'_>, assembler: &mut Assembler) -> TextId {
        let Some(id) = integer(id) else { return TextId::default() };
        self.strings.get(id).unwrap_or_else(|| assembler.unknown_string(id.cast_unsigned()))
    }

    fn event(&self, id: ValueRef<'_>) -> Event {
        integer(id).and_then(|id| self.events.get(id)).unwrap_or_default()
    }

    fn span(&self, [start, end, event]: [ValueRef<'_>; 3]) -> Span {
        Span { start: integer(start), end: integer(end), correlation: self.event(event).stack_id }
    }

    fn tid(&self, id: ValueRef<'_>) -> Option<i64> {
        integer(id).map(|id| self.tids.get(&id).copied().unwrap_or(id))
    }
}

impl Reader<'_> {
    fn select<const N: usize>(
        &mut self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut(&mut Self, [ValueRef<'_>; N]),
    ) -> Result<(), Error> {
        self.database.select(&format!("rocpd_{table}{}", self.suffix), columns, |cells| visit(self, cells))
    }

    fn intern(&mut self, cell: ValueRef<'_>) -> Option<TextId> {
        text(cell).filter(|text| !text.is_empty()).map(|text| self.assembler.lossy_text(text))
    }

    fn read_descriptions(&mut self) -> Result<(), Error> {
        self.select("string", ["id", "string"], |it, [id, string]| {
            let string = it.intern(string).unwrap_or_default();
            it.known.strings.insert(integer(id), string);
        })?;
        self.select("info_node", ["hostname"], |it, [host]| {
            let host = text(host).map(|host| String::from_utf8_lossy(host).into_owned());
            it.assembler.recording.host = it.assembler.recording.host.take().or(host);
        })?;
        // The command's arguments can hold secrets too.
        self.select("info_process", ["pid", "command"], |it, [pid, command]| {
            it.process.pid = integer(pid);
            let program = String::from_utf8_lossy(text(command).unwrap_or_default());
            let program = program.split_whitespace().next().unwrap_or_default().to_owned();
            it.assembler
                .places
                .plane_names
                .extend(integer(pid).map(|pid| (PlaneKey::Process(Id::Number(pid)), program)));
        })?;
        self.select("info_thread", ["id", "tid", "name"], |it, [id, tid, name]| {
            it.known.tids.extend(integer(id).zip(integer(tid)));
            if let Some((tid, name)) = integer(tid).zip(text(name)) {
                it.assembler.places.name_thread(it.process.pid.unwrap_or(0), tid, String::from_utf8_lossy(name).into());
            }
        })?;
        let columns = ["id", "type", "type_index", "product_name", "name", "extdata"];
        self.select("info_agent", columns, |it, [id, kind, number, product, architecture, more]| {
            let agent = Agent {
                gpu: integer(number).filter(|_| text(kind) == Some(b"GPU")),
                name: it.intern(product),
                architecture: it.intern(architecture),
                compute_units: json_field(more, "cu_count").and_then(|count| count.as_i64()),
            };
            it.process.agents.extend(integer(id).map(|id| (id, agent)));
        })?;
        self.select("event", ["id", "category_id", "stack_id", "extdata"], |it, [id, category, stack, more]| {
            let message = json_field(more, "message").and_then(|text| Some(it.assembler.text(text.as_str()?)));
            let event = Event {
                category: it.known.string(category, it.assembler),
                stack_id: integer(stack).unwrap_or(0),
                message,
            };
            it.known.events.insert(integer(id), event);
        })
    }

    fn read_regions(&mut self) -> Result<(), Error> {
        let mut arguments: HashMap<i64, Vec<(TextId, Value)>> = HashMap::default();
        self.select("arg", ["event_id", "name", "value"], |it, [event, name, value]| {
            let (Some(event), Some(key), Some(value)) = (integer(event), it.intern(name), text(value)) else { return };
            arguments.entry(event).or_default().push((key, it.assembler.number_or_text(value)));
        })?;
        let category_key = self.assembler.text("category");
        let Self { database, suffix, assembler, process, known } = self;
        database.select_in_parallel(
            (&format!("rocpd_region{suffix}"), ["tid", "name_id", "start", "end", "event_id"]),
            assembler,
            || (Process::with_pid(process.pid), HashMap::default()),
            |(process, roles), assembler, [tid, name, span @ ..]| {
                let Event { category, message, .. } = known.event(span[2]);
                let role = *roles.entry(category).or_insert_with(|| host_role(&assembler.recording.texts[category]));
                let name = message.filter(|_| role == Role::Nvtx).unwrap_or_else(|| known.string(name, assembler));
                process.sketch.begin(role, name);
                process.sketch.constant(category_key, Value::Text(category));
                for &(key, value) in integer(span[2]).and_then(|event| arguments.get(&event)).into_iter().flatten() {
                    process.sketch.stat(key, value);
                }
                process.add_host(assembler, known.tid(tid).unwrap_or(0), known.span(span));
            },
            |_, _| (),
        )
    }

    fn read_dispatches(&mut self) -> Result<(), Error> {
        let mut symbols = HashMap::default();
        let columns = ["id", "display_name", "kernel_name", "arch_vgpr_count", "accum_vgpr_count"];
        self.select("info_kernel_symbol", columns, |it, [id, shown, raw, registers, accumulators]| {
            let name = text(shown).filter(|name| !name.is_empty()).or(text(raw)).unwrap_or_default();
            let name = it.assembler.recording.warnings.lossy(name);
            let registers = integer(registers).map(|count| count.saturating_add(integer(accumulators).unwrap_or(0)));
            symbols.extend(integer(id).map(|id| (id, (it.assembler.text(kernel_name(&name)), registers))));
        })?;
        #[rustfmt::skip]
        let columns = [
            "start", "end", "event_id", "kernel_id", "agent_id", "queue_id", "stream_id", "group_segment_size",
            "private_segment_size", "graph_exec_id", "graph_node_id", "grid_size_x", "grid_size_y", "grid_size_z",
            "workgroup_size_x", "workgroup_size_y", "workgroup_size_z",
        ];
        let Self { database, suffix, assembler, process, known } = self;
        database.select_in_parallel(
            (&format!("rocpd_kernel_dispatch{suffix}"), columns),
            assembler,
            Dispatches::default,
            |dispatches, assembler, [start, end, event, rest @ ..]| {
                let [kernel, agent, queue, stream, shared_bytes, scratch_bytes, graph, node, sizes @ ..] =
                    rest.map(integer);
                let [kernel, agent, queue, stream] = [kernel, agent, queue, stream].map(|id| id.unwrap_or(0));
                let symbol = symbols.get(&kernel).copied();
                let (name, registers) =
                    symbol.unwrap_or_else(|| (assembler.unknown_string(kernel.cast_unsigned()), None));
                let [x, y, z, block @ ..] = sizes.map(|size| size.unwrap_or(1));
                let sizes = sizes[0].map(|_| [[x, y, z], block]);
                dispatches.push(Dispatch {
                    span: known.span([start, end, event]),
                    id: integer(event).unwrap_or(-1),
                    graph: [graph, node].map(|id| id.unwrap_or(0)),
                    launch: Launch { name, agent, queue, stream, sizes, shared_bytes, scratch_bytes, registers },
                });
            },
            |dispatches, adopt| process.dispatches.append(dispatches, adopt),
        )
    }

    fn read_memory(&mut self) -> Result<(), Error> {
        #[rustfmt::skip]
        let columns = [
            "start", "end", "event_id", "name_id", "size", "src_agent_id", "dst_agent_id", "stream_id", "graph_exec_id",
            "graph_node_id",
        ];
        self.select("memory_copy", columns, |it, [start, end, event, name, size, rest @ ..]| {
            let [from, to, stream, graph @ ..] = rest.map(|cell| integer(cell).unwrap_or(0));
            let span = it.known.span([start, end, event]);
            let direction = it.known.string(name, it.assembler);
            it.process.transfers.push(Transfer {
                span,
                direction,
                agents: [from, to],
                stream,
                bytes: integer(size),
                graph,
            });
        })?;
        let columns = ["start", "tid", "type", "agent_id", "address", "size"];
        self.select("memory_allocate", columns, |it, [start, tid, kind, agent, address, size]| {
            let Some(at) = integer(start) else { return it.assembler.recording.warnings.missing_times(1) };
            let bytes = integer(size).filter(|_| matches!(text(kind), Some(b"ALLOC" | b"REALLOC")));
            let address = integer(address).unwrap_or(0);
            it.process.allocations.push(Allocation {
                at,
                tid: it.known.tid(tid),
                agent: integer(agent),
                address,
                bytes,
            });
        })
    }

    /// A sample is a roctx mark, or the time of some counters' values. A value with no sample is a kernel's.
    fn read_samples(&mut self) -> Result<(), Error> {
        let mut counters = HashMap::default();
        self.select("info_pmc", ["id", "name", "agent_id"], |it, [id, name, agent]| {
            let gpu = integer(agent).and_then(|agent| it.process.agents.get(&agent)?.gpu);
            counters.extend(integer(id).map(|id| (id, (it.intern(name).unwrap_or_default(), gpu))));
        })?;
        let mut tracks = HashMap::default();
        self.select("track", ["id", "tid", "name_id"], |it, [id, tid, name]| {
            tracks.extend(integer(id).map(|id| (id, (it.known.tid(tid), it.known.string(name, it.assembler)))));
        })?;
        let mut by_id = Ids::default();
        let mut by_event = Ids::default();
        self.select("sample", ["id", "timestamp", "event_id", "track_id"], |it, [id, time, event, track]| {
            let Some(at) = integer(time) else { return it.assembler.recording.warnings.missing_times(1) };
            by_id.insert(integer(id), at);
            by_event.insert(integer(event), at);
            let Event { category, message, .. } = it.known.event(event);
            if host_role(&it.assembler.recording.texts[category]) == Role::Nvtx {
                let (tid, name) = integer(track).and_then(|id| tracks.get(&id).copied()).unwrap_or_default();
                it.process.sketch.begin(Role::Nvtx, message.unwrap_or(name));
                it.process.add_host(it.assembler, tid.unwrap_or(0), Span { start: Some(at), ..Span::default() });
            }
        })?;
        self.select("pmc_event", ["pmc_id", "value", "event_id", "sample_id"], |it, [counter, value, event, sample]| {
            let value = value.as_f64().ok().or(integer(value).map(|value| value as f64));
            let Some((&(name, gpu), value)) = integer(counter).and_then(|id| counters.get(&id)).zip(value) else {
                return;
            };
            let at = integer(sample).and_then(|id| by_id.get(id)).or_else(|| by_event.get(integer(event)?));
            let Some(at) = at else { return it.process.count(integer(event).unwrap_or(0), name, value) };
            let pid = it.process.pid;
            let plane = gpu.map_or(PlaneKey::Process(Id::Number(pid.unwrap_or(0))), |gpu| PlaneKey::Device(pid, gpu));
            let line = it.assembler.places.line(plane, LineKey::Other("Counters"));
            it.process.sketch.begin(Role::Counter, name);
            it.process.sketch.field(Field::Value, Some(Value::float(value)));
            it.assembler.add(line, &it.process.sketch, Some(at.into()), 0);
        })
    }
}
