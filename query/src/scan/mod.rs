//! Reads `events` and `kernels`, skipping all that a filter rules out.
//!
//! Filters apply at four levels, each sparing the next: traces by their summaries, lines by the
//! index, blocks by their Parquet statistics, and rows before their other columns are built.

mod columns;
mod filters;
mod source;
mod trace;
mod zones;

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, project_schema};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, TryStreamExt, stream};
use planedb_schema::tables::{self, EventColumn, Table};
use planedb_schema::{Kind, KindSet};
use planedb_storage::{Snapshot, TraceReader};

pub(crate) use self::columns::repeated;
pub(crate) use self::filters::{Filters, is_about_traces};
pub(crate) use self::source::Source;
pub(crate) use self::trace::Metrics;
use self::trace::{Share, TraceScan};

/// A scan of fewer events than this is not worth a second thread.
const EVENTS_FOR_A_PARTITION: u64 = 1 << 16;

/// The traces that a query sees, as an extension of its session.
pub(crate) struct Traces(pub Snapshot);

impl Traces {
    pub(crate) fn of(session: &dyn Session) -> Snapshot {
        session.config().get_extension::<Self>().map_or_else(|| [].into(), |traces| Arc::clone(&traces.0))
    }
}

/// Some events of one trace.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub trace: Arc<TraceReader>,
    /// Sorted and disjoint.
    pub ids: Arc<[RangeInclusive<u32>]>,
}

/// `events`, `kernels`, or the result of a table function that gives rows of `events`.
#[derive(Debug)]
pub(crate) struct EventsTable {
    table: &'static Table,
    schema: SchemaRef,
    kinds: KindSet,
    selection: Option<Selection>,
}

/// What every partition of a scan needs.
struct Plan {
    schema: SchemaRef,
    columns: Vec<EventColumn>,
    filters: Filters,
    kinds: KindSet,
    ids: Option<Arc<[RangeInclusive<u32>]>>,
    limit: usize,
    batch_rows: usize,
}

impl EventsTable {
    pub(crate) fn events(selection: Option<Selection>) -> Self {
        Self {
            table: &tables::EVENTS,
            schema: tables::EVENTS.schema(),
            kinds: Kind::ALL.into_iter().collect(),
            selection,
        }
    }

    pub(crate) fn kernels() -> Self {
        let kinds = KindSet::from_iter([Kind::Kernel]);
        Self { table: &tables::KERNELS, schema: tables::KERNELS.schema(), kinds, selection: None }
    }
}

#[async_trait]
impl TableProvider for EventsTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(filters.iter().map(|filter| filters::push_down(filter, |_| true)).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        exprs: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&self.schema, projection)?;
        let columns = match projection {
            Some(indices) => indices.iter().map(|&index| EventColumn::ALL[index]).collect(),
            None => EventColumn::ALL[..schema.fields().len()].to_vec(),
        };
        let filters = Filters::new(exprs, session)?;
        let all_traces =
            self.selection.as_ref().map_or_else(|| Traces::of(session), |it| [Arc::clone(&it.trace)].into());
        let traces = filters.select_traces(&all_traces)?;
        let metrics = ExecutionPlanMetricsSet::new();
        Metrics::count_traces(&metrics, all_traces.len(), traces.len());

        let ids = self.selection.as_ref().map(|selection| Arc::clone(&selection.ids));
        let events: u64 = match &ids {
            Some(ids) => ids.iter().map(|range| u64::from(range.end() - range.start()) + 1).sum(),
            None => traces.iter().map(|trace| trace.summary().events).sum(),
        };
        let is_whole = !filters.selects_within_traces() && limit.is_none() && self.table.name == tables::EVENTS.name;
        let rows = if is_whole { Precision::Exact(events as usize) } else { Precision::Inexact(events as usize) };
        let partitions = session.config().target_partitions().min((events / EVENTS_FOR_A_PARTITION) as usize + 1);

        // Stats can take kilobytes a row.
        let batch_rows = session.config().batch_size() / if columns.contains(&EventColumn::Stats) { 8 } else { 1 };
        let (kinds, limit) = (filters.select_kinds(self.kinds)?, limit.unwrap_or(usize::MAX));
        let plan = Arc::new(Plan { schema: Arc::clone(&schema), columns, filters, kinds, ids, limit, batch_rows });
        let shares = Share::deal(traces, partitions);
        let open = move |partition: usize, metrics: &ExecutionPlanMetricsSet| {
            let (plan, metrics) = (Arc::clone(&plan), Metrics::new(metrics, partition));
            let scans =
                stream::iter(shares[partition].clone()).map(move |share| TraceScan::blocks(share, &plan, &metrics));
            let blocks = scans.map_ok(|blocks| stream::iter(blocks).then(yielding)).try_flatten();
            blocks.and_then(|(scan, block)| async move { scan.read(block).map(stream::iter) }).try_flatten().boxed()
        };
        Ok(Source::new(self.table, schema, exprs, partitions, open).with(rows, metrics).into_plan())
    }
}

/// Lets a deadline or a cancellation act between blocks, even where no row passes the filters.
pub(crate) async fn yielding<T>(item: T) -> Result<T> {
    tokio::task::consume_budget().await;
    Ok(item)
}
