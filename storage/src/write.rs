//! Adds, replaces and deletes traces.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use planedb_schema::{LinkedTrace, Summary, TraceId};

use crate::error::Unavailable;
use crate::manifest::{self, Manifest};
use crate::recovery::read_manifest;
use crate::trash::{self, ABANDONED_AFTER};
use crate::{Error, Result, Store, TraceReader, segments};

/// The outcome of [`Store::put`].
#[derive(Debug)]
pub struct Put {
    /// The trace that the store now has.
    pub trace: Arc<TraceReader>,
    /// Whether it was written, and not there already.
    pub written: bool,
}

/// What to do about a trace that is already stored under the id.
#[derive(Clone, Copy)]
pub enum Replace<'a> {
    /// Keep it.
    Never,
    /// Replace it.
    Always,
    /// Replace it if it meets a condition, at the very moment of replacing.
    If(&'a dyn Fn(&Summary) -> bool),
}

impl From<bool> for Replace<'_> {
    fn from(replace: bool) -> Self {
        if replace { Self::Always } else { Self::Never }
    }
}

impl Store {
    /// Stores a trace, unless one with its id is there that it may not replace.
    ///
    /// On return the trace is durable and visible. After an error it is stored whole or not at all.
    pub fn put(&self, trace: LinkedTrace, replace: Replace<'_>) -> Result<Put> {
        self.check_writable()?;
        let id = trace.summary.trace_id;
        if !matches!(replace, Replace::Always)
            && let Some(trace) = self.get_durable(id)?
            && !matches!(replace, Replace::If(replaces) if replaces(trace.summary()))
        {
            return Ok(Put { trace, written: false });
        }
        let lines = trace.lines.clone();
        let written = self.write(id, replace, |write| {
            let manifest = segments::encode(trace, write)?;
            if let Some(index) = &self.view.shared.index {
                index.put_lines(id, &manifest.segments[&segments::Table::Lines].file, &lines);
            }
            Ok(manifest)
        })?;
        written.ok_or_else(|| Error::io("read", Manifest::path(id))(ErrorKind::NotFound.into()))
    }

    /// Writes the segments that `make` gives, and then its manifest. There is no trace if it was deleted at once.
    pub(crate) fn write(
        &self,
        id: TraceId,
        replace: Replace<'_>,
        make: impl FnOnce(&(dyn Fn(&str, Vec<u8>) + Sync)) -> Result<Manifest>,
    ) -> Result<Option<Put>> {
        let (backend, path, began) = (self.backend(), Manifest::path(id), SystemTime::now());
        let (begun, failure) = (Mutex::new(Vec::new()), Mutex::new(Ok(())));
        // Each segment has a thread, so that waiting for the store holds up no encoding.
        let manifest = std::thread::scope(|scope| {
            make(&|file, content| {
                let (path, failure) = (manifest::path_in_trace(id, file), &failure);
                begun.lock().push(path.clone());
                scope.spawn(move || backend.put(&path, &content).map_err(|it| *failure.lock() = Err((path, it))));
            })
        });
        let prepared = failure.into_inner().map_err(|(path, cause)| Error::io("write", path)(cause)).and_then(|()| {
            let old = if let Replace::Never = replace { None } else { read_manifest(backend, None, id)? };
            if self.peers().writes_may_land_late() && began.elapsed().unwrap_or_default() > ABANDONED_AFTER / 2 {
                let cause =
                    io::Error::new(ErrorKind::TimedOut, "its segments took so long that they may be cleared away");
                return Err(Error::io("write", &path)(cause));
            }
            Ok((manifest?.encode()?, old))
        });
        let clear_up = |may_yet_land: bool| {
            if !may_yet_land {
                trash::remove_unused(backend, id, &begun.lock());
            }
        };
        let (content, old) = prepared.inspect_err(|error| clear_up(error.is_unavailable()))?;
        let committed = match replace {
            Replace::If(replaces) => backend.commit_if(&path, &content, &|found| {
                Manifest::decode(id, found).is_ok_and(|found| replaces(&found.summary))
            }),
            _ => backend.commit(&path, &content, matches!(replace, Replace::Always)),
        };
        let committed = match committed {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|()| true).map_err(Error::io("write", path)),
        };
        if !matches!(committed, Ok(true)) {
            clear_up(committed.is_err() && self.peers().writes_may_land_late());
        }
        // A commit that failed may still have taken effect.
        let (published, written) = (self.publish(id, old), committed?);
        Ok(published?.map(|trace| Put { trace, written }))
    }

    /// Hides a trace at once and durably, and tells whether it was there. Its files go after [`GRACE`](crate::GRACE).
    pub fn delete(&self, id: TraceId) -> Result<bool> {
        self.delete_if(id, |_| true)
    }

    /// As [`Self::delete`], if the trace as it now stands meets a condition.
    pub fn delete_if(&self, id: TraceId, condition: impl FnOnce(&TraceReader) -> bool) -> Result<bool> {
        self.check_writable()?;
        let (path, trace) = (Manifest::path(id), self.view.reload(id)?);
        let deleted = match &trace {
            Some(trace) if !condition(trace) => return Ok(false),
            Some(trace) => self.delete_manifest(trace),
            None => self.backend().confirm(&path),
        };
        // A deletion that failed may still have taken effect, now or when it was first tried.
        let published = self.publish(id, trace.as_ref().and_then(|trace| trace.manifest()).cloned());
        deleted.map_err(Error::io("delete", path)).and(published).map(|_| trace.is_some())
    }

    /// After a lost reply the trace may have been deleted and stored again, so a second attempt looks first.
    fn delete_manifest(&self, trace: &Arc<TraceReader>) -> io::Result<()> {
        let id = trace.summary().trace_id;
        match self.backend().delete_once(&Manifest::path(id)) {
            Err(error) if Unavailable::causes(&error) => match self.view.reload(id) {
                Ok(Some(now)) if Arc::ptr_eq(&now, trace) => self.backend().delete_once(&Manifest::path(id)),
                other => other.map(drop).map_err(|_| error),
            },
            other => other,
        }
    }

    /// Makes a change to a trace's manifest visible, here and to other processes.
    fn publish(&self, id: TraceId, old: Option<Manifest>) -> Result<Option<Arc<TraceReader>>> {
        self.peers().announce(id)?;
        old.into_iter().for_each(|old| self.peers().superseded(id, &Vec::from_iter(old.segment_paths())));
        self.view.reload(id)
    }
}
