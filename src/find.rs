//! Finds the traces in a folder.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::Error;

/// The files that a path stands for: itself, or for a folder those under it that are named like
/// traces, in order of name. A TensorBoard log folder works as it is.
pub fn find_traces(path: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
    let path = path.as_ref();
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_trace =
        |path: &Path| path.file_name().is_some_and(|name| planedb_ingest::is_trace_name(&name.to_string_lossy()));
    let mut found = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_trace(entry.path()) => found.push(entry.into_path()),
            Ok(_) => {}
            // A link back up the tree, or a dangling one with another kind of name, hides no trace.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) if error.path().is_some_and(|it| it.is_symlink() && !it.exists() && !is_trace(it)) => {}
            Err(error) => {
                let path = error.path().unwrap_or(path).to_owned();
                return Err(Error::File { path, cause: std::io::Error::from(error).into() });
            }
        }
    }
    if found.is_empty() { Err(Error::NoTraces(path.to_owned())) } else { Ok(found) }
}
