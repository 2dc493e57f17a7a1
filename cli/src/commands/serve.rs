//! `planedb serve`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use planedb::Database;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::progress::say;
use crate::target::DEFAULT_DATA;

#[derive(Debug, Args)]
pub(crate) struct ServeArgs {
    /// The store's folder
    #[arg(long, env = "PLANEDB_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    pub data: PathBuf,
    /// The address to listen on. Anyone who can reach it can read and write the store
    #[arg(long, env = "PLANEDB_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:7460")]
    pub listen: String,
    /// How long a trace in parts waits for its next one, before what has come is linked [default: 3600]
    #[arg(long, env = "PLANEDB_PART_TIMEOUT", value_name = "SECONDS")]
    pub part_timeout: Option<u64>,
}

pub(crate) fn run(args: ServeArgs) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let listener =
            TcpListener::bind(&args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
        let db = Database::open(&args.data)?;
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let stop = async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            say("finishing the requests in progress: interrupt again to stop at once");
            tokio::spawn(async move {
                interrupt.recv().await;
                std::process::exit(130);
            });
        };
        say(format_args!("serving {} at http://{}", args.data.display(), listener.local_addr()?));
        let mut settings = planedb_server::Settings::default();
        settings.part_timeout = args.part_timeout.map_or(settings.part_timeout, std::time::Duration::from_secs);
        Ok(planedb_server::serve(db, listener, settings, stop).await?)
    })
}
