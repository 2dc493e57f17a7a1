//! Which handler answers which request.

mod ingest;
mod query;
mod traces;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;

use crate::error::ApiError;
use crate::{App, metrics};

const JSON: &str = "application/json";

pub(crate) fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/ingest", post(ingest::ingest).layer(DefaultBodyLimit::disable()))
        .route("/query", get(query::from_url).post(query::from_body))
        .route("/traces", get(traces::list))
        .route("/traces/{id}", get(traces::show).delete(traces::delete))
        .route("/traces/{id}/tree", get(traces::tree))
        .route("/traces/{id}/export", get(traces::export))
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .route("/metrics", get(metrics::show))
        .route("/openapi.json", get(async || ([(CONTENT_TYPE, JSON)], include_str!("../../openapi.json"))))
        .fallback(async |uri: Uri| ApiError::not_found(format_args!("there is no {}: see /openapi.json", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            let message = format!("{} does not take {method}: see /openapi.json", uri.path());
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
        })
        .layer(middleware::from_fn_with_state(Arc::clone(&app), metrics::observe))
        .with_state(app)
}

/// Runs work that waits for the disk off the threads that serve connections.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, planedb::Error> + Send + 'static,
) -> Result<T, ApiError> {
    Ok(tokio::task::spawn_blocking(work).await??)
}
