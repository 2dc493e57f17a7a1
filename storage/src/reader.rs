//! Reads a trace part by part, in the same way whether it is stored or only in memory.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use parking_lot::Mutex;
use planedb_schema::{
    Context, Events, Extent, Kind, Line, Link, LinkedTrace, Plane, Shape, Source, Summary, TextId, Texts,
};
use rayon::prelude::*;

use crate::manifest::Manifest;
use crate::segments::plan_blocks;
use crate::stored::StoredTrace;
use crate::{Error, Result};

/// How many of a trace's texts to load. Each tier includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TextTier {
    /// The `module` of contexts.
    Modules,
    /// The rest of contexts, and the names of shapes.
    Names,
    /// All.
    Stats,
}

/// The part of a [`Shape`] that is cheap to load.
#[derive(Clone, Copy, Debug)]
pub struct ShapeHead {
    /// See [`Shape::name`].
    pub name: TextId,
    /// See [`Shape::kind`].
    pub kind: Kind,
    /// See [`Shape::launched`].
    pub launched: bool,
}

/// Which columns of [`Events`] to read.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "each is documented in `Events`")]
pub struct EventParts {
    pub start: bool,
    /// Enough for [`Events::dur_ns`] too.
    pub duration: bool,
    pub self_ns: bool,
    pub id: bool,
    pub parent_id: bool,
    pub descendants: bool,
    pub depth: bool,
    pub shape: bool,
    pub context: bool,
    pub step: bool,
    pub numbers: bool,
}

impl EventParts {
    /// Every column.
    pub const ALL: Self = Self {
        start: true,
        duration: true,
        self_ns: true,
        id: true,
        parent_id: true,
        descendants: true,
        depth: true,
        shape: true,
        context: true,
        step: true,
        numbers: true,
    };
}

/// What is known of a block without reading it.
#[derive(Clone, Debug)]
pub struct BlockInfo {
    /// Its rows in the trace.
    pub rows: Range<usize>,
    /// Bounds on its times, unless no event in it is timed.
    pub extent: Option<Extent>,
    /// Bounds on its ids.
    pub ids: RangeInclusive<u32>,
}

/// Some consecutive events.
#[derive(Debug)]
pub struct Block {
    /// The columns, which may hold more than the block.
    pub events: Arc<Events>,
    /// The row in the trace at which `events` begins.
    pub first_row: usize,
    /// How many stored bytes were read for it.
    pub bytes_read: usize,
}

/// One trace. A stored one's parts are read on demand, checked, and cached.
#[derive(Debug)]
pub struct TraceReader(Body);

#[derive(Debug)]
enum Body {
    Memory(Box<MemoryTrace>),
    Stored(Box<StoredTrace>),
}

#[derive(Debug)]
struct MemoryTrace {
    summary: Summary,
    planes: Vec<Plane>,
    lines: Arc<[Line]>,
    blocks: Arc<[BlockInfo]>,
    events: Arc<Events>,
    texts: Texts,
    heads: Arc<[ShapeHead]>,
    shapes: Arc<[Shape]>,
    contexts: Arc<[Context]>,
    links: Arc<[Link]>,
    source: Arc<Source>,
}

/// Declares the methods that give one whole part of a trace.
macro_rules! parts {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> Result<Arc<$type>> {
            match &self.0 {
                Body::Memory(trace) => Ok(Arc::clone(&trace.$name)),
                Body::Stored(trace) => trace.$name(),
            }
        }
    )*};
}

impl TraceReader {
    /// Reads a trace where it lies, with no encoding and no disk.
    pub fn in_memory(trace: LinkedTrace) -> Self {
        let LinkedTrace { summary, texts, planes, lines, shapes, contexts, events, links, source } = trace;
        // Finding tighter bounds would cost as much as the scan that they could save.
        let extent = lines.iter().filter_map(|line| line.extent).reduce(Extent::union);
        let blocks = plan_blocks(&lines).into_iter().map(|rows| BlockInfo { rows, extent, ids: 0..=u32::MAX });
        let heads = shapes.iter().map(|it| ShapeHead { name: it.name, kind: it.kind, launched: it.launched });
        Self(Body::Memory(Box::new(MemoryTrace {
            summary,
            planes,
            blocks: blocks.collect(),
            lines: lines.into(),
            events: Arc::new(events),
            texts,
            heads: heads.collect(),
            shapes: shapes.into(),
            contexts: contexts.into(),
            links: links.into(),
            source: Arc::new(source),
        })))
    }

    pub(crate) fn stored(trace: StoredTrace) -> Self {
        Self(Body::Stored(Box::new(trace)))
    }

    pub(crate) fn manifest(&self) -> Option<&Manifest> {
        match &self.0 {
            Body::Memory(_) => None,
            Body::Stored(trace) => Some(&trace.manifest),
        }
    }

    /// What another process needs to read this very version, with [`Store::redeem`](crate::Store::redeem).
    pub fn ticket(&self) -> Result<Vec<u8>> {
        self.manifest().ok_or_else(|| Error::encode("it is only in memory"))?.to_ticket()
    }

    /// Says that it will soon be read.
    pub fn prefetch(&self) {
        if let Body::Stored(trace) = &self.0 {
            trace.prefetch();
        }
    }

    /// The trace's row in `traces`, and its warnings.
    pub fn summary(&self) -> &Summary {
        match &self.0 {
            Body::Memory(trace) => &trace.summary,
            Body::Stored(trace) => &trace.manifest.summary,
        }
    }

    /// Fails if its manifest is damaged. Of its summary, only the id and a warning are then real.
    pub fn check_intact(&self) -> Result<()> {
        match &self.0 {
            Body::Memory(_) => Ok(()),
            Body::Stored(trace) => trace.manifest.check_intact(),
        }
    }

    /// Whether it belongs to a run, going by its id if its manifest is damaged.
    pub fn is_in_run(&self, run: &str) -> bool {
        let summary = self.summary();
        if self.check_intact().is_ok() { summary.run == run } else { summary.trace_id.fits_run(run) }
    }

    /// Its processes and devices.
    pub fn planes(&self) -> &[Plane] {
        match &self.0 {
            Body::Memory(trace) => &trace.planes,
            Body::Stored(trace) => &trace.manifest.planes,
        }
    }

    parts! {
        /// Its lines, each with its rows and time span.
        lines: [Line],
        /// Its blocks, in row order.
        blocks: [BlockInfo],
        /// The name and kind of each shape.
        heads: [ShapeHead],
        /// Its shapes, whose slots match the numbers of [`Self::block`].
        shapes: [Shape],
        /// Its distinct attributions.
        contexts: [Context],
        /// Its links other than launches, sorted by target.
        links: [Link],
        /// Its metadata.
        source: Source,
    }

    /// At least the texts up to `tier`.
    pub fn texts(&self, tier: TextTier) -> Result<Texts> {
        match &self.0 {
            Body::Memory(trace) => Ok(trace.texts.clone()),
            Body::Stored(trace) => trace.texts(tier),
        }
    }

    /// At least these parts, but for the numbers, of the events on some lines, which are in order. They
    /// have their rows in the trace. Other rows may be zero, and then take no memory.
    pub fn events(&self, lines: &[&Line], parts: EventParts) -> Result<Arc<Events>> {
        if let Body::Memory(trace) = &self.0 {
            return Ok(Arc::clone(&trace.events));
        }
        let is_wanted = |block: &BlockInfo| {
            let next = lines.get(lines.partition_point(|line| line.rows.end as usize <= block.rows.start));
            next.is_some_and(|line| (line.rows.start as usize) < block.rows.end)
        };
        let count = self.summary().events as usize;
        let (all, blocks) = (Mutex::new(Events::default()), self.blocks()?);
        blocks.par_iter().enumerate().filter(|(_, block)| is_wanted(block)).try_for_each(|(index, _)| {
            let Block { events, first_row, .. } = self.block(index, EventParts { numbers: false, ..parts })?;
            let all = &mut *all.lock();
            macro_rules! place {
                ($($column:ident),*) => {$(
                    if !events.$column.is_empty() {
                        if all.$column.is_empty() {
                            all.$column = vec![0; count];
                        }
                        all.$column[first_row..][..events.$column.len()].copy_from_slice(&events.$column);
                    }
                )*};
            }
            place!(start_ps, dur_ps, self_ns, id, parent_id, descendants, depth, shape, context, step);
            Result::Ok(())
        })?;
        Ok(Arc::new(all.into_inner()))
    }

    /// At least these parts of one of [`Self::blocks`].
    pub fn block(&self, index: usize, parts: EventParts) -> Result<Block> {
        match &self.0 {
            Body::Memory(trace) => Ok(Block { events: Arc::clone(&trace.events), first_row: 0, bytes_read: 0 }),
            Body::Stored(trace) => trace.block(index, parts),
        }
    }
}
