//! What an ingest did.

use serde::{Deserialize, Serialize};

use crate::{TraceId, Warning};

/// What an ingest did. As JSON, it is the reply to `POST /ingest`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IngestReport {
    /// The run that the traces belong to.
    pub run: String,
    /// The traces that were found.
    pub traces: Vec<IngestedTrace>,
}

impl IngestReport {
    /// The report of an ingest that has found nothing yet.
    pub fn new(run: &str) -> Self {
        Self { run: run.to_owned(), traces: Vec::new() }
    }

    /// Adds what another ingest into the same run did.
    pub fn merge(&mut self, other: Self) {
        self.traces.extend(other.traces);
    }
}

/// A trace that is now in the database.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IngestedTrace {
    /// Its id.
    pub trace_id: TraceId,
    /// The name of the file that it came from, if known.
    pub source: Option<String>,
    /// How many events it has.
    pub events: u64,
    /// Whether it was written now, and not there already.
    pub created: bool,
    /// Its oddities.
    pub warnings: Vec<Warning>,
}
