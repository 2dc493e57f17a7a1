//! Makes the client for a bucket's URL, and reads the time from its replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use url::Url;

use super::Bucket;

/// The bucket's clock, to a second or so. Going by it, nodes need not agree on the time.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock {
    ahead_ms: Arc<AtomicI64>,
}

impl Clock {
    pub(super) fn now(&self) -> DateTime<Utc> {
        Utc::now() + TimeDelta::milliseconds(self.ahead_ms.load(Ordering::Relaxed))
    }
}

impl HttpConnector for Clock {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(SetsClock(self.clone(), ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct SetsClock(Clock, HttpClient);

#[async_trait]
impl HttpService for SetsClock {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let reply = self.1.execute(request).await?;
        let date = reply.headers().get("date").and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok());
        if let Some(date) = date {
            self.0.ahead_ms.store((date.to_utc() - Utc::now()).num_milliseconds(), Ordering::Relaxed);
        }
        Ok(reply)
    }
}

pub(super) fn connect(bucket: &Bucket, clock: &Clock) -> Result<Arc<dyn ObjectStore>, String> {
    let url = Url::parse(&bucket.url).map_err(|error| error.to_string())?;
    // A client waits for the outcome, and tries again itself after a 503.
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(200), max_backoff: Duration::from_secs(2), base: 2.0 };
    let retry = RetryConfig { backoff, max_retries: 4, retry_timeout: Duration::from_secs(10) };
    let prefix = Path::from_url_path(url.path()).map_err(|error| error.to_string())?;

    macro_rules! build {
        ($builder:ty) => {
            (|| {
                let mut builder = if bucket.settings.is_empty() { <$builder>::from_env() } else { <$builder>::new() };
                // It takes an endpoint that says `http://` for this to matter.
                let settings = bucket.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
                for (name, value) in [("allow_http", "true")].into_iter().chain(settings) {
                    builder = builder.with_config(name.to_lowercase().parse()?, value);
                }
                let store =
                    builder.with_url(url.as_str()).with_retry(retry).with_http_connector(clock.clone()).build()?;
                object_store::Result::<Arc<dyn ObjectStore>>::Ok(Arc::new(PrefixStore::new(store, prefix)))
            })()
        };
    }
    match url.scheme() {
        "s3" | "s3a" => build!(AmazonS3Builder),
        "gs" => build!(GoogleCloudStorageBuilder),
        "az" | "abfs" | "abfss" => build!(MicrosoftAzureBuilder),
        _ => return Err("a store is a folder, or begins with s3://, gs:// or az://".to_owned()),
    }
    .map_err(|error| error.to_string())
}
