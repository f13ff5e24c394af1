//! Talks to one server over a byte stream in the stdio framing.

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};

use super::{Failure, Inlet, Outbound, Transport};
use crate::wire::{Line, LineReader, Outbox, write_lines};

impl Transport for Outbox {
    fn send(&self, outbound: Outbound<'_>) -> Result<(), Failure> {
        Outbox::send(self, outbound.frame).map_err(Failure::lost)
    }
}

/// Dropping the transport closes the server's input. `exit_reason` is awaited once its output has ended,
/// and becomes the error of the open requests.
pub fn connect_stream(
    inlet: Arc<Inlet>,
    from_server: impl AsyncRead + Unpin + Send + 'static,
    to_server: impl AsyncWrite + Unpin + Send + 'static,
    max_message_bytes: usize,
    exit_reason: impl Future<Output = String> + Send + 'static,
) -> Box<dyn Transport> {
    let (outbox, frames) = Outbox::channel();
    tokio::spawn(write_lines(frames, to_server));
    tokio::spawn(async move {
        let mut lines = LineReader::new(from_server, max_message_bytes);
        while let Some(line) = lines.next().await {
            match line {
                Line::Text(text) => inlet.deliver(text, None),
                Line::Oversized(rejected) => inlet.reject(rejected, None),
            }
            // Reading buffered lines never yields, so yield here or a flood would starve other tasks.
            tokio::task::coop::consume_budget().await;
        }
        inlet.close(&exit_reason.await);
    });
    Box::new(outbox)
}
