//! Streams a request's body to disk.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::header::CONTENT_TYPE;
use futures::{Stream, TryStreamExt};
use planedb::{Database, Error, IngestError, MAX_FILES, MAX_TRACE_BYTES};
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::error::ApiError;

/// A body in a nameless file, which vanishes with its handle.
pub(crate) struct Upload {
    pub file: File,
    /// If it was a form, the name and place of each file in it.
    pub form: Option<Vec<(String, Range<u64>)>>,
}

struct Spool {
    file: BufWriter<tokio::fs::File>,
    bytes: u64,
}

fn check(what: &'static str, amount: u64, limit: u64) -> Result<(), Error> {
    if amount > limit { Err(IngestError::TooLarge { what, limit }.into()) } else { Ok(()) }
}

fn broken(error: impl Display) -> ApiError {
    ApiError::bad_request(format_args!("the upload broke off or is malformed: {error}"))
}

impl Spool {
    async fn append(
        &mut self,
        stream: impl Stream<Item = Result<Bytes, impl Display>>,
    ) -> Result<Range<u64>, ApiError> {
        let (mut stream, start) = (std::pin::pin!(stream.map_err(broken)), self.bytes);
        while let Some(chunk) = stream.try_next().await? {
            self.bytes += chunk.len() as u64;
            check("bytes", self.bytes, MAX_TRACE_BYTES)?;
            self.file.write_all(&chunk).await?;
        }
        Ok(start..self.bytes)
    }

    async fn append_form(&mut self, mut form: Multipart) -> Result<Vec<(String, Range<u64>)>, ApiError> {
        let mut files = Vec::new();
        while let Some(field) = form.next_field().await.map_err(broken)? {
            let (name, is_file) =
                (field.file_name().or(field.name()).unwrap_or_default().to_owned(), field.file_name().is_some());
            if !is_file
                && (["run", "host", "rank", "start_time", "replace"].contains(&&*name) || name.starts_with("label."))
            {
                return Err(ApiError::bad_request(format_args!("`{name}` goes in the URL, and not in the form")));
            }
            files.push((name, self.append(field).await?));
            check("files", files.len() as u64, MAX_FILES as u64)?;
        }
        Ok(files)
    }
}

impl Upload {
    pub(crate) async fn receive(db: &Database, request: Request) -> Result<Self, ApiError> {
        check("bytes", request.body().size_hint().lower(), MAX_TRACE_BYTES)?;
        let mut spool =
            Spool { file: BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(db.spool_file()?)), bytes: 0 };
        let content_type =
            request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let content_type = content_type.to_ascii_lowercase();
        let form = if content_type.starts_with("multipart/form-data") && content_type.contains("boundary=") {
            Some(spool.append_form(Multipart::from_request(request, &()).await.map_err(broken)?).await?)
        } else {
            spool.append(request.into_body().into_data_stream()).await.map(|_| None)?
        };
        spool.file.flush().await?;
        Ok(Self { file: spool.file.into_inner().into_std().await, form })
    }
}
