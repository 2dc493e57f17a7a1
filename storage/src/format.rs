//! The file that says which format a store is in, so that a later one is refused before anything is touched.

use crate::backend::unless_missing;
use crate::manifest::FORMAT_VERSION;
use crate::{Backend, Error, Result};

const PATH: &str = "planedb.format";

/// Tells whether the file is there.
pub(crate) fn check(backend: &dyn Backend) -> Result<bool> {
    let Some((_, content)) = unless_missing(backend.get(PATH)).map_err(Error::io("read", PATH))? else {
        return Ok(false);
    };
    match String::from_utf8_lossy(&content).trim().parse() {
        Ok(FORMAT_VERSION) => Ok(true),
        Ok(found) if found > FORMAT_VERSION => {
            Err(Error::TooNew { path: PATH.to_owned(), found, supported: FORMAT_VERSION })
        }
        _ => Err(Error::io("read", PATH)(std::io::Error::other("it holds no version: remove it"))),
    }
}

pub(crate) fn mark(backend: &dyn Backend) -> Result<()> {
    backend.commit(PATH, format!("{FORMAT_VERSION}\n").as_bytes(), true).map_err(Error::io("write", PATH))
}
