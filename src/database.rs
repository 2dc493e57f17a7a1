//! The one type that joins ingest, storage and query.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use planedb_ingest::carry_over;
use planedb_query::{Engine, Rules};
use planedb_schema::LinkedTrace;
use planedb_storage::{Backend, Put, Snapshot, Store, TraceReader, Visible};

use crate::budget::Budget;
use crate::pairing::{KnownCaptures, Place};
use crate::parts::Ledger;
use crate::summaries::Unsummarized;
use crate::timeline::Layouts;
use crate::{
    Bucket, Checked, DeviceTable, Error, ExportFormat, IngestOptions, Limits, Query, Rows, TraceId, TreeOptions,
    Window, export, tree,
};

/// Traces, and SQL over them. Threads may share one, and processes may share its folder or bucket.
#[derive(Debug, Default)]
pub struct Database {
    store: Option<Store>,
    /// The traces that are not stored.
    pub(crate) loaded: Mutex<BTreeMap<TraceId, Arc<TraceReader>>>,
    pub(crate) captures: Mutex<KnownCaptures>,
    /// Started by the first query, so that a plain ingest does not pay for it.
    pub(crate) engine: OnceLock<Engine>,
    starting_engine: Mutex<()>,
    layouts: OnceLock<Layouts>,
    limits: Limits,
    pub(crate) rules: Rules,
    /// Whether large traces are stored without a summary, for [`Self::summarize_pending`] to add one.
    pub(crate) defers_summaries: bool,
    pub(crate) unsummarized: Mutex<Unsummarized>,
    pub(crate) budget: Budget,
    pub(crate) ledger: Ledger,
}

impl Database {
    /// Opens the store in a folder or at a URL such as `s3://bucket/prefix`, creating it if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        match Bucket::named(&folder) {
            Some(bucket) => Self::open_bucket(&bucket),
            None => Ok(Self::of(Store::open(folder.as_ref())?)),
        }
    }

    /// Opens an existing store without writing to it.
    pub fn open_read_only(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let Some(mut bucket) = Bucket::named(&folder) else {
            return Ok(Self::of(Store::open_read_only(folder.as_ref())?));
        };
        bucket.read_only = true;
        Self::open_bucket(&bucket)
    }

    /// Opens the store in a bucket, with other credentials or another cache than the default.
    pub fn open_bucket(bucket: &Bucket) -> Result<Self, Error> {
        Ok(Self::of(Store::open_bucket(bucket)?))
    }

    /// For planedb's own tests.
    #[doc(hidden)]
    pub fn open_with(folder: &Path, backend: Arc<dyn Backend>) -> Result<Self, Error> {
        Ok(Self::of(Store::open_with(folder, backend)?))
    }

    fn of(store: Store) -> Self {
        Self { store: Some(store), ..Self::default() }
    }

    /// A database that keeps its traces in memory and leaves nothing behind.
    pub fn in_memory() -> Self {
        Self::default()
    }

    /// Sets the size and memory limits for later ingests and queries.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, engine: OnceLock::new(), ..self }
    }

    /// Counts kernels as communication if their names contain any of these texts, in any case, beside the kernels of NCCL
    /// and the other libraries that planedb knows.
    pub fn with_comm_kernels(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { rules: self.rules.with_comm_kernels(names), engine: OnceLock::new(), ..self }
    }

    /// Measures efficiency against the peaks of these devices, beside those that planedb knows or in their place.
    pub fn with_devices(self, devices: DeviceTable) -> Self {
        Self { rules: self.rules.with_devices(devices), engine: OnceLock::new(), ..self }
    }

    /// Its size and memory limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Where large temporary files go: the disk of the store or of its cache, if there is one.
    pub(crate) fn scratch_folder(&self) -> PathBuf {
        self.store.as_ref().map_or_else(std::env::temp_dir, |store| store.local_folder().to_owned())
    }

    pub(crate) fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    /// Where an ingest puts its traces.
    pub(crate) fn home(&self) -> Place {
        if self.store.is_some() { Place::Store } else { Place::Memory }
    }

    pub(crate) fn keep(&self, mut trace: LinkedTrace, options: &IngestOptions, place: Place) -> Result<Put, Error> {
        self.pair_new(&mut trace, place)?;
        let Some(store) = self.store().filter(|_| place == Place::Store) else {
            return Ok(self.keep_in_memory(trace, options));
        };
        if options.replace
            && let Some(stored) = store.get(trace.summary.trace_id)?.filter(|it| it.check_intact().is_ok())
        {
            carry_over(options, stored.summary(), &mut trace.summary);
        }
        self.put(store, trace, options.replace.into())
    }

    fn keep_in_memory(&self, mut trace: LinkedTrace, options: &IngestOptions) -> Put {
        let id = trace.summary.trace_id;
        let mut loaded = self.loaded.lock();
        let written = options.replace || !loaded.contains_key(&id);
        if written {
            loaded.get(&id).inspect(|old| carry_over(options, old.summary(), &mut trace.summary));
            loaded.insert(id, Arc::new(TraceReader::in_memory(trace)));
        }
        Put { summary: loaded[&id].summary().clone(), written }
    }

    /// Whether its store was opened for reading only, so that every write fails with [`StorageError::ReadOnly`].
    ///
    /// [`StorageError::ReadOnly`]: crate::StorageError::ReadOnly
    pub fn is_read_only(&self) -> bool {
        self.store().is_some_and(|store| !store.is_writable())
    }

    /// Runs one read-only SQL statement, given as text or as a [`Query`] with parameters.
    pub fn query(&self, query: impl Into<Query>) -> Result<Rows, Error> {
        futures::executor::block_on(self.query_async(query))
    }

    /// As [`Self::query`], for async code on any runtime. Dropping the future cancels the query.
    pub async fn query_async(&self, query: impl Into<Query>) -> Result<Rows, Error> {
        Ok(self.engine()?.query(query.into(), self.visible()?).await?)
    }

    fn engine(&self) -> Result<&Engine, Error> {
        // Queries that come at once wait for one engine, instead of each starting its own.
        let _turn = self.engine.get().is_none().then(|| self.starting_engine.lock());
        Ok(match self.engine.get() {
            Some(engine) => engine,
            None => Engine::new(self.limits.of_queries(), &self.rules).map(|new| self.engine.get_or_init(|| new))?,
        })
    }

    fn visible(&self) -> Result<Visible, Error> {
        let stored = self.store().map_or_else(|| Snapshot::from([]).into(), Store::visible);
        let loaded = self.loaded.lock().clone();
        if loaded.is_empty() {
            return Ok(stored);
        }
        let mut all: BTreeMap<_, _> = stored.all()?.iter().map(|it| (it.card().trace_id, Arc::clone(it))).collect();
        all.extend(loaded);
        Ok(Snapshot::from_iter(all.into_values()).into())
    }

    /// Finds a trace whose events the caller will read.
    fn trace(&self, id: TraceId) -> Result<Arc<TraceReader>, Error> {
        let loaded = self.loaded.lock().get(&id).cloned();
        let stored = self.store().filter(|_| loaded.is_none()).map(|store| store.get(id)).transpose()?;
        let trace = loaded.or(stored.flatten()).ok_or(Error::UnknownTrace(id))?;
        trace.check_has_events()?;
        Ok(trace)
    }

    /// Removes a trace, or the parts of one that is not yet whole. Queries that are already running still see it.
    pub fn delete(&self, id: TraceId) -> Result<(), Error> {
        let was_stored = self.store().map_or(Ok(false), |store| store.delete(id))?;
        let was_stored = self.delete_parts(id)? || was_stored;
        let was_loaded = self.loaded.lock().remove(&id).is_some();
        if was_stored || was_loaded { Ok(()) } else { Err(Error::UnknownTrace(id)) }
    }

    /// Frees the space of traces that were deleted or replaced over ten minutes ago.
    ///
    /// In a folder every ingest and deletion does this too, so only a long-lived, idle program needs to. In a bucket it
    /// also clears up after nodes that died, and a long-lived program should call it each minute.
    pub fn sweep(&self) {
        if let Some(Err(error)) = self.store().map(Store::sweep) {
            log::error!("cannot clear up: {error}");
        }
    }

    /// Verifies every stored trace. With `repair`, the damaged ones are moved to the store's folder `damaged`, and
    /// damaged summaries are computed again.
    pub fn check(&self, repair: bool) -> Result<Checked, Error> {
        let store = self.store().ok_or(Error::NeedsStore)?;
        let mut checked = store.check(repair)?;
        for &(id, _) in checked.damaged_summaries.iter().filter(|_| repair) {
            store.get(id)?.map(|trace| self.update_summary(store, &trace)).transpose()?;
        }
        let all = store.visible().all()?;
        let outdated = all.iter().map(|it| it.card()).filter(|it| it.events_expired && !self.rules.have_summarized(it));
        checked.outdated_summaries = outdated.map(|trace| trace.trace_id).collect();
        Ok(checked)
    }

    /// Copies the stored traces that another store lacks or has in an older version, and verifies each. Both stores may
    /// be in use meanwhile.
    pub fn copy_to(&self, other: &Self) -> Result<Checked, Error> {
        let (own, other) = self.store().zip(other.store()).ok_or(Error::NeedsStore)?;
        Ok(own.copy_to(other)?)
    }

    /// Writes what a timeline shows of a trace, as the JSON that `docs/http.md` describes.
    pub fn write_timeline(&self, id: TraceId, window: &Window, out: impl Write) -> Result<(), Error> {
        self.layouts.get_or_init(|| Layouts::new(self.limits.query_memory / 2)).write(&self.trace(id)?, window, out)
    }

    /// Writes a trace in a format that other tools open.
    pub fn export(&self, id: TraceId, format: ExportFormat, out: impl Write) -> Result<(), Error> {
        export::write(&*self.trace(id)?, format, out)
    }

    /// Writes a trace's events as a JSON array of roots, each with its `children`.
    pub fn write_tree(&self, id: TraceId, options: &TreeOptions, out: impl Write) -> Result<(), Error> {
        self.trace(id)?;
        tree::write(self.query(tree::query(id, options))?, options, out)
    }
}
