//! The manifest: the file whose presence makes a trace exist.
//!
//! ```text
//! planedb-manifest <format version> <CRC-32 of the rest, 8 hex digits>\n
//! <JSON>
//! ```

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;

use planedb_schema::{Plane, Summary, TraceId, Warning};
use serde::{Deserialize, Serialize};

use crate::segments::Table;
use crate::{Error, Result};

const MAGIC: &str = "planedb-manifest";
pub(crate) const FORMAT_VERSION: u32 = 1;

/// The folder that holds all traces.
pub(crate) const RUNS: &str = "runs";
/// The run under which a trace with a damaged manifest shows.
pub(crate) const DAMAGED_RUN: &str = "(damaged)";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub summary: Summary,
    pub planes: Vec<Plane>,
    /// The unit of the stored starts and durations.
    pub tick_ps: i64,
    pub segments: BTreeMap<Table, Segment>,
}

/// One immutable file of a trace.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// Its name in the trace's folder, which no other version of the trace shares.
    pub file: String,
    pub bytes: u64,
    /// How many bytes at its end `crc32` covers: a Parquet footer, which holds the checksums of the
    /// rest, or the whole of any other file.
    pub tail_bytes: u64,
    pub crc32: u32,
}

impl Segment {
    pub(crate) fn tail(&self) -> Range<u64> {
        self.bytes - self.tail_bytes..self.bytes
    }
}

/// Bits that no other thread or process will draw.
pub(crate) fn random() -> u64 {
    std::hash::RandomState::new().hash_one(std::time::SystemTime::now())
}

pub(crate) fn path_in_trace(id: TraceId, file: &str) -> String {
    format!("{RUNS}/{}/{id}/{file}", id.run_prefix())
}

/// The trace whose folder holds `path`, if any does. Nothing else under `runs` is the store's.
pub(crate) fn trace_of(path: &str) -> Option<TraceId> {
    let [_, _, id, file] = path.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    id.parse().ok().filter(|&id| path_in_trace(id, file) == path)
}

impl Manifest {
    pub(crate) fn path(id: TraceId) -> String {
        path_in_trace(id, "manifest")
    }

    /// Stands for a trace of which only the id is known, so that a total cannot leave it out unseen.
    pub(crate) fn in_place_of_damaged(id: TraceId, error: &Error) -> Self {
        let mut summary = Summary::new(id, DAMAGED_RUN.to_owned());
        summary.warnings.push(Warning { code: "damaged".to_owned(), count: 1, message: error.to_string() });
        Self { summary, planes: Vec::new(), tick_ps: 1, segments: BTreeMap::new() }
    }

    pub(crate) fn check_intact(&self) -> Result<()> {
        if self.segments.is_empty() {
            return Err(Error::damaged(&Self::path(self.summary.trace_id), "it is not as it was written"));
        }
        Ok(())
    }

    pub(crate) fn segment_paths(&self) -> impl Iterator<Item = String> {
        self.segments.values().map(|segment| path_in_trace(self.summary.trace_id, &segment.file))
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_string(self).map_err(Error::encode)? + "\n";
        Ok(format!("{MAGIC} {FORMAT_VERSION} {:08x}\n{json}", crc32fast::hash(json.as_bytes())).into_bytes())
    }

    /// A compact form for another process of the same version.
    pub(crate) fn to_ticket(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(Error::encode)
    }

    /// A ticket comes over the network, and must name nothing outside its trace's folder.
    pub(crate) fn from_ticket(ticket: &[u8]) -> Result<Self> {
        let is_sound = |segment: &Segment| !segment.file.contains('/') && segment.tail_bytes <= segment.bytes;
        let manifest = postcard::from_bytes::<Self>(ticket).ok().filter(|it| it.segments.values().all(is_sound));
        manifest.ok_or_else(|| Error::encode("its ticket is not one that this planedb makes"))
    }

    pub(crate) fn decode(id: TraceId, content: &[u8]) -> Result<Self> {
        let path = Self::path(id);
        let damaged = |problem: &str| Error::damaged(&path, problem);
        let text = str::from_utf8(content).map_err(|_| damaged("it is not text"))?;
        let (header, json) = text.split_once('\n').unwrap_or((text, ""));
        let [MAGIC, version, ref rest @ ..] = header.split(' ').collect::<Vec<_>>()[..] else {
            return Err(damaged("it has no header"));
        };
        // A later format changes `planedb.format` first, so another version here is damage.
        if version.parse() != Ok(FORMAT_VERSION) {
            return Err(damaged("its version is not the store's"));
        }
        if rest != [format!("{:08x}", crc32fast::hash(json.as_bytes()))] {
            return Err(damaged("its checksum does not match"));
        }
        let mut manifest: Self = serde_json::from_str(json).map_err(|error| damaged(&error.to_string()))?;
        if manifest.summary.trace_id != id {
            return Err(damaged("it belongs to another trace"));
        }
        manifest.summary.stored_bytes += content.len() as u64;
        Ok(manifest)
    }
}
