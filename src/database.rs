//! The one type that joins ingest, storage and query.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use planedb_query::Engine;
use planedb_schema::LinkedTrace;
use planedb_storage::{Backend, Put, Snapshot, Store, TraceReader, Visible};

use crate::budget::{Budget, Share};
use crate::parts::{OpenTraces, PartLocks};
use crate::timeline::Layouts;
use crate::{Bucket, Checked, Error, ExportFormat, Limits, Query, Rows, TraceId, TreeOptions, Window, export, tree};

/// Traces, and SQL over them. Threads may share one, and processes may share its folder or bucket.
#[derive(Debug, Default)]
pub struct Database {
    store: Option<Store>,
    /// The traces that are not stored.
    loaded: Mutex<BTreeMap<TraceId, Arc<TraceReader>>>,
    /// Started by the first query, so that a plain ingest does not pay for it.
    pub(crate) engine: OnceLock<Engine>,
    layouts: OnceLock<Layouts>,
    limits: Limits,
    budget: Budget,
    pub(crate) part_locks: PartLocks,
    pub(crate) open_traces: OpenTraces,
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

    /// Changes what it takes on from now.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, engine: OnceLock::new(), ..self }
    }

    /// What it takes on.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Waits for the memory to ingest this many bytes.
    pub(crate) fn memory_for(&self, bytes: u64) -> Share<'_> {
        self.budget.share(bytes, self.limits.ingest_memory)
    }

    /// A nameless file on the disk of the store or its cache, to hold an upload until [`Self::ingest_file`].
    pub fn spool_file(&self) -> std::io::Result<File> {
        self.store.as_ref().map_or_else(tempfile::tempfile, |store| tempfile::tempfile_in(store.local_folder()))
    }

    pub(crate) fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    pub(crate) fn keep(&self, trace: LinkedTrace, replace: bool) -> Result<Put, Error> {
        match &self.store {
            Some(store) => Ok(store.put(trace, replace.into())?),
            None => self.keep_in_memory(trace, replace),
        }
    }

    pub(crate) fn keep_in_memory(&self, trace: LinkedTrace, replace: bool) -> Result<Put, Error> {
        let (id, mut loaded) = (trace.summary.trace_id, self.loaded.lock());
        let written = replace || !loaded.contains_key(&id);
        if written {
            loaded.insert(id, Arc::new(TraceReader::in_memory(trace)));
        }
        Ok(Put { trace: Arc::clone(&loaded[&id]), written })
    }

    /// Runs one read-only SQL statement, given as text or as a [`Query`] with parameters.
    pub fn query(&self, query: impl Into<Query>) -> Result<Rows, Error> {
        futures::executor::block_on(self.query_async(query))
    }

    /// As [`Self::query`], for async code on any runtime. Dropping the future cancels the query.
    pub async fn query_async(&self, query: impl Into<Query>) -> Result<Rows, Error> {
        let engine = match self.engine.get() {
            Some(engine) => engine,
            None => Engine::new(self.limits.of_queries(), None).map(|engine| self.engine.get_or_init(|| engine))?,
        };
        Ok(engine.query(query.into(), self.visible()?).await?)
    }

    fn visible(&self) -> Result<Visible, Error> {
        let stored = self.store().map_or_else(|| Snapshot::from([]).into(), Store::visible);
        let loaded = self.loaded.lock().clone();
        if loaded.is_empty() {
            return Ok(stored);
        }
        let mut all: BTreeMap<_, _> = stored.all()?.iter().map(|it| (it.summary().trace_id, Arc::clone(it))).collect();
        all.extend(loaded);
        Ok(Snapshot::from_iter(all.into_values()).into())
    }

    fn trace(&self, id: TraceId) -> Result<Arc<TraceReader>, Error> {
        let loaded = self.loaded.lock().get(&id).cloned();
        let stored = self.store().filter(|_| loaded.is_none()).map(|store| store.get(id)).transpose()?;
        loaded.or(stored.flatten()).ok_or(Error::UnknownTrace(id))
    }

    /// Removes a trace. Queries that are already running still see it.
    pub fn delete(&self, id: TraceId) -> Result<(), Error> {
        let was_stored = self.store().map_or(Ok(false), |store| store.delete(id))?;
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

    /// Verifies every stored trace. With `repair`, the damaged ones are moved to the store's folder `damaged`.
    pub fn check(&self, repair: bool) -> Result<Checked, Error> {
        Ok(self.store().ok_or(Error::NeedsStore)?.check(repair)?)
    }

    /// Copies the stored traces that another store lacks, each verified and whole. Both may be in use meanwhile.
    pub fn copy_to(&self, other: &Self) -> Result<Checked, Error> {
        let (own, other) = self.store().zip(other.store()).ok_or(Error::NeedsStore)?;
        Ok(own.copy_to(other)?)
    }

    /// Writes what a timeline shows of a trace, as the JSON that `docs/http.md` describes.
    pub fn write_timeline(&self, id: TraceId, window: &Window, out: impl Write) -> Result<(), Error> {
        self.layouts.get_or_init(|| Layouts::new(self.limits.query_memory / 2)).write(&*self.trace(id)?, window, out)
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
