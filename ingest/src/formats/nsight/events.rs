//! The tables that hold events.

use foldhash::HashMap;
use planedb_schema::{Kind, TextId};

use super::payloads::Payloads;
use super::rows::{Columns, Plan, Rows};
use super::{Reader, metadata, split_global_id};
use crate::Error;
use crate::formats::assemble::Role;
use crate::formats::sqlite::Table;

const NVTX: &str = "NVTX_EVENTS";

/// Reads every table of events, and gives the names of the other tables that have rows.
pub(super) fn read(reader: &mut Reader<'_>) -> Result<Vec<String>, Error> {
    let database = reader.database;
    let domains = nvtx_names(reader)?;
    let records = event_records(reader)?;
    let payloads = Payloads::read(reader)?;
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
        let plan = Plan {
            table,
            role,
            columns,
            strings: &reader.strings,
            domains: &domains,
            records: &records,
            payloads: &payloads,
        };
        database.scan_in_parallel(table, reader.assembler, || Rows::new(&plan), Rows::add, |_, _| ())?;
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
        // Some versions record only the moment at which a graph's node was made.
        "CUDA_GRAPH_NODE_EVENTS" => table.column("globalTid").map(|_| Role::Host)?,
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
            let (pid, tid) = split_global_id(row.int(thread).unwrap_or(0));
            let name = name.unwrap_or_default();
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
