//! The options that say how rows are printed.

use std::io::{self, BufWriter, Stdout};

use anyhow::Result;
use clap::{Args, ValueEnum};
use planedb::Format;

use crate::source::Answer;

#[derive(Clone, Copy, Debug, Args)]
pub(crate) struct Output {
    /// How to print the rows. A table rounds, and the others are exact
    #[arg(long, env = "PLANEDB_FORMAT", default_value = "table", ignore_case = true)]
    format: RowFormat,
    /// Whether CSV guards text that a spreadsheet would run
    #[arg(long, env = "PLANEDB_ESCAPE", default_value = "formulas")]
    escape: Escape,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum RowFormat {
    Table,
    Json,
    Ndjson,
    Csv,
    Arrow,
    Parquet,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Escape {
    Formulas,
    None,
}

/// `COLUMNS`, or the width of the terminal that standard output goes to.
pub(crate) fn width() -> Option<u16> {
    let of_terminal = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0);
    std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).or_else(of_terminal)
}

/// For a table within a page of text, where one kernel's name must not fill the screen even in a log.
pub(crate) fn page_table() -> Format {
    Format::FittedTable(width().unwrap_or(120))
}

pub(crate) fn stdout() -> BufWriter<Stdout> {
    BufWriter::with_capacity(1 << 16, io::stdout())
}

impl Output {
    pub(crate) fn is_for_people(self) -> bool {
        self.format == RowFormat::Table
    }

    pub(crate) fn print(self, answer: Answer) -> Result<()> {
        let format = match (self.format, self.escape) {
            (RowFormat::Table, _) => width().map_or(Format::Table, Format::FittedTable),
            (RowFormat::Json, _) => Format::Json,
            (RowFormat::Ndjson, _) => Format::Ndjson,
            (RowFormat::Csv, Escape::Formulas) => Format::Csv,
            (RowFormat::Csv, Escape::None) => Format::RawCsv,
            (RowFormat::Arrow, _) => Format::Arrow,
            (RowFormat::Parquet, _) => Format::Parquet,
        };
        answer.write(format, stdout())
    }
}
