//! Gathers the rows that an analysis gives for one trace after another into Arrow batches.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, Float64Builder, Int64Builder, RecordBatch, RecordBatchOptions, StringViewBuilder,
    UInt32Array, UInt32Builder,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::Result;
use planedb_analysis::{Cell, Column, Rows};
use planedb_schema::tables::{EventColumn, Table};
use planedb_storage::TraceReader;

use crate::scan::trace_column;

/// The rows that have come since the last batch.
pub(super) struct Batches {
    schema: SchemaRef,
    builders: Vec<Builder>,
    traces: Vec<Arc<TraceReader>>,
    /// For each row, its trace's position in `traces`.
    owners: Vec<u32>,
}

enum Builder {
    /// A column such as `run`, which the trace gives.
    OfTrace(EventColumn),
    /// Also timestamps and booleans.
    Integers(Int64Builder),
    Floats(Float64Builder),
    Texts {
        distinct: Box<StringViewBuilder>,
        positions: UInt32Builder,
    },
}

impl Builder {
    fn new(table: &Table, field: &Field) -> Self {
        let inherited = table.extends.map_or(&[][..], |table| table.columns);
        match (inherited.iter().position(|column| column.name == field.name()), field.data_type()) {
            (Some(position), _) => Self::OfTrace(EventColumn::ALL[position]),
            (_, DataType::Float64) => Self::Floats(Float64Builder::new()),
            (_, DataType::Utf8 | DataType::Utf8View) => {
                Self::Texts { distinct: Box::default(), positions: UInt32Builder::new() }
            }
            _ => Self::Integers(Int64Builder::new()),
        }
    }

    fn append(&mut self, column: Option<&Column>, count: usize) {
        let cells = (0..count).map(|row| column.map_or(Cell::Null, |column| column.cell(row)));
        match self {
            Self::OfTrace(_) => {}
            Self::Integers(values) => match column.and_then(Column::integers).filter(|all| all.len() == count) {
                Some(all) => values.append_slice(all),
                None => values.extend(cells.map(Cell::integer)),
            },
            Self::Floats(values) => values.extend(cells.map(Cell::float)),
            Self::Texts { distinct, positions } => {
                let first = distinct.len();
                column.into_iter().flat_map(Column::texts).for_each(|text| distinct.append_value(text));
                positions.extend((0..count).map(|row| Some((first + column?.text_position(row)?) as u32)));
            }
        }
    }

    fn finish(&mut self, traces: &[Arc<TraceReader>], owners: &UInt32Array) -> Result<ArrayRef> {
        Ok(match self {
            Self::OfTrace(column) => take(&trace_column(*column, traces.iter().map(|it| it.card())), owners, None)?,
            Self::Integers(values) => Arc::new(values.finish()),
            Self::Floats(values) => Arc::new(values.finish()),
            Self::Texts { distinct, positions } => take(&distinct.finish(), &positions.finish(), None)?,
        })
    }
}

impl Batches {
    /// `schema` has the columns of `table` that the query reads.
    pub(super) fn new(table: &Table, schema: SchemaRef) -> Self {
        let builders = schema.fields().iter().map(|field| Builder::new(table, field)).collect();
        Self { schema, builders, traces: Vec::new(), owners: Vec::new() }
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.schema.fields().find(name).is_some()
    }

    pub(super) fn rows(&self) -> usize {
        self.owners.len()
    }

    pub(super) fn append(&mut self, trace: &Arc<TraceReader>, rows: &Rows) {
        if rows.count() == 0 {
            return;
        }
        for (builder, field) in self.builders.iter_mut().zip(self.schema.fields()) {
            builder.append(rows.column(field.name()), rows.count());
        }
        self.owners.resize(self.owners.len() + rows.count(), self.traces.len() as u32);
        self.traces.push(Arc::clone(trace));
    }

    /// Gives the rows, and begins the next batch.
    pub(super) fn finish(&mut self) -> Result<RecordBatch> {
        let traces = std::mem::take(&mut self.traces);
        let owners = UInt32Array::from(std::mem::take(&mut self.owners));
        let columns = self.builders.iter_mut().zip(self.schema.fields());
        let arrays = columns.map(|(builder, field)| Ok(cast(&builder.finish(&traces, &owners)?, field.data_type())?));
        let options = RecordBatchOptions::new().with_row_count(Some(owners.len()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays.collect::<Result<_>>()?, &options)?)
    }
}
