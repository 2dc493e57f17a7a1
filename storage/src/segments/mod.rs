//! A trace's files: how each of its tables is encoded.

mod compact;
mod events;
mod numbers;
mod parquet_file;
mod tables;

use planedb_schema::LinkedTrace;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use self::events::{EventsFile, plan_blocks};
pub(crate) use self::numbers::Channels;
pub(crate) use self::parquet_file::ParquetFile;
pub(crate) use self::tables::{
    read_contexts, read_heads, read_lines, read_links, read_shapes, read_source, read_texts,
};
use crate::manifest::{Manifest, Segment, random};
use crate::{Error, Result};

/// What a segment holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Table {
    Events,
    Texts,
    Shapes,
    Contexts,
    Links,
    Lines,
    Source,
}

impl Table {
    /// Each writing of a trace draws a generation, so that no name ever stands for two files.
    pub(crate) fn file(self, generation: u32) -> String {
        let extension = if self == Self::Source { "zst" } else { "parquet" };
        format!("{self:?}.{generation:08x}.{extension}").to_lowercase()
    }
}

/// A segment's bytes.
pub(crate) struct Encoded {
    pub content: Vec<u8>,
    /// See [`Segment::tail_bytes`].
    tail_bytes: usize,
}

/// Encodes a trace, and passes each segment to `write` as soon as it is ready.
pub(crate) fn encode(mut trace: LinkedTrace, write: impl Fn(&str, Vec<u8>) + Sync) -> Result<Manifest> {
    let (slots, tick_ps) = rayon::join(|| numbers::VaryingSlots::find(&trace), || events::tick_ps(&trace.events));
    slots.fold_constants(&mut trace.shapes);
    let tiers = compact::order_texts(&mut trace);

    let generation = random() as u32;
    let tables =
        [Table::Events, Table::Texts, Table::Shapes, Table::Source, Table::Contexts, Table::Links, Table::Lines];
    let segments = tables.into_par_iter().with_max_len(1).map(|table| {
        let Encoded { content, tail_bytes } = match table {
            Table::Events => events::write(&trace, &slots, tick_ps),
            Table::Texts => tables::write_texts(&trace.texts, tiers),
            Table::Shapes => tables::write_shapes(&trace.shapes),
            Table::Contexts => tables::write_contexts(&trace.contexts),
            Table::Links => tables::write_links(&trace.links),
            Table::Lines => tables::write_lines(&trace.lines),
            Table::Source => tables::write_source(&trace.source),
        }
        .map_err(Error::encode)?;
        let crc32 = crc32fast::hash(&content[content.len() - tail_bytes..]);
        let segment =
            Segment { file: table.file(generation), bytes: content.len() as u64, tail_bytes: tail_bytes as u64, crc32 };
        write(&segment.file, content);
        Ok((table, segment))
    });
    let segments = segments.collect::<Result<_>>()?;
    let mut manifest = Manifest { summary: trace.summary, planes: trace.planes, tick_ps, segments };
    manifest.summary.stored_bytes = manifest.segments.values().map(|segment| segment.bytes).sum();
    Ok(manifest)
}

/// How hard to compress this many bytes. Little data is squeezed harder, since that costs little time.
fn zstd_level(bytes: usize) -> i32 {
    match bytes >> 20 {
        0..4 => 9,
        4..16 => 3,
        _ => 1,
    }
}
