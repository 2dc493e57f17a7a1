//! `planedb ls`.

use anyhow::Result;
use clap::Args;
use clap::builder::BoolishValueParser;

use crate::output::Output;
use crate::selection::{FILTER, Selection};

#[derive(Debug, Args)]
pub(crate) struct ListArgs {
    #[command(flatten)]
    pub selection: Selection,
    /// One row for each run, and not for each trace
    #[arg(long, env = "PLANEDB_RUNS", value_parser = BoolishValueParser::new())]
    runs: bool,
    #[command(flatten)]
    output: Output,
}

pub(crate) fn run(args: &ListArgs) -> Result<()> {
    let chosen = args.selection.choose()?;
    let time = |time| if args.output.is_for_people() { format!("to_char({time}, '%Y-%m-%d %H:%M:%S')") } else { time };
    let sql = if args.runs {
        let started = time("min(started_at)".to_owned());
        format!(
            "SELECT run, count(*) AS traces, {started} AS started_at, sum(events) AS events, sum(stored_bytes) AS stored_bytes \
             FROM traces WHERE {FILTER} GROUP BY run ORDER BY 3, 1"
        )
    } else {
        let started = time("started_at".to_owned());
        format!(
            "SELECT trace_id, run, rank, {started} AS started_at, ended_at::BIGINT - started_at::BIGINT AS dur_ns, events, \
             stored_bytes, source FROM traces WHERE {FILTER} ORDER BY run, 4, rank, trace_id"
        )
    };
    args.output.print(chosen.source.query(&sql, &chosen.params())?)
}
