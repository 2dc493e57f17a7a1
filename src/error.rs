//! What can go wrong in a database.

use std::io;
use std::path::PathBuf;

use crate::{IngestError, QueryError, StorageError, TraceId};

/// What can go wrong in a [`Database`](crate::Database).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An upload gives no trace.
    #[error(transparent)]
    Ingest(#[from] IngestError),
    /// A file gives no trace.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: IngestError,
    },
    /// A folder holds no file that is named like a trace.
    #[error("{} holds no trace: name the file itself if it has an unusual name", .0.display())]
    NoTraces(PathBuf),
    /// No trace has this id.
    #[error("there is no trace {0}: the `traces` table lists them")]
    UnknownTrace(TraceId),
    /// The store failed.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// A query failed.
    #[error(transparent)]
    Query(#[from] QueryError),
    /// Output could not be written.
    #[error(transparent)]
    Io(#[from] io::Error),
}
