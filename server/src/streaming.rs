//! Turns blocking output into a reply that streams.

use std::io::{self, Write};

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;

use crate::error::ApiError;

const CHUNK_BYTES: usize = 256 << 10;

/// Sends on what is written to it, a chunk at a time, and fails once the client has gone.
pub(crate) struct Chunks {
    pending: Vec<u8>,
    sender: mpsc::Sender<Bytes>,
}

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= CHUNK_BYTES {
            let chunk = std::mem::take(&mut self.pending).into();
            self.sender.blocking_send(chunk).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(bytes.len())
    }

    /// Holds on to a short chunk, so that an early failure can still be an error reply.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Replies with what `write` writes. A failure within the first chunk is an error reply. A later one
/// breaks the connection, so that a partial body cannot pass for a whole one.
pub(crate) async fn reply(
    content_type: &'static str,
    write: impl FnOnce(&mut Chunks) -> Result<(), planedb::Error> + Send + 'static,
) -> Result<Response, ApiError> {
    let (sender, mut receiver) = mpsc::channel(2);
    let writer = tokio::task::spawn_blocking(move || {
        let mut chunks = Chunks { pending: Vec::new(), sender };
        write(&mut chunks).map(|()| Bytes::from(chunks.pending))
    });
    let last_chunk = async { Ok::<_, ApiError>(writer.await??) };
    let body = match receiver.recv().await {
        None => Body::from(last_chunk.await?),
        Some(first) => {
            let middle = stream::poll_fn(move |context| receiver.poll_recv(context));
            let last = stream::once(last_chunk).map(|chunk| {
                chunk
                    .inspect_err(|error| log::warn!("a reply was cut short: {}", error.message))
                    .map_err(|error| io::Error::other(error.message))
            });
            Body::from_stream(stream::iter([first]).chain(middle).map(Ok).chain(last))
        }
    };
    Ok(([(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body).into_response())
}
