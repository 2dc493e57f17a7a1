//! Reads the database of rocmProfileData's tracer. One file can hold many processes.

use foldhash::HashMap;
use planedb_schema::{Field, Kind, TextId, Value};
use rusqlite::types::ValueRef;

use super::{copy_name, in_blocks};
use crate::Error;
use crate::formats::assemble::{Assembler, Id, LineKey, PlaneKey, Role, Sketch};
use crate::formats::sqlite::{Database, Ids, integer, text};

pub(in crate::formats) const NAME: &str = "rpd";

/// What device work takes from the call that launched it.
#[derive(Clone, Copy, Default)]
struct Call {
    pid: Option<i64>,
    counts_threads: bool,
}

struct Reader<'a> {
    database: &'a Database<'a>,
    assembler: &'a mut Assembler,
    strings: Ids<TextId>,
    calls: Ids<Call>,
}

pub(super) fn read(database: &Database<'_>, assembler: &mut Assembler) -> Result<(), Error> {
    database.check_version("rocpd_metadata", &["1", "2", "3"])?;
    let strings = read_strings(database, "rocpd_string", assembler)?;
    let mut reader = Reader { database, assembler, strings, calls: Ids::default() };
    let pid = reader.read_calls()?;
    reader.read_work()?;
    reader.read_monitor(pid)
}

fn read_strings(database: &Database<'_>, table: &str, assembler: &mut Assembler) -> Result<Ids<TextId>, Error> {
    let mut strings = Ids::default();
    database.select(table, ["id", "string"], |[id, string]| {
        strings.insert(integer(id), assembler.lossy_text(text(string).unwrap_or_default()));
    })?;
    Ok(strings)
}

fn look_up(strings: &Ids<TextId>, id: ValueRef<'_>, assembler: &mut Assembler) -> TextId {
    let Some(id) = integer(id) else { return TextId::default() };
    strings.get(id).unwrap_or_else(|| assembler.unknown_string(id.cast_unsigned()))
}

/// PyTorch's operators arrive as ranges, with names such as `aten::copy_`.
fn role_of_range(title: &str) -> Role {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let is_operator = title.split_once("::").is_some_and(|(namespace, name)| is_word(namespace) && is_word(name));
    if is_operator || title.starts_with("autograd::engine::") { Role::Operator } else { Role::Nvtx }
}

/// The tracer's own overhead is among the rows, with names such as `ApiTable::writeRows`.
fn role_of_call(name: &str) -> Role {
    if ["hip", "cu", "hsa_", "nccl", "rccl"].iter().any(|api| name.starts_with(api)) { Role::Call } else { Role::Host }
}

fn add(assembler: &mut Assembler, line: u32, sketch: &Sketch, start: ValueRef<'_>, end: ValueRef<'_>) {
    let dur_ns = integer(start).zip(integer(end)).map_or(0, |(start, end)| end.saturating_sub(start));
    assembler.add(line, sketch, integer(start).map(i128::from), dur_ns);
    assembler.recording.warnings.missing_times(usize::from(integer(start).is_none()));
}

/// What the reader of some calls has found so far.
#[derive(Default)]
struct Calls {
    sketch: Sketch,
    roles: HashMap<(TextId, TextId), Role>,
    first_pid: Option<i64>,
    /// Those that can launch work, each with its id.
    launches: Vec<(Option<i64>, Call)>,
}

impl Reader<'_> {
    /// Gives the first call's process.
    fn read_calls(&mut self) -> Result<Option<i64>, Error> {
        let database = self.database;
        // From schema 3 on, a call's arguments have a table of their own.
        let unique =
            database.table("rocpd_ustring").map(|it| read_strings(database, &it.name, self.assembler)).transpose()?;
        let [range, arguments_key, takes_threads] =
            ["UserMarker", "args", "hipExtModuleLaunchKernel"].map(|text| self.assembler.text(text));
        let mut first_pid = None;
        let strings = &self.strings;
        database.select_in_parallel(
            ("rocpd_api", ["id", "pid", "tid", "start", "end", "apiName_id", "args_id"]),
            self.assembler,
            Calls::default,
            |Calls { sketch, roles, first_pid, launches }, assembler, [id, pid, tid, start, end, name, arguments]| {
                let name = look_up(strings, name, assembler);
                let arguments = look_up(unique.as_ref().unwrap_or(strings), arguments, assembler);
                let texts = &assembler.recording.texts;
                if name == range {
                    let role = *roles.entry((name, arguments)).or_insert_with(|| role_of_range(&texts[arguments]));
                    sketch.begin(role, arguments);
                } else {
                    sketch.begin(*roles.entry((name, name)).or_insert_with(|| role_of_call(&texts[name])), name);
                    if !texts[arguments].is_empty() {
                        sketch.constant(arguments_key, Value::Text(arguments));
                    }
                }
                if sketch.key.role == Role::Call {
                    sketch.field(Field::CorrelationId, integer(id).map(Value::Int));
                    launches.push((integer(id), Call { pid: integer(pid), counts_threads: name == takes_threads }));
                }
                *first_pid = first_pid.or(integer(pid));
                let line = assembler.places.thread(integer(pid).unwrap_or(0), integer(tid).unwrap_or(0));
                add(assembler, line, sketch, start, end);
            },
            |found, _| {
                first_pid = first_pid.or(found.first_pid);
                found.launches.into_iter().for_each(|(id, call)| self.calls.insert(id, call));
            },
        )?;
        Ok(first_pid)
    }

    fn read_work(&mut self) -> Result<(), Error> {
        let database = self.database;
        let mut launches = Ids::default();
        database
            .select("rocpd_api_ops", ["op_id", "api_id"], |[op, call]| launches.insert(integer(op), integer(call)))?;
        let mut sizes = Ids::default();
        let columns =
            ["api_ptr_id", "groupSegmentSize", "gridX", "gridY", "gridZ", "workgroupX", "workgroupY", "workgroupZ"];
        database.select("rocpd_kernelapi", columns, |[call, shared, rest @ ..]| {
            sizes.insert(integer(call), (integer(shared), rest.map(|size| integer(size).unwrap_or(1))));
        })?;
        let mut bytes = Ids::default();
        database.select("rocpd_copyapi", ["api_ptr_id", "size"], |[call, size]| {
            bytes.insert(integer(call), integer(size))
        })?;
        let mut counters: HashMap<i64, Vec<_>> = HashMap::default();
        database.select("rocpd_counter", ["op_id", "name_id", "value"], |[op, name, value]| {
            let value = value.as_f64().ok().or(integer(value).map(|value| value as f64));
            let name = look_up(&self.strings, name, self.assembler);
            integer(op)
                .zip(value)
                .into_iter()
                .for_each(|(op, value)| counters.entry(op).or_default().push((name, value)));
        })?;

        let Self { assembler, strings, calls, .. } = self;
        let columns = ["id", "gpuId", "queueId", "start", "end", "description_id", "opType_id"];
        database.select_in_parallel(
            ("rocpd_op", columns),
            assembler,
            <(Sketch, HashMap<_, _>)>::default,
            |(sketch, kinds), assembler, [id, gpu, queue, start, end, name, kind]| {
                let kind = look_up(strings, kind, assembler);
                let (kind, default_name) = *kinds.entry(kind).or_insert_with(|| kind_of(kind, assembler));
                let name = Some(look_up(strings, name, assembler));
                let name = name.filter(|&name| kind == Kind::Kernel && !assembler.recording.texts[name].is_empty());
                sketch.begin(Role::Device(kind), name.unwrap_or(default_name));
                for &(name, value) in integer(id).and_then(|id| counters.get(&id)).into_iter().flatten() {
                    sketch.stat(name, Value::float(value));
                }
                let launch = integer(id).and_then(|id| launches.get(id)).flatten();
                let call = launch.and_then(|id| calls.get(id)).unwrap_or_default();
                sketch.field(Field::CorrelationId, launch.map(Value::Int));
                match (kind, launch.and_then(|id| sizes.get(id))) {
                    (Kind::Kernel, Some((shared, [x, y, z, block @ ..]))) => {
                        let grid = if call.counts_threads { in_blocks([x, y, z], block) } else { [x, y, z] };
                        sketch.launch_shape(&grid, &block);
                        sketch.field(Field::SharedBytes, shared.map(Value::Int));
                    }
                    (Kind::Memcpy, _) => {
                        sketch.field(Field::Bytes, launch.and_then(|id| bytes.get(id)?).map(Value::Int))
                    }
                    _ => {}
                }
                let line = assembler.places.stream(call.pid, integer(gpu).unwrap_or(0), integer(queue));
                add(assembler, line, sketch, start, end);
            },
            |_, _| (),
        )
    }

    /// The monitor numbers the GPUs differently from the kernels, so its samples name their GPU and lie on the process.
    fn read_monitor(&mut self, pid: Option<i64>) -> Result<(), Error> {
        let columns = ["deviceType", "deviceId", "monitorType", "start", "value"];
        let mut sketch = Sketch::default();
        self.database.select("rocpd_monitor", columns, |[kind, device, metric, start, value]| {
            let [kind, metric] = [kind, metric].map(|cell| String::from_utf8_lossy(text(cell).unwrap_or_default()));
            let name = self.assembler.text(&format!("{kind} {} {metric}", integer(device).unwrap_or(0)));
            let value = text(value).map(|text| self.assembler.number_or_text(text)).or(integer(value).map(Value::Int));
            sketch.begin(Role::Counter, name);
            match value {
                Some(text @ Value::Text(_)) => sketch.constant(self.assembler.text("value"), text),
                number => sketch.field(Field::Value, number),
            }
            let plane = PlaneKey::Process(Id::Number(pid.unwrap_or(0)));
            let line = self.assembler.places.line(plane, LineKey::Other("Counters"));
            add(self.assembler, line, &sketch, start, start);
        })
    }
}

/// The kind of an op's type, and the name of one that has none. A `Task` is a kernel of a graph.
fn kind_of(op_type: TextId, assembler: &mut Assembler) -> (Kind, TextId) {
    let (kind, name) = match &assembler.recording.texts[op_type] {
        "KernelExecution" | "Task" | "Kernel" | "ConcurrentKernel" => return (Kind::Kernel, op_type),
        "FillBuffer" | "Memset" => (Kind::Memset, "Memset"),
        copy if copy.starts_with("Copy") || copy == "Memcpy" => (Kind::Memcpy, copy_name(copy).0),
        // Barriers and markers only order a queue.
        _ => return (Kind::Sync, op_type),
    };
    (kind, assembler.text(name))
}
