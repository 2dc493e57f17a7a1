//! The one type that joins ingest, storage and query.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use planedb_ingest::TraceFile;
use planedb_query::Engine;
use planedb_schema::LinkedTrace;
use planedb_storage::{Put, Snapshot, Store, TraceReader};

use crate::{
    Error, ExportFormat, IngestOptions, IngestReport, IngestedTrace, Query, Rows, TraceId, TreeOptions, export,
    find_traces, tree,
};

/// Traces, and SQL over them. Threads may share one, and processes may share its folder.
#[derive(Debug, Default)]
pub struct Database {
    store: Option<(Store, PathBuf)>,
    /// The traces that are not stored.
    loaded: Mutex<BTreeMap<TraceId, Arc<TraceReader>>>,
    /// Started by the first query, so that a plain ingest does not pay for it.
    engine: OnceLock<Engine>,
}

/// Where a linked trace goes.
type Keep = fn(&Database, LinkedTrace, bool) -> Result<Put, Error>;

impl Database {
    /// Opens the store in a folder, creating it if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        Ok(Self { store: Some((Store::open(folder)?, folder.to_owned())), ..Self::default() })
    }

    /// Opens an existing store without writing to its folder.
    pub fn open_read_only(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        Ok(Self { store: Some((Store::open_read_only(folder)?, folder.to_owned())), ..Self::default() })
    }

    /// A database that keeps its traces in memory and leaves nothing behind.
    pub fn in_memory() -> Self {
        Self::default()
    }

    /// Links and stores a trace file, or each that [`find_traces`] finds in a folder.
    ///
    /// On return they are durable and queryable. The first failure stops it, and leaves the traces
    /// before that one stored. A trace that is already there is not added again.
    pub fn ingest(&self, path: impl AsRef<Path>, options: &IngestOptions) -> Result<IngestReport, Error> {
        self.add_path(path.as_ref(), options, Self::keep)
    }

    /// As [`Self::ingest`], for the content of one file.
    pub fn ingest_reader(&self, content: impl Read, options: &IngestOptions) -> Result<IngestReport, Error> {
        self.add(TraceFile::from_reader(content)?, options, Self::keep)
    }

    /// As [`Self::ingest`], for an open regular file. It must not change until this returns.
    pub fn ingest_file(&self, file: File, options: &IngestOptions) -> Result<IngestReport, Error> {
        self.add(TraceFile::from_file(file), options, Self::keep)
    }

    /// As [`Self::ingest`], but only into memory, for this value's queries to see beside the stored traces.
    pub fn load(&self, path: impl AsRef<Path>, options: &IngestOptions) -> Result<IngestReport, Error> {
        self.add_path(path.as_ref(), options, Self::keep_in_memory)
    }

    /// A nameless file on the store's disk, to hold an upload until [`Self::ingest_file`].
    pub fn spool_file(&self) -> std::io::Result<File> {
        self.store.as_ref().map_or_else(tempfile::tempfile, |(_, folder)| tempfile::tempfile_in(folder))
    }

    fn add_path(&self, path: &Path, options: &IngestOptions, keep: Keep) -> Result<IngestReport, Error> {
        let mut report = IngestReport::new(&options.run);
        for path in find_traces(path)? {
            let mut options = options.clone();
            options.source.get_or_insert_with(|| path.display().to_string());
            let added = TraceFile::open(&path).map_err(Error::from).and_then(|file| self.add(file, &options, keep));
            report.merge(added.map_err(|error| match error {
                Error::Ingest(cause) => Error::File { path, cause },
                other => other,
            })?);
        }
        Ok(report)
    }

    fn add(&self, file: TraceFile, options: &IngestOptions, keep: Keep) -> Result<IngestReport, Error> {
        let trace = file.link(options)?;
        let source = trace.summary.source.clone();
        let Put { trace, written } = keep(self, trace, options.replace)?;
        let summary = trace.summary();
        let (trace_id, events, warnings) = (summary.trace_id, summary.events, summary.warnings.clone());
        let traces = vec![IngestedTrace { trace_id, source, events, created: written, warnings }];
        Ok(IngestReport { traces, ..IngestReport::new(&options.run) })
    }

    fn keep(&self, trace: LinkedTrace, replace: bool) -> Result<Put, Error> {
        match &self.store {
            Some((store, _)) => Ok(store.put(trace, replace)?),
            None => self.keep_in_memory(trace, replace),
        }
    }

    fn keep_in_memory(&self, trace: LinkedTrace, replace: bool) -> Result<Put, Error> {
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
            None => Engine::new().map(|engine| self.engine.get_or_init(|| engine))?,
        };
        Ok(engine.query(query.into(), self.snapshot()).await?)
    }

    fn snapshot(&self) -> Snapshot {
        let stored = self.store.as_ref().map_or_else(|| [].into(), |(store, _)| store.snapshot());
        let loaded = self.loaded.lock();
        if loaded.is_empty() {
            return stored;
        }
        let mut all: BTreeMap<_, _> = stored.iter().map(|trace| (trace.summary().trace_id, trace)).collect();
        all.extend(loaded.iter().map(|(&id, trace)| (id, trace)));
        all.into_values().cloned().collect()
    }

    fn trace(&self, id: TraceId) -> Result<Arc<TraceReader>, Error> {
        let loaded = self.loaded.lock().get(&id).cloned();
        loaded.or_else(|| self.store.as_ref()?.0.get(id)).ok_or(Error::UnknownTrace(id))
    }

    /// Removes a trace. Queries that are already running still see it.
    pub fn delete(&self, id: TraceId) -> Result<(), Error> {
        let was_stored = self.store.as_ref().map_or(Ok(false), |(store, _)| store.delete(id))?;
        let was_loaded = self.loaded.lock().remove(&id).is_some();
        if was_stored || was_loaded { Ok(()) } else { Err(Error::UnknownTrace(id)) }
    }

    /// Frees the disk space of traces that were deleted or replaced over ten minutes ago.
    ///
    /// Every ingest and deletion does this too, so only a long-lived, idle program needs to.
    pub fn sweep(&self) {
        self.store.iter().for_each(|(store, _)| store.sweep());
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
