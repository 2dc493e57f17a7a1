//! A statement with its parameters. It travels in handles and tickets, so the server keeps nothing between calls.

use planedb::arrow::array::RecordBatch;
use planedb::arrow::datatypes::{DataType, Field, Schema};
use planedb::{Format, Query, write_batches};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tonic::Status;

#[derive(Serialize, Deserialize)]
pub(super) struct Statement {
    sql: String,
    params: Map<String, Value>,
}

fn invalid(error: impl ToString) -> Status {
    Status::invalid_argument(error.to_string())
}

impl Statement {
    pub(super) fn new(sql: String) -> Self {
        Self { sql, params: Map::new() }
    }

    pub(super) fn decode(handle: &[u8]) -> Result<Self, Status> {
        serde_json::from_slice(handle).map_err(|_| invalid("this handle is not from planedb"))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::json!(self).to_string().into()
    }

    fn parameters(&self) -> Vec<String> {
        Query::new(&self.sql).parameters()
    }

    /// A parameter takes a value of any type. JDBC converts its values to the type stated here, and text suits all.
    pub(super) fn parameter_schema(&self) -> Schema {
        let fields = self.parameters().into_iter().map(|name| Field::new(format!("${name}"), DataType::Utf8, true));
        Schema::new(fields.collect::<Vec<_>>())
    }

    pub(super) fn bind_nulls(&mut self) {
        self.params = self.parameters().into_iter().map(|name| (name, Value::Null)).collect();
    }

    /// Takes one row, whose columns have the names of the parameters or else are in their order.
    pub(super) fn bind(&mut self, batches: Vec<RecordBatch>) -> Result<(), Status> {
        let (names, rows) = (self.parameters(), batches.iter().map(RecordBatch::num_rows).sum::<usize>());
        let Some(row) = batches.iter().find(|batch| batch.num_rows() > 0) else { return Ok(()) };
        if rows > 1 || row.num_columns() != names.len() {
            return Err(invalid(format_args!("expected one row of {} parameters", names.len())));
        }
        let own: Vec<_> = row.schema().fields().iter().map(|it| it.name().trim_start_matches('$').to_owned()).collect();
        let by_name = names.iter().all(|name| own.contains(name));
        let fields = row.columns().iter().zip(if by_name { own } else { names });
        let named = RecordBatch::try_from_iter(fields.map(|(column, name)| (name, column.clone()))).map_err(invalid)?;
        let mut json = Vec::new();
        write_batches(&named.schema(), [Ok(named)].into_iter(), Format::Ndjson, &mut json).map_err(invalid)?;
        self.params = serde_json::from_slice(&json).map_err(invalid)?;
        Ok(())
    }

    pub(super) fn query(&self) -> Result<Query, Status> {
        Query::new(&self.sql).bind_json(&serde_json::json!(self.params).to_string()).map_err(invalid)
    }
}
