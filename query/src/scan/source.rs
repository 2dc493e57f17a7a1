//! The leaf of a physical plan, for every table.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning};
use futures::stream::BoxStream;
use planedb_schema::tables::Table;

type Batches = BoxStream<'static, Result<RecordBatch>>;
type Open = dyn Fn(usize, &ExecutionPlanMetricsSet) -> Batches + Send + Sync;

/// Streams of batches, one for each partition, with what `EXPLAIN` says of them.
pub(crate) struct Source {
    description: String,
    schema: SchemaRef,
    partitions: usize,
    open: Box<Open>,
    rows: Precision<usize>,
    metrics: ExecutionPlanMetricsSet,
}

impl Source {
    pub(crate) fn new(
        table: &Table,
        schema: SchemaRef,
        filters: &[Expr],
        partitions: usize,
        open: impl Fn(usize, &ExecutionPlanMetricsSet) -> Batches + Send + Sync + 'static,
    ) -> Self {
        let columns: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let filters: Vec<_> = filters.iter().map(|filter| filter.human_display().to_string()).collect();
        let description =
            format!("table={}, columns=[{}], filters=[{}]", table.name, columns.join(", "), filters.join(", "));
        let (rows, metrics) = (Precision::Absent, ExecutionPlanMetricsSet::new());
        Self { description, schema, partitions, open: Box::new(open), rows, metrics }
    }

    /// Adds how many rows to expect, and the metrics that planning has already counted.
    pub(crate) fn with(self, rows: Precision<usize>, metrics: ExecutionPlanMetricsSet) -> Self {
        Self { rows, metrics, ..self }
    }

    pub(crate) fn into_plan(self) -> Arc<dyn ExecutionPlan> {
        DataSourceExec::from_data_source(self)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl DataSource for Source {
    fn open(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = (self.open)(partition, &self.metrics);
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn scheduling_type(&self) -> SchedulingType {
        SchedulingType::Cooperative
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = if partition.is_some() && self.partitions > 1 { Precision::Absent } else { self.rows };
        Ok(Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(rows)))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
