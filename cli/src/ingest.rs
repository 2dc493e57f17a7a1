//! `planedb ingest`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use planedb::{Database, IngestOptions, IngestReport};

use crate::args::IngestArgs;
use crate::client::Client;
use crate::files;
use crate::progress::say;

pub(crate) fn run(args: IngestArgs) -> Result<()> {
    let mut options = IngestOptions::run(&args.run);
    (options.host, options.rank, options.start_time_ns) = (args.host, args.rank, args.start_time);
    options.labels.extend(args.label);
    options.replace = args.replace;

    let destination = match &args.target.server {
        Some(url) => Destination::Server(Client::new(url)),
        None => Destination::Store(Box::new(Database::open(args.target.data_or_default())?)),
    };
    let report =
        files::add_all(&args.paths, &args.run, |path| destination.ingest(path, &options), |it| show(it, args.json))?;
    if args.json {
        writeln!(std::io::stdout(), "{}", serde_json::to_string(&report)?)?;
    }
    files::check_none_failed(&report)
}

enum Destination {
    Store(Box<Database>),
    Server(Client),
}

impl Destination {
    fn ingest(&self, path: &Path, options: &IngestOptions) -> Result<IngestReport> {
        match self {
            Self::Store(db) => Ok(db.ingest(path, options)?),
            Self::Server(client) => client.ingest(path, options),
        }
    }
}

fn show(report: &IngestReport, json_follows: bool) -> Result<()> {
    for trace in &report.traces {
        let source = trace.source.as_deref().unwrap_or_default();
        if !json_follows {
            let outcome = if trace.created { "stored" } else { "already stored" };
            writeln!(
                std::io::stdout(),
                "{}  {} events  {outcome}  {}",
                trace.trace_id,
                trace.events,
                source.escape_debug()
            )?;
        }
        for warning in &trace.warnings {
            say(format_args!("warning: {source}: {} ({}): {}", warning.code, warning.count, warning.message));
        }
    }
    Ok(())
}
