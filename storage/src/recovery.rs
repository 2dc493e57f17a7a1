//! Finds what a store holds, going by its files alone.

use std::collections::BTreeMap;

use planedb_schema::TraceId;
use rayon::prelude::*;

use crate::backend::unless_missing;
use crate::index::Index;
use crate::manifest::{self, Manifest};
use crate::{Backend, Entry, Error, Result};

/// For each trace, the files that no manifest names.
pub(crate) type Unused = Vec<(TraceId, Vec<Entry>)>;

/// Reads a manifest from its file, and indexes it. A damaged one gives [`Manifest::in_place_of_damaged`].
pub(crate) fn read_manifest(backend: &dyn Backend, index: Option<&Index>, id: TraceId) -> Result<Option<Manifest>> {
    let path = Manifest::path(id);
    let Some((entry, content)) = unless_missing(backend.get(&path)).map_err(Error::io("read", path))? else {
        return Ok(None);
    };
    match Manifest::decode(id, &content) {
        Ok(manifest) => {
            index.inspect(|index| index.put_manifest(&entry, &manifest));
            Ok(Some(manifest))
        }
        Err(error @ Error::Damaged { .. }) => Ok(Some(Manifest::in_place_of_damaged(id, &error))),
        Err(other) => Err(other),
    }
}

/// Lists the folder of all runs, or of one. The index spares reading the manifests that it has seen.
pub(crate) fn recover(backend: &dyn Backend, index: Option<&Index>, folder: &str) -> Result<(Vec<Manifest>, Unused)> {
    let mut folders: BTreeMap<TraceId, Vec<Entry>> = BTreeMap::new();
    for file in backend.list(folder).map_err(Error::io("list", folder))? {
        if let Some(id) = manifest::trace_of(&file.path) {
            folders.entry(id).or_default().push(file);
        }
    }
    let traces = folders.into_par_iter().map(|(id, mut files)| {
        let manifest_path = Manifest::path(id);
        let Some(manifest_file) = files.extract_if(.., |file| file.path == manifest_path).next() else {
            return Ok((None, (id, files)));
        };
        let manifest = match index.and_then(|index| index.manifest(id, &manifest_file)) {
            None => read_manifest(backend, index, id)?,
            indexed => indexed,
        };
        let in_use: Vec<_> = manifest.iter().flat_map(Manifest::segment_paths).collect();
        // There is no telling which files a damaged manifest names.
        let is_damaged = manifest.is_some() && in_use.is_empty();
        files.retain(|file| !is_damaged && !in_use.contains(&file.path));
        Ok((manifest, (id, files)))
    });
    let (manifests, mut unused): (Vec<_>, Unused) = traces.collect::<Result<_>>()?;
    unused.retain(|(_, paths)| !paths.is_empty());
    Ok((manifests.into_iter().flatten().collect(), unused))
}
