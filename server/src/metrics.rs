//! What the server counts, for Prometheus.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::App;

#[derive(Debug)]
pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    seconds: Family<[(&'static str, String); 1], Histogram>,
    traces: Counter,
    events: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let (requests, traces, events) = (Family::default(), Counter::default(), Counter::default());
        let seconds: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10)));
        let mut registry = Registry::with_prefix("planedb");
        registry.register("requests", "Requests answered", Family::clone(&requests));
        registry.register("request_seconds", "Time until a reply begins", seconds.clone());
        registry.register("ingested_traces", "Traces stored", traces.clone());
        registry.register("ingested_events", "Events stored", events.clone());
        Self { registry, requests, seconds, traces, events }
    }

    /// Counts and logs the traces that an ingest has stored.
    pub(crate) fn count(&self, report: &planedb::IngestReport) {
        for trace in report.traces.iter().filter(|trace| trace.created) {
            log::info!("stored trace {} of run {:?}: {} events", trace.trace_id, report.run, trace.events);
            self.traces.inc();
            self.events.inc_by(trace.events);
        }
    }
}

/// Counts and times a request, by its route's pattern so that clients cannot make up labels.
pub(crate) async fn observe(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let route = ("route", request.extensions().get().map_or("other", MatchedPath::as_str).to_owned());
    let started = Instant::now();
    let response = next.run(request).await;
    app.metrics.requests.get_or_create(&[route.clone(), ("status", response.status().as_str().to_owned())]).inc();
    app.metrics.seconds.get_or_create(&[route]).observe(started.elapsed().as_secs_f64());
    response
}

pub(crate) async fn show(State(app): State<Arc<App>>) -> impl IntoResponse {
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &app.metrics.registry);
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
