//! Aligned columns, for people.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::{CellAlignment, Table, TableComponent};

use crate::Error;

/// Aligning needs every row in memory, so a longer result is written as several tables.
const MAX_ROWS_IN_A_TABLE: usize = 10_000;

pub(super) fn write(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    out: &mut impl Write,
) -> Result<(), Error> {
    let mut table = empty_table(schema);
    for batch in batches {
        let batch = batch?;
        let options = FormatOptions::new().with_null("NULL");
        let formatters = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let formatters: Vec<_> = formatters.collect::<Result<_, _>>()?;
        for row in 0..batch.num_rows() {
            if table.row_count() == MAX_ROWS_IN_A_TABLE {
                writeln!(out, "{}", std::mem::replace(&mut table, empty_table(schema)).trim_fmt())?;
            }
            let cells =
                formatters.iter().map(|formatter| formatter.value(row).try_to_string().map(|it| printable(&it)));
            table.add_row(cells.collect::<Result<Vec<_>, _>>()?);
        }
    }
    Ok(writeln!(out, "{}", table.trim_fmt())?)
}

fn empty_table(schema: &Schema) -> Table {
    let mut table = Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_style(TableComponent::HeaderLines, '-');
    table.set_style(TableComponent::MiddleHeaderIntersections, ' ').set_style(TableComponent::VerticalLines, ' ');
    table.set_header(schema.fields().iter().map(|field| printable(field.name())));
    for (column, field) in table.column_iter_mut().zip(schema.fields()) {
        column.set_padding((0, 1));
        if field.data_type().is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

/// Spells out the control characters by which a trace's text could command a terminal.
fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut printable, character| {
        if character.is_control() && character != '\n' {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
        printable
    })
}
