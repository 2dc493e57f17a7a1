//! Looks up events' stats by name.

use std::cell::OnceCell;
use std::sync::Arc;

use datafusion::common::Result;
use planedb_schema::{Shape, Source, Texts, Value};
use planedb_storage::{Block, BlockInfo, EventParts, TextTier, TraceReader};

use super::{Event, Trace};
use crate::error::external;

/// The numbers of a block are read when first needed.
pub(crate) struct Stats {
    reader: Arc<TraceReader>,
    shapes: Arc<[Shape]>,
    pub source: Arc<Source>,
    pub texts: Texts,
    blocks: Vec<(BlockInfo, OnceCell<Block>)>,
}

impl Stats {
    pub(crate) fn of(trace: &Trace) -> Result<Self> {
        let reader = Arc::clone(&trace.reader);
        let load = || {
            let (shapes, source, texts) = (reader.shapes()?, reader.source()?, reader.texts(TextTier::Stats)?);
            let blocks = reader.blocks()?.iter().map(|info| (info.clone(), OnceCell::new())).collect();
            Ok(Self { reader, shapes, source, texts, blocks })
        };
        load().map_err(external)
    }

    fn find(&self, event: Event<'_>, key: &str) -> Option<Value> {
        let stats = self.source.stats_of(&self.shapes[event.shape()]);
        stats.filter(|stat| &self.texts[stat.key] == key).last().map(|stat| stat.value)
    }

    pub(crate) fn has(&self, event: Event<'_>, key: &str) -> bool {
        self.find(event, key).is_some()
    }

    /// Text that is not empty, or an array as JSON.
    pub(crate) fn text(&self, event: Event<'_>, key: &str) -> Option<&str> {
        self.find(event, key)?.text_mut().map(|id| &self.texts[*id]).filter(|text| !text.is_empty())
    }

    /// An integer, also from text.
    pub(crate) fn integer(&self, event: Event<'_>, key: &str) -> Result<Option<i64>> {
        Ok(match self.find(event, key) {
            Some(slot @ Value::Slot(..)) => slot.resolve(self.numbers(event)?).as_i64(),
            Some(Value::Text(text)) => self.texts[text].parse().ok(),
            other => other.and_then(Value::as_i64),
        })
    }

    fn numbers(&self, event: Event<'_>) -> Result<&[i64]> {
        let index = self.blocks.partition_point(|(info, _)| info.rows.end <= event.row as usize);
        let parts = EventParts { numbers: true, ..EventParts::default() };
        let block = match self.blocks[index].1.get() {
            Some(block) => block,
            None => {
                self.reader.block(index, parts).map(|it| self.blocks[index].1.get_or_init(|| it)).map_err(external)?
            }
        };
        Ok(block.events.numbers_of(event.row as usize - block.first_row))
    }
}
