//! `planedb rm`.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use clap::Args;

use crate::selection::Chosen;
use crate::source::Source;
use crate::target::Target;

#[derive(Debug, Args)]
pub(crate) struct RemoveArgs {
    /// The traces, by their ids or by enough of the start or the end to tell
    #[arg(value_name = "ID", required_unless_present = "run")]
    ids: Vec<String>,
    /// Every trace of this run. It has a variable of its own, so that one set for ingest removes nothing
    #[arg(long, env = "PLANEDB_RM_RUN", value_name = "NAME", conflicts_with = "ids")]
    run: Option<String>,
    #[command(flatten)]
    pub target: Target,
}

/// Finds every trace before it removes any.
pub(crate) fn run(args: &RemoveArgs) -> Result<()> {
    let reader = Source::for_reading(&args.target, false)?;
    let runs = args.run.iter().map(|run| Chosen::new(reader.clone(), Some(run), None));
    let chosen: Vec<_> =
        runs.chain(args.ids.iter().map(|id| Chosen::new(reader.clone(), None, Some(id)))).collect::<Result<_>>()?;
    let source = Source::for_writing(&args.target)?;
    for id in chosen.iter().flat_map(|chosen| &chosen.traces).map(|trace| trace.trace_id).collect::<BTreeSet<_>>() {
        match &source {
            Source::Local(db) => db.delete(id)?,
            Source::Server(client) => client.delete(id)?,
        }
        // A closed output must not stop the rest.
        let _ = writeln!(std::io::stdout(), "{id}  removed");
    }
    Ok(())
}
