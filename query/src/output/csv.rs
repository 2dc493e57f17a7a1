//! CSV that is safe to open in a spreadsheet.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::Error;

pub(super) fn write(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    guard: bool,
    out: &mut impl Write,
) -> Result<(), Error> {
    let mut writer = csv::Writer::from_writer(out);
    let mut cell = String::new();
    for field in schema.fields() {
        cell.clone_from(field.name());
        write_cell(&mut writer, &mut cell, guard)?;
    }
    end_row(&mut writer)?;

    // A negative number or duration is no formula.
    let is_text = |data_type: &DataType| !(data_type.is_numeric() || data_type.is_temporal());
    for batch in batches {
        let batch = batch?;
        let formatters = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &FormatOptions::new()));
        let formatters: Vec<_> = formatters.collect::<Result<_, _>>()?;
        for row in 0..batch.num_rows() {
            for (formatter, field) in formatters.iter().zip(schema.fields()) {
                cell.clear();
                formatter.value(row).write(&mut cell)?;
                write_cell(&mut writer, &mut cell, guard && is_text(field.data_type()))?;
            }
            end_row(&mut writer)?;
        }
    }
    Ok(writer.flush()?)
}

fn write_cell(writer: &mut csv::Writer<impl Write>, cell: &mut String, guard: bool) -> io::Result<()> {
    if guard && (cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@'])) {
        cell.insert(0, '\'');
    }
    writer.write_field(cell).map_err(io_error)
}

fn end_row(writer: &mut csv::Writer<impl Write>) -> io::Result<()> {
    writer.write_record(None::<&[u8]>).map_err(io_error)
}

/// Keeps the kind of an I/O error, by which a closed pipe is known.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}
