//! The size and memory limits of a database.

use std::sync::LazyLock;
use std::time::Duration;

/// The usual peak memory for each event of a long trace, while it is linked and stored.
pub(crate) const BYTES_FOR_AN_EVENT: u64 = 170;

/// The memory of the machine, or of the container if that is less.
static MEMORY: LazyLock<u64> = LazyLock::new(|| {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory).max(1 << 28)
});

pub(crate) fn memory() -> u64 {
    *MEMORY
}

/// The size and memory limits of a [`Database`](crate::Database). `planedb serve --help` lists the defaults.
///
/// Two further limits are fixed by the stack: JSON may nest 128 deep, and SQL 50. A trace's call stacks may have any
/// depth. Beside the two memory budgets, the store caches up to 512 MiB of footers and names, and timelines cache up to
/// half of `query_memory`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of a trace or an archive, decompressed.
    pub trace_bytes: u64,
    /// Files in an archive.
    pub files: u64,
    /// Events in a trace.
    pub events: u64,
    /// Bytes of one name or stat.
    pub string_bytes: u64,
    /// Traces that wait for more parts.
    pub open_traces: usize,
    /// The bytes of memory that concurrent ingests share. An ingest waits until its share is free, and one that needs
    /// more than the whole budget runs alone. With a [`SpillingAllocator`](crate::SpillingAllocator), that ingest keeps
    /// the rest in temporary files.
    pub ingest_memory: u64,
    /// Bytes of a SQL statement.
    pub sql_bytes: usize,
    /// Operators and keywords in a SQL statement.
    pub sql_operators: usize,
    /// How long a query may run. More than nine minutes counts as nine, since a deleted trace's files last ten.
    pub query_time: Duration,
    /// The bytes of memory that concurrent queries share.
    pub query_memory: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let ingest = planedb_ingest::Limits::default();
        let query = planedb_query::Limits::default();
        Self {
            trace_bytes: ingest.bytes,
            files: ingest.files,
            events: if crate::spill::is_possible() { ingest.events } else { *MEMORY / BYTES_FOR_AN_EVENT },
            string_bytes: ingest.string_bytes,
            open_traces: 10_000,
            ingest_memory: *MEMORY / 2,
            sql_bytes: query.sql_bytes,
            sql_operators: query.sql_operators,
            query_time: query.time,
            query_memory: *MEMORY / 3,
        }
    }
}

impl Limits {
    pub(crate) fn of_ingest(&self) -> planedb_ingest::Limits {
        // Rows and strings have 31 bits for their positions.
        let [events, string_bytes] = [self.events, self.string_bytes].map(|limit| limit.min(i32::MAX as u64));
        planedb_ingest::Limits { bytes: self.trace_bytes, files: self.files, events, string_bytes }
    }

    pub(crate) fn of_queries(&self) -> planedb_query::Limits {
        planedb_query::Limits {
            time: self.query_time.min(planedb_storage::GRACE - Duration::from_secs(60)),
            memory_bytes: self.query_memory.try_into().unwrap_or(usize::MAX),
            sql_bytes: self.sql_bytes,
            sql_operators: self.sql_operators,
        }
    }
}
