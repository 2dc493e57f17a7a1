//! Checking, repairing and copying a store while it is in use.

use std::collections::HashMap;
use std::sync::Arc;

use planedb_schema::TraceId;
use rayon::prelude::*;

use crate::backend::{Segments, unless_missing};
use crate::bucket::Reach;
use crate::manifest::{Manifest, path_in_trace, random};
use crate::recovery::read_manifest;
use crate::segments::{self, Table};
use crate::write::Replace;
use crate::{Error, Parts, Result, Store};

/// Where a repair puts the files of damaged traces.
const SET_ASIDE: &str = "damaged";

/// The outcome of going through a store's traces.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Checked {
    /// How many are whole.
    pub whole: usize,
    /// The others, and those with a damaged part that waits.
    pub damaged: Vec<(TraceId, Error)>,
}

impl Store {
    /// Reads every stored byte that a checksum covers. With `repair`, it moves what is damaged out of the store.
    pub fn check(&self, repair: bool) -> Result<Checked> {
        let parts = Parts(self.backend());
        let mut checked = self.for_each_whole_trace(|_| Ok(()))?;
        if repair {
            self.check_writable()?;
            checked.damaged.iter().try_for_each(|&(id, _)| self.set_aside(id))?;
        }
        for id in parts.pending()?.into_keys() {
            for number in parts.numbers(id)? {
                match parts.get::<serde::de::IgnoredAny>(id, number) {
                    Err(error @ Error::Damaged { .. }) => {
                        repair.then(|| parts.forget(id, number)).transpose()?;
                        checked.damaged.push((id, error));
                    }
                    other => drop(other?),
                }
            }
        }
        Ok(checked)
    }

    /// Copies every whole trace that `other` lacks or has in another version, and the parts that wait.
    pub fn copy_to(&self, other: &Self) -> Result<Checked> {
        other.check_writable()?;
        // Parts go first, so that a set which is completed meanwhile is among the traces.
        Parts(self.backend()).copy_to(&Parts(other.backend()))?;
        let there = other.visible().all()?;
        let there: HashMap<_, _> =
            there.iter().filter_map(|it| Some((it.summary().trace_id, it.manifest()?))).collect();
        let content_of = |it: &Manifest| {
            (it.summary.ingested_ns, Vec::from_iter(it.segments.values().map(|segment| (segment.bytes, segment.crc32))))
        };
        self.for_each_whole_trace(|manifest| {
            let id = manifest.summary.trace_id;
            if there.get(&id).is_some_and(|it| content_of(it) == content_of(manifest) && other.verify(it).is_ok()) {
                return Ok(());
            }
            // The copy has names of its own, since the other store may be about to remove files that have these.
            let (mut copy, generation) = (manifest.clone(), random() as u32);
            copy.summary.stored_bytes = copy.segments.values().map(|segment| segment.bytes).sum();
            let written = other.write(id, Replace::Always, |write| {
                for (table, segment) in &mut copy.segments {
                    let path = path_in_trace(id, &std::mem::replace(&mut segment.file, table.file(generation)));
                    write(&segment.file, self.backend().get(&path).map_err(Error::io("read", &path))?.1.into());
                }
                Ok(copy)
            });
            written.map(drop)
        })
    }

    /// Each manifest is read afresh: the index may hide damage, and the files of an older version may have gone.
    fn for_each_whole_trace(&self, visit: impl Fn(&Manifest) -> Result<()> + Sync) -> Result<Checked> {
        let traces = self.visible().all()?;
        let outcomes = traces.par_iter().map(|trace| {
            let id = trace.summary().trace_id;
            let Some(manifest) = read_manifest(self.backend(), None, id)? else { return Ok(None) };
            match self.verify(&manifest) {
                Ok(()) => visit(&manifest).map(|()| Some((id, None))),
                Err(error @ Error::Damaged { .. }) => Ok(Some((id, Some(error)))),
                Err(other) => Err(other),
            }
        });
        let outcomes: Vec<_> =
            self.peers().in_parallel(Reach::Whole, || outcomes.filter_map(Result::transpose).collect::<Result<_>>())?;
        let count = outcomes.len();
        let damaged: Vec<_> = outcomes.into_iter().filter_map(|(id, error)| Some((id, error?))).collect();
        Ok(Checked { whole: count - damaged.len(), damaged })
    }

    fn verify(&self, manifest: &Manifest) -> Result<()> {
        manifest.check_intact()?;
        // A cache could hide damage.
        let direct: Arc<dyn Segments> = Arc::new(Arc::clone(&self.view.shared.backend));
        manifest.segments.iter().try_for_each(|(&table, segment)| {
            let path = path_in_trace(manifest.summary.trace_id, &segment.file);
            match table {
                Table::Source => segments::read_source(&*direct, &path, segment).map(drop),
                _ => segments::ParquetFile::open(&direct, path, segment)?.verify(),
            }
        })
    }

    fn set_aside(&self, id: TraceId) -> Result<()> {
        // Checking a large store takes long enough for the trace to have been replaced since.
        if read_manifest(self.backend(), None, id)?.is_none_or(|manifest| self.verify(&manifest).is_ok()) {
            return Ok(());
        }
        let (backend, folder) = (self.backend(), path_in_trace(id, ""));
        let files = backend.list(folder.trim_end_matches('/')).map_err(Error::io("list", &folder))?;
        for file in &files {
            let copy = format!("{SET_ASIDE}/{id}/{}", &file.path[folder.len()..]);
            let content = unless_missing(backend.get(&file.path)).map_err(Error::io("read", &file.path))?;
            content
                .map(|(_, content)| backend.commit(&copy, &content, true))
                .transpose()
                .map_err(Error::io("write", copy))?;
        }
        self.delete(id).map(drop)
    }
}
