//! planedb's HTTP interface. `docs/http.md` describes the routes.
//!
//! ```
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let stop = async {}; // Ready at once, so this server stops as soon as it starts.
//! planedb_server::serve(planedb::Database::in_memory(), listener, Default::default(), stop).await
//! # })?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod error;
mod metrics;
mod params;
mod routes;
mod streaming;
mod upload;

use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use planedb::Database;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::metrics::Metrics;

/// Linking uses every core and holds a whole trace, so more at once would only cost memory.
const CONCURRENT_INGESTS: usize = 4;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// How a server behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How long a trace in parts waits for its next one, before what has come is linked.
    pub part_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { part_timeout: Duration::from_secs(3600) }
    }
}

/// What the routes share.
#[derive(Debug)]
struct App {
    db: Database,
    metrics: Metrics,
    ingests: Arc<Semaphore>,
}

/// Answers requests until `stop` is ready, and then finishes those that it has accepted.
pub async fn serve(
    db: Database,
    listener: TcpListener,
    settings: Settings,
    stop: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let app = Arc::new(App { db, metrics: Metrics::new(), ingests: Arc::new(Semaphore::new(CONCURRENT_INGESTS)) });
    // A reply's last small write would otherwise wait for the client's delayed acknowledgement.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let server = axum::serve(listener, routes::router(Arc::clone(&app))).with_graceful_shutdown(stop);
    tokio::select! {
        outcome = server => outcome,
        () = sweep_forever(&app, settings.part_timeout) => Ok(()),
    }
}

async fn sweep_forever(app: &Arc<App>, part_timeout: Duration) {
    loop {
        tokio::time::sleep((part_timeout / 4).clamp(Duration::from_millis(100), SWEEP_INTERVAL)).await;
        let app = Arc::clone(app);
        let _ = tokio::task::spawn_blocking(move || sweep(&app, part_timeout)).await;
    }
}

fn sweep(app: &App, part_timeout: Duration) {
    app.db.sweep();
    for outcome in app.db.link_overdue_parts(part_timeout).unwrap_or_else(|error| vec![Err(error)]) {
        match outcome {
            Ok(report) => app.metrics.count(&report),
            Err(error) => log::error!("cannot link a trace whose parts are overdue: {error}"),
        }
    }
}
