//! How an analysis gets its traces and gives its rows.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use planedb_schema::{Context, Events, KindSet, Line, Link, Plane, Shape, ShapeHead, Source, Summary, Texts};

use crate::model::Trace;
use crate::row::Row;
use crate::{CommKernels, DeviceTable, Focus, Result, Rows};

const ROWS_AT_ONCE: usize = 8192;

/// Why an analysis gives no rows.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The arguments do not fit the trace.
    #[error("{0}")]
    Invalid(String),
    /// The [`Input`] or the [`Sink`] failed, or asked the analysis to stop.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

/// Memory that an [`Input`] has granted. Dropping it gives the memory back.
pub type Reservation = Box<dyn Any + Send + Sync>;

/// One linked trace, whose parts an analysis asks for as it needs them, and the limits under which it is analysed.
#[expect(missing_docs, reason = "the parts are documented in `LinkedTrace`")]
pub trait Input: Send + Sync {
    fn summary(&self) -> &Summary;
    fn planes(&self) -> &[Plane];
    fn lines(&self) -> Result<Arc<[Line]>>;
    fn heads(&self) -> Result<Arc<[ShapeHead]>>;
    fn shapes(&self) -> Result<Arc<[Shape]>>;
    fn contexts(&self) -> Result<Arc<[Context]>>;
    fn links(&self) -> Result<Arc<[Link]>>;
    fn source(&self) -> Result<Arc<Source>>;

    /// Returns the texts of names and contexts at least, and those of stats too if `with_stats` is set.
    fn texts(&self, with_stats: bool) -> Result<Texts>;

    /// The events of at least these lines, in the rows that they have in the trace. It may lack `depth` and the numbers.
    fn events(&self, lines: &[&Line]) -> Result<Arc<Events>>;

    /// The rows of each block, in order. The numbers of events are read a block at a time.
    fn blocks(&self) -> Result<Vec<Range<usize>>>;

    /// Returns events that have one block's numeric columns, and the row in the trace at which they begin.
    fn numbers(&self, block: usize) -> Result<(Arc<Events>, usize)>;

    /// A table that [`summarize`](crate::summarize) gave earlier, if it is to be used in place of the events.
    fn saved(&self, table: &str) -> Result<Option<Rows>>;

    /// Whether the events are still there, and not only the summary.
    fn has_events(&self) -> bool;

    /// The kernels that the user has named as communication.
    fn comm_kernels(&self) -> &CommKernels;

    /// The devices that the user has described.
    fn devices(&self) -> &DeviceTable;

    /// The part of the trace to look at, if not all of it. With a focus, [`Self::saved`] must give nothing.
    fn focus(&self) -> Option<&Focus> {
        None
    }

    /// Fails once the rows are no longer wanted, as after a deadline. An analysis calls it between its passes.
    fn check(&self) -> Result<()>;

    /// Grants memory, or fails if there is not that much left.
    fn reserve(&self, bytes: usize) -> Result<Reservation>;
}

/// Where the rows of an analysis go.
pub trait Sink {
    /// Whether a column is read. One that is not may be left out.
    fn wants_column(&self, name: &str) -> bool;

    /// Whether the rows of one of the job's traces are read. The others only give context, as a run's other ranks do.
    fn wants_trace(&self, index: usize) -> bool;

    /// Takes some rows of one of the job's traces.
    fn take(&mut self, index: usize, rows: &Rows) -> Result<()>;
}

/// One computation: the traces that it sees, and where its rows go.
pub struct Job<'a> {
    pub(crate) traces: &'a [Arc<dyn Input>],
    pub(crate) sink: &'a mut dyn Sink,
}

impl<'a> Job<'a> {
    /// A job over these traces.
    pub fn new(traces: &'a [Arc<dyn Input>], sink: &'a mut dyn Sink) -> Self {
        Self { traces, sink }
    }

    /// Loads the lines of one of the traces that have any of these kinds.
    pub(crate) fn load(&self, index: usize, kinds: KindSet) -> Result<Trace> {
        Trace::load(&self.traces[index], kinds)
    }

    pub(crate) fn wants(&self, column: &str) -> bool {
        self.sink.wants_column(column)
    }

    /// Gives rows of the `index`th trace. It holds only a few thousand of them at a time.
    pub(crate) fn emit<R: Row>(&mut self, index: usize, rows: impl IntoIterator<Item = R>) -> Result<()> {
        let mut rows = rows.into_iter();
        if !self.sink.wants_trace(index) {
            return Ok(());
        }
        let wanted = Vec::from_iter(R::TABLE.columns.iter().map(|column| column.name).filter(|name| self.wants(name)));
        let columns_of = |rows: &[R]| Rows::with_columns::<R>(rows.len(), rows.iter(), |name| wanted.contains(&name));
        let mut chunk = Vec::from_iter(rows.by_ref().take(ROWS_AT_ONCE));
        let mut next = Vec::new();
        let mut built = None;
        // Another thread turns a chunk into columns, while this one passes on the chunk before and makes the next.
        while chunk.len() == ROWS_AT_ONCE {
            self.traces[index].check()?;
            let earlier = built.take();
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| built = Some(columns_of(&chunk)));
                next.clear();
                next.extend(rows.by_ref().take(ROWS_AT_ONCE));
                earlier.map_or(Ok(()), |earlier| self.sink.take(index, &earlier))
            })?;
            std::mem::swap(&mut chunk, &mut next);
        }
        let last = (!chunk.is_empty()).then(|| columns_of(&chunk));
        built.iter().chain(&last).try_for_each(|rows| self.sink.take(index, rows))
    }
}
