//! `planedb query`.

use std::collections::BTreeSet;
use std::io::{self, BufWriter};
use std::path::PathBuf;

use anyhow::{Context, Result};
use planedb::{Database, Format, IngestOptions, QueryError, write_batches};

use crate::args::{Escape, QueryArgs, RowFormat};
use crate::client::Client;
use crate::files;
use crate::progress::say;

pub(crate) fn run(args: QueryArgs) -> Result<()> {
    let sql = match args.sql.as_str() {
        "-" => io::read_to_string(io::stdin()).context("cannot read the SQL from standard input as UTF-8")?,
        _ => args.sql,
    };
    let format = match (args.format, args.escape) {
        (RowFormat::Table, _) => Format::Table,
        (RowFormat::Json, _) => Format::Json,
        (RowFormat::Ndjson, _) => Format::Ndjson,
        (RowFormat::Csv, Escape::Formulas) => Format::Csv,
        (RowFormat::Csv, Escape::None) => Format::RawCsv,
        (RowFormat::Arrow, _) => Format::Arrow,
        (RowFormat::Parquet, _) => Format::Parquet,
    };
    let out = BufWriter::with_capacity(1 << 16, io::stdout());

    if let Some(url) = &args.target.server {
        let reader = Client::new(url).query(&sql)?;
        let cut_short = |error| QueryError::Io(io::Error::other(format!("the server broke off its reply: {error}")));
        return Ok(write_batches(&reader.schema(), reader.map(|batch| batch.map_err(cut_short)), format, out)?);
    }
    let db = match &args.target.data {
        None if !args.paths.is_empty() => Database::in_memory(),
        Some(folder) => Database::open_read_only(folder)?,
        None => {
            Database::open_read_only(args.target.data_or_default()).context("name trace files, --data or --server")?
        }
    };
    load(&db, &args.paths)?;
    Ok(db.query(sql)?.write(format, out)?)
}

/// An answer that silently lacked a file would be a wrong one, so any failure stops the query.
fn load(db: &Database, paths: &[PathBuf]) -> Result<()> {
    let options = IngestOptions::default();
    let report = files::add_all(paths, &options.run, |path| Ok(db.load(path, &options)?), |_| Ok(()))?;
    files::check_none_failed(&report)?;
    for trace in report.traces.iter().filter(|trace| !trace.created) {
        say(format_args!(
            "note: {} repeats another file, and counts once",
            trace.source.as_deref().unwrap_or_default()
        ));
    }
    let codes: BTreeSet<_> =
        report.traces.iter().flat_map(|trace| &trace.warnings).map(|it| it.code.as_str()).collect();
    if !codes.is_empty() {
        say(format_args!("note: the `warnings` table has {}", Vec::from_iter(codes).join(", ")));
    }
    Ok(())
}
