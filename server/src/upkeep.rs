//! What a server does unasked: it links overdue parts, applies retention and watches its memory.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use planedb::{Error, Format, Param, Query};

use crate::App;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const MEMORY_INTERVAL: Duration = Duration::from_millis(50);

/// The latest trace is never too large, so that one which has just got its 201 is there to be read.
const EXPIRED: &str = "
    SELECT trace_id, CAST(ingested_at AS BIGINT) FROM (
        SELECT trace_id, ingested_at, stored_bytes,
            sum(stored_bytes) OVER (ORDER BY ingested_at DESC, trace_id) AS bytes_since
        FROM traces WHERE stored_bytes > 0
    ) WHERE CAST(ingested_at AS BIGINT) < $before OR (bytes_since > $bytes AND bytes_since > stored_bytes)";

pub(crate) async fn sweep_forever(app: &Arc<App>) {
    if app.settings.is_worker {
        return std::future::pending().await;
    }
    let shortest = app.settings.part_timeout.min(app.settings.keep_for.unwrap_or(Duration::MAX));
    loop {
        let own = Arc::clone(app);
        let _ = tokio::task::spawn_blocking(move || {
            expire(&own).unwrap_or_else(|error| log::error!("cannot apply retention: {error}"));
            own.db.sweep();
        })
        .await;
        tokio::time::sleep((shortest / 4).clamp(Duration::from_millis(100), SWEEP_INTERVAL)).await;
        let own = Arc::clone(app);
        let _ = tokio::task::spawn_blocking(move || link_overdue_parts(&own)).await;
    }
}

fn link_overdue_parts(app: &App) {
    for outcome in app.db.link_overdue_parts(app.settings.part_timeout).unwrap_or_else(|error| vec![Err(error)]) {
        match outcome {
            Ok(report) => app.metrics.count(&report),
            Err(error) => log::error!("cannot link a trace whose parts are overdue: {error}"),
        }
    }
}

fn expire(app: &App) -> Result<(), Error> {
    let (age, bytes) = (app.settings.keep_for, app.settings.keep_bytes);
    if age.is_none() && bytes.is_none() {
        return Ok(());
    }
    let before = age.map(|age| UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_nanos());
    let bound = |number: Option<u128>| number.and_then(|it| it.try_into().ok()).map_or(Param::Null, Param::Int);
    let query =
        Query::new(EXPIRED).bind_named("before", bound(before)).bind_named("bytes", bound(bytes.map(u128::from)));
    let rows = app.db.query(query)?.into_text(Format::RawCsv)?;
    let parse = |row: &str| row.split_once(',').and_then(|(id, time)| Some((id.parse().ok()?, time.parse().ok()?)));
    // Another node may delete one of them first, and a client then send it again.
    for (id, ingested_ns) in rows.lines().filter_map(parse) {
        if app.db.expire(id, ingested_ns)? {
            log::info!(trace_id:% = id; "deleted a trace that is past retention");
        }
    }
    Ok(())
}

/// Mapped uploads are left out, since the system can take their pages back. Only Linux says.
fn own_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

/// Queries are stopped only while memory grows past the limit. What is merely kept for reuse stops none.
pub(crate) async fn watch_memory(app: &App) {
    let mut before = 0;
    loop {
        let bytes = own_memory().unwrap_or(0);
        app.metrics.memory.set(bytes.cast_signed());
        if bytes > app.settings.memory_bytes && bytes > before + (1 << 20) {
            app.short_of_memory.notify_waiters();
        }
        before = bytes;
        tokio::time::sleep(MEMORY_INTERVAL).await;
    }
}
