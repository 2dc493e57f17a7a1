//! Turns the records of one process into events. Device work waits until all are known, since agents, counters and the
//! use of streams come in other tables or files.

use std::collections::BTreeMap;
use std::convert::Infallible;

use foldhash::HashMap;
use indexmap::IndexSet;
use planedb_schema::{Field, Kind, Stat, TextId, Value};
use rayon::prelude::*;

use super::{copy_name, copy_role, in_blocks};
use crate::formats::assemble::{Adopt, Assembler, Id, LineKey, PlaneKey, Role, Sketch, fork_count};

/// A shorter list of dispatches is not worth a thread.
const MIN_DISPATCHES_IN_A_PIECE: usize = 1 << 14;

/// When something ran, and the id that ties it to its call. 0 is no id.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub correlation: i64,
}

/// One run of a kernel.
#[derive(Clone, Copy)]
pub(super) struct Dispatch<L = Launch> {
    pub span: Span,
    /// The id that its counters are found by.
    pub id: i64,
    /// The graph and the node that it is a replay of. 0 is none.
    pub graph: [i64; 2],
    pub launch: L,
}

/// What many dispatches have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Launch {
    pub name: TextId,
    pub agent: i64,
    pub queue: i64,
    pub stream: i64,
    /// The grid in threads, and the block.
    pub sizes: Option<[[i64; 3]; 2]>,
    pub shared_bytes: Option<i64>,
    pub scratch_bytes: Option<i64>,
    pub registers: Option<i64>,
}

/// Dispatches in order, with each distinct [`Launch`] held once.
#[derive(Default)]
pub(super) struct Dispatches {
    launches: IndexSet<Launch, foldhash::fast::RandomState>,
    all: Vec<Dispatch<usize>>,
}

impl Dispatches {
    #[inline]
    pub(super) fn push(&mut self, Dispatch { span, id, graph, launch }: Dispatch) {
        self.all.push(Dispatch { span, id, graph, launch: self.launches.insert_full(launch).0 });
    }

    /// Adds those that a fork of the assembler has read.
    pub(super) fn append(&mut self, other: Self, adopt: Adopt<'_>) {
        let launches = other.launches.into_iter().map(|launch| Launch { name: adopt(launch.name), ..launch });
        let places = Vec::from_iter(launches.map(|launch| self.launches.insert_full(launch).0));
        self.all.par_extend(other.all.into_par_iter().map(|it| Dispatch { launch: places[it.launch], ..it }));
    }

    /// Adds those of `more` whose ids are new, and sorts all by id.
    pub(super) fn complete(&mut self, mut more: HashMap<i64, Dispatch>) {
        self.all.iter().for_each(|dispatch| _ = more.remove(&dispatch.id));
        more.into_values().for_each(|dispatch| self.push(dispatch));
        self.all.sort_by_key(|dispatch| dispatch.id);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Transfer {
    pub span: Span,
    /// Such as `MEMORY_COPY_HOST_TO_DEVICE`.
    pub direction: TextId,
    /// Where it reads, and where it writes.
    pub agents: [i64; 2],
    pub stream: i64,
    pub bytes: Option<i64>,
    pub graph: [i64; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Allocation {
    pub at: i64,
    pub tid: Option<i64>,
    pub agent: Option<i64>,
    pub address: i64,
    /// `None` for a free, whose size is that of the allocation at its address.
    pub bytes: Option<i64>,
}

/// A CPU or a GPU.
pub(super) struct Agent {
    /// Its number among the GPUs, if it is one.
    pub gpu: Option<i64>,
    pub name: Option<TextId>,
    pub architecture: Option<TextId>,
    pub compute_units: Option<i64>,
}

#[derive(Default)]
pub(super) struct Process {
    pub pid: Option<i64>,
    pub agents: HashMap<i64, Agent>,
    pub dispatches: Dispatches,
    pub transfers: Vec<Transfer>,
    pub allocations: Vec<Allocation>,
    /// For each dispatch's id, each counter's sum over the hardware's instances.
    counters: HashMap<i64, BTreeMap<u32, f64>>,
    pub sketch: Sketch,
}

fn add(assembler: &mut Assembler, line: u32, sketch: &mut Sketch, span: Span) {
    if matches!(sketch.key.role, Role::Call | Role::Device(_)) {
        sketch.field(Field::CorrelationId, (span.correlation != 0).then_some(Value::Int(span.correlation)));
    }
    let dur_ns = span.start.zip(span.end).map_or(0, |(start, end)| end.saturating_sub(start));
    assembler.add(line, sketch, span.start.map(i128::from), dur_ns);
    assembler.recording.warnings.missing_times(usize::from(span.start.is_none()));
}

impl Process {
    pub(super) fn with_pid(pid: Option<i64>) -> Self {
        Self { pid, ..Self::default() }
    }

    /// Adds the host event that `sketch` shows.
    pub(super) fn add_host(&mut self, assembler: &mut Assembler, tid: i64, span: Span) {
        let line = assembler.places.thread(self.pid.unwrap_or(0), tid);
        add(assembler, line, &mut self.sketch, span);
    }

    pub(super) fn count(&mut self, dispatch: i64, counter: TextId, value: f64) {
        *self.counters.entry(dispatch).or_default().entry(counter.0).or_default() += value;
    }

    /// Without a table of agents, a GPU goes by its agent's number, which counts the CPUs too.
    fn device(&self, agent: i64) -> i64 {
        self.agents.get(&agent).and_then(|it| it.gpu).unwrap_or(agent)
    }

    pub(super) fn finish(mut self, assembler: &mut Assembler) {
        // Streams are known only if HIP's calls were traced. Otherwise all is on stream 0, and only queues keep order.
        let launches = || self.dispatches.launches.iter();
        let queue = launches().next().map(|first| first.queue);
        let by_queue = launches().all(|it| it.stream == 0) && launches().any(|it| Some(it.queue) != queue);
        let used: std::collections::BTreeSet<_> = launches().map(|it| it.agent).collect();
        self.add_dispatches(assembler, by_queue);
        self.add_transfers(assembler, by_queue);
        self.add_allocations(assembler);
        for agent in used.iter().filter_map(|id| self.agents.get(id)) {
            let stats = [
                ("name", agent.name.map(Value::Text)),
                ("device_vendor", Some(Value::Text(assembler.text("AMD")))),
                ("architecture", agent.architecture.map(Value::Text)),
                ("core_count", agent.compute_units.map(Value::Int)),
            ];
            let stats =
                stats.into_iter().filter_map(|(key, value)| Some(Stat { value: value?, key: assembler.text(key) }));
            let stats = stats.collect();
            assembler.places.plane_stats.extend(agent.gpu.map(|gpu| (PlaneKey::Device(self.pid, gpu), stats)));
        }
    }

    fn add_dispatches(&self, assembler: &mut Assembler, by_queue: bool) {
        let [queue, scratch, graph, node] =
            ["queue", "scratch bytes", "graph id", "graph node id"].map(|key| assembler.text(key));
        let Dispatches { launches, all } = &self.dispatches;
        let add_all = |dispatches: &&[Dispatch<usize>], assembler: &mut Assembler| {
            let mut sketch = Sketch::default();
            for dispatch in *dispatches {
                let launch = &launches[dispatch.launch];
                sketch.begin(Role::Device(Kind::Kernel), launch.name);
                sketch.constant(queue, Value::Int(launch.queue));
                launch.scratch_bytes.into_iter().for_each(|bytes| sketch.constant(scratch, Value::Int(bytes)));
                add_graph(&mut sketch, [graph, node], dispatch.graph);
                for (&counter, &value) in self.counters.get(&dispatch.id).into_iter().flatten() {
                    sketch.stat(TextId(counter), Value::float(value));
                }
                sketch.field(Field::Registers, launch.registers.map(Value::Int));
                sketch.field(Field::SharedBytes, launch.shared_bytes.map(Value::Int));
                launch.sizes.into_iter().for_each(|[grid, block]| sketch.launch_shape(&in_blocks(grid, block), &block));
                let stream = if by_queue { launch.queue } else { launch.stream };
                let line = assembler.places.stream(self.pid, self.device(launch.agent), Some(stream));
                add(assembler, line, &mut sketch, dispatch.span);
            }
            Ok::<_, Infallible>(())
        };
        let pieces = Vec::from_iter(all.chunks(all.len().div_ceil(fork_count()).max(MIN_DISPATCHES_IN_A_PIECE)));
        let Ok(()) = assembler.in_parallel(&pieces, add_all, |(), _| ());
    }

    fn add_transfers(&mut self, assembler: &mut Assembler, by_queue: bool) {
        let graph_keys = ["graph id", "graph node id"].map(|key| assembler.text(key));
        let mut sketch = Sketch::default();
        let mut known = HashMap::default();
        for transfer in &self.transfers {
            let (name, role, is_at_destination) = *known.entry(transfer.direction).or_insert_with(|| {
                let (name, is_at_destination) = copy_name(&assembler.recording.texts[transfer.direction]);
                (assembler.text(name), copy_role(name), is_at_destination)
            });
            sketch.begin(role, name);
            add_graph(&mut sketch, graph_keys, transfer.graph);
            sketch.field(Field::Bytes, transfer.bytes.map(Value::Int));
            let device = PlaneKey::Device(self.pid, self.device(transfer.agents[usize::from(is_at_destination)]));
            let line = match role {
                Role::Device(_) if by_queue => assembler.places.line(device, LineKey::Other("Copies")),
                Role::Device(_) => assembler.places.stream_on(device, Some(transfer.stream)),
                _ => assembler.places.line(self.plane(), LineKey::Other("Copies")),
            };
            add(assembler, line, &mut sketch, transfer.span);
        }
    }

    fn plane(&self) -> PlaneKey {
        PlaneKey::Process(Id::Number(self.pid.unwrap_or(0)))
    }

    /// Gives samples in the form of PyTorch's allocator, with a running total for each agent.
    fn add_allocations(&mut self, assembler: &mut Assembler) {
        let [name, unmatched, allocator, total, change, address] =
            ["[memory]", "Free", "allocator_name", "Total Allocated", "Bytes", "Addr"].map(|key| assembler.text(key));
        let mut sketch = Sketch::default();
        let mut alive = HashMap::default();
        let mut totals: HashMap<Option<i64>, (TextId, i64)> = HashMap::default();
        self.allocations.sort_by_key(|allocation| allocation.at);
        for allocation in &self.allocations {
            let found = match allocation.bytes {
                Some(bytes) => {
                    let (_, before) = alive.insert(allocation.address, (allocation.agent, bytes)).unwrap_or_default();
                    Some((allocation.agent, bytes.saturating_sub(before)))
                }
                None => alive.remove(&allocation.address).map(|(agent, bytes)| (agent, bytes.saturating_neg())),
            };
            sketch.begin(if found.is_some() { Role::Counter } else { Role::Host }, found.map_or(unmatched, |_| name));
            sketch.stat(address, Value::Int(allocation.address));
            if let Some((agent, bytes)) = found {
                let (label, sum) = totals.entry(agent).or_insert_with(|| (assembler.text(&self.allocator(agent)), 0));
                *sum = sum.saturating_add(bytes);
                sketch.constant(allocator, Value::Text(*label));
                sketch.stat(change, Value::Int(bytes));
                sketch.stat(total, Value::Int(*sum));
                sketch.field(Field::Value, Some(Value::Int(*sum)));
            }
            let line = allocation.tid.map_or(LineKey::Other("Counters"), |tid| LineKey::Thread(Id::Number(tid)));
            let line = assembler.places.line(self.plane(), line);
            assembler.add(line, &sketch, Some(allocation.at.into()), 0);
        }
    }

    fn allocator(&self, agent: Option<i64>) -> String {
        match agent.map(|id| (id, self.agents.get(&id))) {
            Some((_, Some(Agent { gpu: Some(gpu), .. }))) => format!("hip:{gpu}"),
            Some((id, Some(_))) => format!("host, agent {id}"),
            Some((id, None)) => format!("agent {id}"),
            None => "unknown agent".to_owned(),
        }
    }
}

fn add_graph(sketch: &mut Sketch, keys: [TextId; 2], ids: [i64; 2]) {
    if ids[0] != 0 {
        keys.into_iter().zip(ids).for_each(|(key, id)| sketch.stat(key, Value::Int(id)));
    }
}
