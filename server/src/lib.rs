//! planedb's HTTP interface. `docs/http.md` describes the routes.
//!
//! ```
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let stop = async {}; // Ready at once, so this server stops as soon as it starts.
//! planedb_server::serve(planedb::Database::in_memory(), listener, stop).await
//! # })?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod error;
mod metrics;
mod params;
mod routes;
mod streaming;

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
    stop: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let app = Arc::new(App { db, metrics: Metrics::new(), ingests: Arc::new(Semaphore::new(CONCURRENT_INGESTS)) });
    // A reply's last small write would otherwise wait for the client's delayed acknowledgement.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let server = axum::serve(listener, routes::router(Arc::clone(&app))).with_graceful_shutdown(stop);
    tokio::select! {
        outcome = server => outcome,
        () = sweep_forever(&app) => Ok(()),
    }
}

async fn sweep_forever(app: &Arc<App>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let app = Arc::clone(app);
        let _ = tokio::task::spawn_blocking(move || app.db.sweep()).await;
    }
}
