//! A table whose rows Rust computes from whole traces.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, project_schema};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use planedb_schema::tables::{EventColumn, Table};
use planedb_schema::{KindSet, TraceId};
use planedb_storage::TraceReader;

use super::model::Trace;
use super::row::Row;
use crate::scan::{
    Filters, Origin, Piece, Placement, Source, Work, is_about_traces, repeated, with_prefetch, yielding,
};

const ROWS_IN_A_BATCH: usize = 8192;

/// Which traces one computation sees.
#[derive(Debug)]
pub(super) enum Unit {
    /// Each trace alone.
    Trace,
    /// All the traces of each run, even where a filter shows only some of them.
    Run,
    /// These, together.
    Fixed(Vec<Arc<TraceReader>>),
}

type Compute = dyn Fn(&mut Job) -> Result<()> + Send + Sync;

pub(super) struct Computed {
    pub table: &'static Table,
    origin: Origin,
    schema: SchemaRef,
    unit: Unit,
    compute: Arc<Compute>,
}

/// One computation: its traces, and the rows that it has given.
pub(super) struct Job {
    pub traces: Vec<Arc<TraceReader>>,
    shown: Arc<HashSet<TraceId>>,
    schema: SchemaRef,
    pool: Arc<dyn MemoryPool>,
    batches: Vec<RecordBatch>,
}

impl Job {
    /// Loads the lines of one of the traces that have any of these kinds.
    pub(super) fn load(&self, index: usize, kinds: KindSet) -> Result<Trace> {
        Trace::load(&self.traces[index], kinds, MemoryConsumer::new("an analysis").register(&self.pool))
    }

    /// Whether the query reads a column. One that it does not may be left blank.
    pub(super) fn wants(&self, column: &str) -> bool {
        self.schema.index_of(column).is_ok()
    }

    /// Gives rows, of the `index`th trace if the table says whose they are.
    pub(super) fn emit<R: Row>(&mut self, index: usize, rows: &[R]) -> Result<()> {
        let (trace, inherited) = (&self.traces[index], R::TABLE.extends.map_or(&[][..], |table| table.columns));
        if !self.shown.contains(&trace.summary().trace_id) {
            return Ok(());
        }
        for rows in rows.chunks(ROWS_IN_A_BATCH) {
            let column = |name: &str| match inherited.iter().position(|column| column.name == name) {
                Some(position) => repeated(EventColumn::ALL[position], trace, rows.len()),
                None => R::column(rows, name),
            };
            let arrays = self.schema.fields().iter().map(|field| column(field.name())).collect::<Result<_>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            self.batches.push(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?);
        }
        Ok(())
    }
}

impl Computed {
    pub(super) fn new<R: Row>(unit: Unit, compute: impl Fn(&mut Job) -> Result<()> + Send + Sync + 'static) -> Self {
        let (table, compute) = (R::TABLE, Arc::new(compute));
        Self { table, origin: Origin::table(table.name), schema: table.schema(), unit, compute }
    }

    pub(super) fn named(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    fn groups(&self, all: &[Arc<TraceReader>], shown: &[Arc<TraceReader>]) -> Vec<Vec<Arc<TraceReader>>> {
        match &self.unit {
            Unit::Trace => shown.iter().map(|trace| vec![Arc::clone(trace)]).collect(),
            Unit::Fixed(traces) => Vec::from_iter((!shown.is_empty()).then(|| traces.clone())),
            Unit::Run => {
                let mut runs: BTreeMap<_, _> = shown.iter().map(|trace| (&trace.summary().run, Vec::new())).collect();
                for trace in all {
                    let run = match trace.check_intact() {
                        Ok(()) => runs.get_mut(&trace.summary().run),
                        Err(_) => runs.iter_mut().find_map(|(name, run)| trace.is_in_run(name).then_some(run)),
                    };
                    run.into_iter().for_each(|run| run.push(Arc::clone(trace)));
                }
                runs.into_values().collect()
            }
        }
    }
}

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.table.name)
    }
}

#[async_trait]
impl TableProvider for Computed {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(filters.iter().copied().map(is_about_traces).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let chosen = Filters::new(filters, session)?;
        let all = if let Unit::Fixed(traces) = &self.unit { traces[..].into() } else { chosen.candidates(session)? };
        let shown = chosen.select_traces(&all)?;
        let groups = self.groups(&all, &shown);
        let work = Work::new(&self.origin, projection, filters, groups.iter().map(|it| Piece::whole(it)).collect());

        let partitions = Placement::partitions(session, session.config().target_partitions().min(groups.len()).max(1));
        let (schema, compute) = (project_schema(&self.schema, projection)?, Arc::clone(&self.compute));
        let shown = Arc::new(shown.iter().map(|trace| trace.summary().trace_id).collect());
        let (pool, wanted) = (Arc::clone(&session.runtime_env().memory_pool), Arc::clone(&schema));
        let run = move |traces| {
            let (shown, schema, pool) = (Arc::clone(&shown), Arc::clone(&wanted), Arc::clone(&pool));
            let mut job = Job { traces, shown, schema, pool, batches: Vec::new() };
            compute(&mut job).map(|()| stream::iter(job.batches).map(Ok))
        };
        let open = move |partition, _: &_| {
            let own: Vec<_> = groups.iter().skip(partition).step_by(partitions).cloned().collect();
            let run = run.clone();
            stream::iter(with_prefetch(own, |traces| traces))
                .then(yielding)
                .map(move |traces| run(traces?))
                .try_flatten()
                .boxed()
        };
        Ok(Source::new(schema, work, partitions, open).with_pruning(session).into_plan())
    }
}
