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

/// Dropping the transport closes the server's input. `farewell` is awaited once its output has ended,
/// and tells the open requests why.
pub fn connect_stream(
    inlet: Arc<Inlet>,
    from_server: impl AsyncRead + Unpin + Send + 'static,
    to_server: impl AsyncWrite + Unpin + Send + 'static,
    max_message_bytes: usize,
    farewell: impl Future<Output = String> + Send + 'static,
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
            // A flood is served from the buffer, so the runtime would not otherwise take the thread back.
            tokio::task::coop::consume_budget().await;
        }
        inlet.close(&farewell.await);
    });
    Box::new(outbox)
}
