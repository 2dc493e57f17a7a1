//! `planedb serve`.

use anyhow::{Context, Result};
use planedb::Database;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::ServeArgs;
use crate::progress::say;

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
