//! Loads the parts of a stored trace through a cache of bounded size.

use std::any::Any;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use arrow_array::Array;
use planedb_schema::{Context, Line, Link, Shape, Source, Texts};

use crate::backend::Segments;
use crate::index::Index;
use crate::manifest::{Manifest, Segment, path_in_trace};
use crate::peers::Peers;
use crate::segments::{self, Channels, EventsFile, ParquetFile, Table};
use crate::{Backend, Block, BlockInfo, Error, EventParts, Result, ShapeHead, TextTier};

/// Footers and the tables that events point into are cached. Events themselves are not.
const CACHE_BYTES: u64 = 512 << 20;

/// What the traces of one store share. It lives until the store and its last query are gone.
#[derive(Debug)]
pub(crate) struct Shared {
    pub backend: Arc<dyn Backend>,
    segments: Arc<dyn Segments>,
    pub index: Option<Index>,
    pub peers: Peers,
    cache: quick_cache::sync::Cache<(u64, Part), Cached, ByBytes>,
}

impl Shared {
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        segments: Arc<dyn Segments>,
        index: Option<Index>,
        peers: Peers,
    ) -> Self {
        let cache = quick_cache::sync::Cache::with_weighter(1 << 14, CACHE_BYTES, ByBytes);
        Self { backend, segments, index, peers, cache }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Whole(Table),
    Texts(TextTier),
    Heads,
    Channels,
}

#[derive(Clone)]
struct Cached {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<(u64, Part), Cached> for ByBytes {
    fn weight(&self, _: &(u64, Part), cached: &Cached) -> u64 {
        cached.bytes as u64 + 256
    }
}

#[derive(Debug)]
pub(crate) struct StoredTrace {
    pub manifest: Manifest,
    /// Keeps this version's cache entries apart from those of one that it replaced.
    cache_key: u64,
    shared: Arc<Shared>,
    /// A worker never hears that a trace has gone, so its index would only grow.
    is_indexed: bool,
}

/// A list and its size, not counting what its items own.
fn sized<T>(items: Vec<T>) -> (Arc<[T]>, usize) {
    let bytes = size_of_val(&items[..]);
    (items.into(), bytes)
}

impl StoredTrace {
    pub(crate) fn new(manifest: Manifest, shared: &Arc<Shared>) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let cache_key = HASHER.hash_one((manifest.summary.trace_id, &manifest.segments));
        Self { manifest, cache_key, shared: Arc::clone(shared), is_indexed: true }
    }

    pub(crate) fn unindexed(self) -> Self {
        Self { is_indexed: false, ..self }
    }

    /// Begins to fetch what nearly every scan reads first, so that it does not wait for each in turn.
    pub(crate) fn prefetch(&self) {
        let Shared { segments, cache, .. } = &*self.shared;
        if segments.is_remote() && !cache.contains_key(&(self.cache_key, Part::Whole(Table::Lines))) {
            let tables = [Table::Lines, Table::Events, Table::Shapes, Table::Contexts, Table::Texts];
            for (path, segment) in tables.into_iter().filter_map(|table| self.segment(table).ok()) {
                segments.prefetch(&path, &segment.tail());
            }
        }
    }

    /// `load` gives the value and roughly how many bytes it takes. One part always has one type.
    fn cached<T: Any + Clone + Send + Sync>(&self, part: Part, load: impl FnOnce() -> Result<(T, usize)>) -> Result<T> {
        let load = || load().map(|(value, bytes)| Cached { value: Arc::new(value), bytes });
        let cached = self.shared.cache.get_or_insert_with(&(self.cache_key, part), load)?;
        Ok(cached.value.downcast_ref::<T>().expect("one part has one type").clone())
    }

    fn segment(&self, table: Table) -> Result<(String, &Segment)> {
        self.manifest.check_intact()?;
        let id = self.manifest.summary.trace_id;
        let missing = || Error::damaged(&Manifest::path(id), format_args!("it names no {table:?} segment"));
        let segment = self.manifest.segments.get(&table).ok_or_else(missing)?;
        Ok((path_in_trace(id, &segment.file), segment))
    }

    fn open(&self, table: Table) -> Result<ParquetFile> {
        let (path, segment) = self.segment(table)?;
        ParquetFile::open(&self.shared.segments, path, segment)
    }

    fn events(&self) -> Result<Arc<EventsFile>> {
        self.cached(Part::Whole(Table::Events), || {
            let file = EventsFile::new(self.open(Table::Events)?, self.manifest.tick_ps);
            let bytes = file.memory_size();
            Ok((Arc::new(file), bytes))
        })
    }

    pub(crate) fn blocks(&self) -> Result<Arc<[BlockInfo]>> {
        Ok(Arc::clone(&self.events()?.blocks))
    }

    pub(crate) fn block(&self, index: usize, parts: EventParts) -> Result<Block> {
        let channels = parts.numbers.then(|| self.channels()).transpose()?;
        let file = self.events()?;
        let (events, bytes_read) = file.read(index, parts, channels.as_deref())?;
        Ok(Block { events: Arc::new(events), first_row: file.blocks[index].rows.start, bytes_read })
    }

    fn channels(&self) -> Result<Arc<Channels>> {
        self.cached(Part::Channels, || {
            let channels = Channels::of(&self.shapes()?);
            let bytes = channels.memory_size();
            Ok((Arc::new(channels), bytes))
        })
    }

    /// From the index, which is filled from the segment if it lacks them.
    pub(crate) fn lines(&self) -> Result<Arc<[Line]>> {
        self.cached(Part::Whole(Table::Lines), || {
            let (id, index) = (self.manifest.summary.trace_id, self.shared.index.as_ref().filter(|_| self.is_indexed));
            let file = &self.segment(Table::Lines)?.1.file;
            if let Some(lines) = index.and_then(|index| index.lines(id, file)) {
                return Ok(sized(lines));
            }
            let lines = segments::read_lines(&self.open(Table::Lines)?)?;
            index.inspect(|index| index.put_lines(id, file, &lines));
            Ok(sized(lines))
        })
    }

    pub(crate) fn heads(&self) -> Result<Arc<[ShapeHead]>> {
        self.cached(Part::Heads, || segments::read_heads(&self.open(Table::Shapes)?).map(sized))
    }

    pub(crate) fn shapes(&self) -> Result<Arc<[Shape]>> {
        self.cached(Part::Whole(Table::Shapes), || {
            let (shapes, bytes) = sized(segments::read_shapes(&self.open(Table::Shapes)?)?);
            let owned: usize = shapes.iter().map(|it| size_of_val(&it.stats[..]) + size_of_val(&it.fields[..])).sum();
            Ok((shapes, bytes + owned))
        })
    }

    pub(crate) fn contexts(&self) -> Result<Arc<[Context]>> {
        self.cached(Part::Whole(Table::Contexts), || segments::read_contexts(&self.open(Table::Contexts)?).map(sized))
    }

    pub(crate) fn links(&self) -> Result<Arc<[Link]>> {
        self.cached(Part::Whole(Table::Links), || segments::read_links(&self.open(Table::Links)?).map(sized))
    }

    pub(crate) fn texts(&self, tier: TextTier) -> Result<Texts> {
        self.cached(Part::Texts(tier), || {
            let texts = segments::read_texts(&self.open(Table::Texts)?, tier)?;
            let bytes = texts.0.get_array_memory_size();
            Ok((texts, bytes))
        })
    }

    pub(crate) fn source(&self) -> Result<Arc<Source>> {
        self.cached(Part::Whole(Table::Source), || {
            let (path, segment) = self.segment(Table::Source)?;
            let (source, bytes) = segments::read_source(&*self.shared.segments, &path, segment)?;
            let bytes = bytes + size_of_val(&source.definitions[..]);
            Ok((Arc::new(source), bytes))
        })
    }
}
