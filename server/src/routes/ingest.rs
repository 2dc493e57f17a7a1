//! `POST /ingest`.

use std::fs::File;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::http::StatusCode;
use futures::{Stream, TryStreamExt};
use planedb::{IngestError, IngestOptions, IngestReport, MAX_TRACE_BYTES, parse_time};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::blocking;
use crate::App;
use crate::error::ApiError;
use crate::params::Params;

pub(super) async fn ingest(
    State(app): State<Arc<App>>,
    params: Params,
    body: Body,
) -> Result<(StatusCode, Json<IngestReport>), ApiError> {
    let options = options(params)?;
    check_size(body.size_hint().lower())?;
    let file = spool(&app, body.into_data_stream()).await?;

    let permit = Arc::clone(&app.ingests).acquire_owned().await;
    let report = blocking(move || {
        let _permit = permit;
        let report = app.db.ingest_file(file, &options)?;
        for trace in report.traces.iter().filter(|trace| trace.created) {
            log::info!("stored trace {} of run {:?}: {} events", trace.trace_id, report.run, trace.events);
            app.metrics.traces.inc();
            app.metrics.events.inc_by(trace.events);
        }
        Ok(report)
    })
    .await?;
    let status = if report.traces.iter().any(|trace| trace.created) { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(report)))
}

fn options(mut params: Params) -> Result<IngestOptions, ApiError> {
    let mut options = params.take::<String>("run")?.map(IngestOptions::run).unwrap_or_default();
    options.host = params.take("host")?;
    options.rank = params.take("rank")?;
    options.source = params.take("source")?;
    options.start_time_ns = params.take_with("start_time", |text| match text.rsplit_once(' ') {
        // The `+` of a zone arrives as a space unless it was escaped.
        Some((time, zone)) if zone.len() == "00:00".len() => parse_time(&format!("{time}+{zone}")),
        _ => parse_time(text),
    })?;
    options.replace =
        params.take_choice("replace", &[("true", true), ("false", false), ("1", true), ("0", false)])? == Some(true);
    options.labels.extend(params.take_labels());
    params.finish().map(|()| options)
}

fn check_size(bytes: u64) -> Result<(), planedb::Error> {
    if bytes > MAX_TRACE_BYTES {
        return Err(IngestError::TooLarge { what: "bytes", limit: MAX_TRACE_BYTES }.into());
    }
    Ok(())
}

/// Streams an upload to a nameless file, which vanishes with its handle.
async fn spool(app: &App, upload: impl Stream<Item = Result<Bytes, impl std::fmt::Display>>) -> Result<File, ApiError> {
    let mut file = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(app.db.spool_file()?));
    let mut upload =
        std::pin::pin!(upload.map_err(|error| ApiError::bad_request(format_args!("the upload broke off: {error}"))));
    let mut bytes = 0;
    while let Some(chunk) = upload.try_next().await? {
        bytes += chunk.len() as u64;
        check_size(bytes)?;
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(file.into_inner().into_std().await)
}
