//! Talks to a running server.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use planedb::arrow::ipc::reader::StreamReader;
use planedb::{IngestOptions, IngestReport};
use ureq::http::Response;
use ureq::{Agent, Body};

pub(crate) struct Client {
    agent: Agent,
    url: String,
}

impl Client {
    pub(crate) fn new(url: &str) -> Self {
        let scheme = if url.contains("://") { "" } else { "http://" };
        let agent = Agent::config_builder().http_status_as_error(false).build().into();
        Self { agent, url: format!("{scheme}{}", url.trim_end_matches('/')) }
    }

    pub(crate) fn ingest(&self, path: &Path, options: &IngestOptions) -> Result<IngestReport> {
        let named = [
            ("run", Some(options.run.clone())),
            ("host", options.host.clone()),
            ("rank", options.rank.map(|rank| rank.to_string())),
            ("source", Some(path.display().to_string())),
            ("start_time", options.start_time_ns.map(|ns| chrono::DateTime::from_timestamp_nanos(ns).to_rfc3339())),
            ("replace", Some(options.replace.to_string())),
        ];
        let named = named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let labels = options.labels.iter().map(|(key, value)| (format!("label.{key}"), value.clone()));
        let send = || {
            let request = self.agent.post(format!("{}/ingest", self.url)).query_pairs(named.chain(labels));
            anyhow::Ok(serde_json::from_reader(self.body_of(request.send(File::open(path)?))?)?)
        };
        send().with_context(|| path.display().to_string())
    }

    /// The rows as Arrow, so that they print just as those of a local query do.
    pub(crate) fn query(&self, sql: &str) -> Result<StreamReader<impl Read + use<>>> {
        let reply = self.agent.post(format!("{}/query", self.url)).query("format", "arrow").send(sql);
        Ok(StreamReader::try_new(self.body_of(reply)?, None)?)
    }

    fn body_of(&self, reply: Result<Response<Body>, ureq::Error>) -> Result<impl Read + use<>> {
        let reply = reply.with_context(|| format!("cannot reach {}", self.url))?;
        let status = reply.status();
        let body = BufReader::new(Unbroken(reply.into_body().into_reader()));
        if status.is_success() {
            return Ok(body);
        }
        match serde_json::from_reader(body).unwrap_or(serde_json::Value::Null)["error"]["message"].as_str() {
            Some(message) => bail!("{message}"),
            None => bail!("{} replied {status}: is it a planedb server?", self.url),
        }
    }
}

/// Arrow's reader takes `UnexpectedEof` between messages for the end of the stream, and that is how
/// a broken connection shows.
struct Unbroken<R>(R);

impl<R: Read> Read for Unbroken<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .map_err(|error| if error.kind() == ErrorKind::UnexpectedEof { io::Error::other(error) } else { error })
    }
}
