//! Reads rocprofv3's CSV files. Those of one process come joined end to end, so each line of column names starts a table.
//!
//! A set of files must be of one process, and its columns must be separated by commas. The `*_stats.csv` files are not
//! read.

mod tables;

use foldhash::HashMap;
use planedb_schema::{TextId, Value};

use self::tables::Column::{self, *};
use self::tables::{Problem, ROUNDED, Row, Stretch, Table, TableKind};
use super::process::{Agent, Allocation, Dispatch, Launch, Process, Span, Transfer};
use super::{ROCPROFV3, host_role, kernel_name};
use crate::Error;
use crate::content::Content;
use crate::formats::assemble::{Adopt, Assembler, Role};
use crate::formats::chrome::without_byte_order_mark;
use crate::recording::Recording;

pub(in crate::formats) const TITLE: &str = "rocprofv3 CSV file";
/// A spreadsheet keeps 15 digits of a number, so it rounds times from here on.
const ROUNDED_FROM: i64 = 1_000_000_000_000_000;
/// If at least this many long timestamps all end in 0, a spreadsheet has rounded them.
const TIMES_THAT_SHOW_ROUNDING: usize = 8;
/// Keeps a GPU that a file names by its own number apart from the agents' numbers.
const GPU_NUMBERS_FROM: i64 = 1 << 32;

#[derive(Default)]
struct Reader {
    process: Process,
    /// What `rocpd convert` names the process by.
    guid: Option<Vec<u8>>,
    /// The agent that each GPU is.
    gpus: Vec<i64>,
    /// The kernels that the table of counters lists. They are used only if no kernel trace has them too.
    counted: HashMap<i64, Dispatch>,
    /// How many times are long enough for a spreadsheet to round, and how many of those do not end in 0.
    long_times: [usize; 2],
    /// The role of each domain of calls.
    roles: HashMap<TextId, Role>,
}

pub(in crate::formats) fn has_header(head: &[u8]) -> bool {
    let line = without_byte_order_mark(head).trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next();
    let line = line.unwrap_or_default().to_ascii_lowercase();
    let has = |name| crate::formats::contains(&line, name);
    has("start_timestamp") && has("end_timestamp")
        || has("agent_type") && has("node_id")
        || has("counter_name") && has("dispatch_id")
}

pub(in crate::formats) fn read(parts: &[Content]) -> Result<Recording, Error> {
    let invalid = |problem| Error::Invalid { format: TITLE, problem };
    let mut reader = Reader::default();
    let mut assembler = Assembler::default();
    for part in parts {
        for table in tables::find(part).map_err(invalid)? {
            reader.read(&table, &mut assembler).map_err(invalid)?;
        }
        part.release(part);
    }
    let Reader { mut process, counted, long_times: [long, exact], .. } = reader;
    if long >= TIMES_THAT_SHOW_ROUNDING && exact == 0 {
        return Err(invalid(format!("every time ends in 0: {ROUNDED}")));
    }
    if !counted.is_empty() {
        process.dispatches.complete(counted);
    }
    process.finish(&mut assembler);
    Ok(assembler.finish(ROCPROFV3))
}

fn intern(assembler: &mut Assembler, row: Row<'_>, column: Column) -> Option<TextId> {
    row.text(column).map(|text| assembler.lossy_text(text))
}

impl Reader {
    fn read(&mut self, table: &Table<'_>, assembler: &mut Assembler) -> Result<(), Problem> {
        let Some((first, rest)) = table.stretches.split_first() else { return Ok(()) };
        self.read_stretch(table, first, assembler)?;
        // Once the process is known, a row of these tables does not depend on the rows before it.
        let knows_process =
            (self.process.pid.is_some() || !table.has(Pid)) && (self.guid.is_some() || !table.has(Guid));
        if !(rest.len() > 1 && knows_process && matches!(table.kind, TableKind::Kernels | TableKind::Calls)) {
            return rest.iter().try_for_each(|stretch| self.read_stretch(table, stretch, assembler));
        }
        let known = self.fork();
        let read = |stretch: &Stretch<'_>, assembler: &mut Assembler| {
            let mut fork = known.fork();
            fork.read_stretch(table, stretch, assembler).map(|()| fork)
        };
        assembler.in_parallel(rest, read, |fork, adopt| self.absorb(fork, adopt))
    }

    /// A reader for another thread, which knows the process and its GPUs.
    fn fork(&self) -> Self {
        let process = Process::with_pid(self.process.pid);
        Self { process, guid: self.guid.clone(), gpus: self.gpus.clone(), ..Self::default() }
    }

    fn absorb(&mut self, fork: Self, adopt: Adopt<'_>) {
        self.process.dispatches.append(fork.process.dispatches, adopt);
        for (id, unlisted) in fork.process.agents {
            self.process.agents.entry(id).or_insert(unlisted);
        }
        self.long_times = [0, 1].map(|index| self.long_times[index] + fork.long_times[index]);
    }

    fn read_stretch(
        &mut self,
        table: &Table<'_>,
        stretch: &Stretch<'_>,
        assembler: &mut Assembler,
    ) -> Result<(), Problem> {
        table.read(stretch, |row| match table.kind {
            TableKind::Counters => self.counter(assembler, row),
            TableKind::Kernels => self.dispatch(assembler, row).map(|it| self.process.dispatches.push(it)),
            TableKind::Calls => self.call(assembler, row),
            TableKind::Copies => self.copy(assembler, row),
            TableKind::Allocations => self.allocation(row),
            TableKind::Agents => self.agent(assembler, row),
        })
    }

    fn span(&mut self, row: Row<'_>) -> Result<Span, Problem> {
        let span = Span { start: row.integer(Start)?, end: row.integer(End)?, correlation: row.or_zero(Correlation)? };
        for time in [span.start, span.end].into_iter().flatten().filter(|&time| time >= ROUNDED_FROM) {
            self.long_times[0] += 1;
            self.long_times[1] += usize::from(time % 10 != 0);
        }
        let pid = row.integer(Pid)?;
        self.process.pid = self.process.pid.or(pid);
        let is_other_guid = row.text(Guid).is_some_and(|guid| self.guid.get_or_insert_with(|| guid.into()) != guid);
        if is_other_guid || pid.is_some_and(|pid| Some(pid) != self.process.pid) {
            return Err("it is of a second process: give the database that these files were converted from".to_owned());
        }
        Ok(span)
    }

    /// An agent is written as `4` or `Agent 4`, or with `--agent-index type-relative` as `GPU 0`.
    fn agent_in(&mut self, row: Row<'_>, column: Column) -> Result<Option<i64>, Problem> {
        let number = row.parsed(column, |text| text.rsplit(' ').next()?.parse::<u32>().ok())?.map(i64::from);
        let Some(gpu) = number.filter(|_| row.text(column).is_some_and(|text| text.starts_with(b"GPU"))) else {
            return Ok(number);
        };
        let id = self.gpus.get(gpu as usize).copied().unwrap_or(GPU_NUMBERS_FROM + gpu);
        let unlisted = Agent { gpu: Some(gpu), name: None, architecture: None, compute_units: None };
        self.process.agents.entry(id).or_insert(unlisted);
        Ok(Some(id))
    }

    fn dispatch(&mut self, assembler: &mut Assembler, row: Row<'_>) -> Result<Dispatch, Problem> {
        let name = assembler.recording.warnings.lossy(row.text(Kernel).unwrap_or_default());
        let size = |column| row.integer(column).map(|size| size.unwrap_or(1));
        let sizes = [[size(GridX)?, size(GridY)?, size(GridZ)?], [size(BlockX)?, size(BlockY)?, size(BlockZ)?]];
        let accumulators = row.or_zero(Accumulators)?;
        Ok(Dispatch {
            span: self.span(row)?,
            id: row.or_zero(DispatchId)?,
            graph: [0; 2],
            launch: Launch {
                name: assembler.text(kernel_name(&name)),
                agent: self.agent_in(row, AgentId)?.unwrap_or(0),
                queue: row.or_zero(Queue)?,
                stream: row.or_zero(Stream)?,
                sizes: row.text(GridX).and(row.text(BlockX)).map(|_| sizes),
                shared_bytes: row.integer(Shared)?,
                scratch_bytes: row.integer(Scratch)?,
                registers: row.integer(Registers)?.map(|count| count.saturating_add(accumulators)),
            },
        })
    }

    fn counter(&mut self, assembler: &mut Assembler, row: Row<'_>) -> Result<(), Problem> {
        let dispatch = self.dispatch(assembler, row)?;
        self.counted.insert(dispatch.id, dispatch);
        if let Some((name, value)) =
            intern(assembler, row, CounterName).zip(row.parsed(CounterValue, |it| it.parse().ok())?)
        {
            self.process.count(dispatch.id, name, value);
        }
        Ok(())
    }

    fn call(&mut self, assembler: &mut Assembler, row: Row<'_>) -> Result<(), Problem> {
        let span = self.span(row)?;
        let [domain, name] = [Domain, Function].map(|column| intern(assembler, row, column).unwrap_or_default());
        let role = *self.roles.entry(domain).or_insert_with(|| host_role(&assembler.recording.texts[domain]));
        self.process.sketch.begin(role, name);
        self.process.sketch.constant(assembler.text("category"), Value::Text(domain));
        self.process.add_host(assembler, row.or_zero(Tid)?, span);
        Ok(())
    }

    fn copy(&mut self, assembler: &mut Assembler, row: Row<'_>) -> Result<(), Problem> {
        let transfer = Transfer {
            span: self.span(row)?,
            direction: intern(assembler, row, Direction).unwrap_or_default(),
            agents: [self.agent_in(row, Source)?, self.agent_in(row, Destination)?].map(|agent| agent.unwrap_or(0)),
            stream: row.or_zero(Stream)?,
            ..Transfer::default()
        };
        self.process.transfers.push(transfer);
        Ok(())
    }

    fn allocation(&mut self, row: Row<'_>) -> Result<(), Problem> {
        let address = row.parsed(Address, |text| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok())?;
        let allocation = Allocation {
            at: self.span(row)?.start.ok_or("it has no Start_Timestamp")?,
            tid: row.integer(Tid)?,
            agent: self.agent_in(row, AgentId)?,
            address: address.unwrap_or(0).cast_signed(),
            bytes: row.integer(Size)?.filter(|_| row.text(Operation).is_some_and(|it| it.ends_with(b"ALLOCATE"))),
        };
        self.process.allocations.push(allocation);
        Ok(())
    }

    /// The agents come in order, so a GPU's number is that of the GPUs before it.
    fn agent(&mut self, assembler: &mut Assembler, row: Row<'_>) -> Result<(), Problem> {
        let id = row.or_zero(Node)?;
        let gpu = (row.text(AgentType) == Some(b"GPU")).then_some(self.gpus.len() as i64);
        self.gpus.extend(gpu.map(|_| id));
        let agent = Agent {
            gpu,
            name: intern(assembler, row, Product),
            architecture: intern(assembler, row, Architecture),
            compute_units: row.integer(ComputeUnits)?,
        };
        self.process.agents.insert(id, agent);
        Ok(())
    }
}
