//! A memory budget that concurrent ingests share. An ingest waits until its share is free, and one that needs more
//! than the whole budget runs alone and [spills](crate::spill).

use parking_lot::{Condvar, Mutex};
use planedb_storage::TraceReader;

use crate::limits::BYTES_FOR_AN_EVENT;
use crate::{Database, Error, spill};

/// An ingest reserves this many bytes for each decompressed byte of its trace, plus [`FIXED_BYTES`]. That covers the
/// peak of reading, linking and encoding. The factor comes from planedb's own protobuf, the format with the fewest
/// bytes per event.
const FOR_EACH_BYTE: u64 = 6;
const FIXED_BYTES: u64 = 16 << 20;
/// Relinking or summarizing a stored trace reserves this many bytes for each event. That is the peak for a trace in which
/// nearly every event is an op with a row of its own in the summary, as with JAX on the CPU.
const FOR_EACH_EVENT: u64 = 450;

#[derive(Debug, Default)]
pub(crate) struct Budget {
    state: Mutex<State>,
    changed: Condvar,
}

/// Turns go in order, so that small traces cannot keep a large one waiting for ever.
#[derive(Debug, Default)]
struct State {
    held: u64,
    turns_given: u64,
    turns_taken: u64,
}

struct Share<'a>(&'a Budget, u64);

/// The most bytes that some work on one trace may hold.
#[derive(Clone, Copy)]
pub(crate) struct Demand(u64);

impl Demand {
    /// To read, link and store a file of this many bytes.
    pub(crate) fn of_file(bytes: u64) -> Self {
        Self(bytes.saturating_mul(FOR_EACH_BYTE).saturating_add(FIXED_BYTES))
    }

    /// To hold all of a stored trace.
    pub(crate) fn of_trace(trace: &TraceReader) -> Self {
        Self(trace.card().events.saturating_mul(FOR_EACH_EVENT).saturating_add(FIXED_BYTES))
    }
}

impl Database {
    /// Runs some work once the memory for it is free.
    pub(crate) fn with_memory<T: Send>(
        &self,
        Demand(bytes): Demand,
        work: impl FnOnce() -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let limit = self.limits().ingest_memory;
        let _share = self.budget.take(bytes.min(limit), limit);
        if bytes > limit && spill::is_possible() { spill::run(self.scratch_folder(), limit, work)? } else { work() }
    }

    /// The limits of one trace. With spilling, a trace may have as many events as memory and the free disk hold together.
    pub(crate) fn ingest_limits(&self) -> planedb_ingest::Limits {
        let mut limits = self.limits().of_ingest();
        if spill::is_possible()
            && let Ok(disk) = rustix::fs::statvfs(self.scratch_folder())
        {
            let room = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(crate::limits::memory());
            limits.events = limits.events.min(room / BYTES_FOR_AN_EVENT);
        }
        limits
    }
}

impl Budget {
    /// Waits for its turn, and then until `needed` bytes of the `limit` are free.
    fn take(&self, needed: u64, limit: u64) -> Share<'_> {
        let mut state = self.state.lock();
        let turn = state.turns_given;
        state.turns_given += 1;
        self.changed.wait_while(&mut state, |state| state.turns_taken < turn || state.held > limit - needed);
        state.turns_taken += 1;
        state.held += needed;
        self.changed.notify_all();
        Share(self, needed)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.0.state.lock().held -= self.1;
        self.0.changed.notify_all();
    }
}
