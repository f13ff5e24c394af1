//! The stdio framing: one message a line.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::salvage::Salvage;
use super::{Frames, Rejected};
use crate::RpcError;

const BUFFER_BYTES: usize = 64 << 10;

pub enum Line<'a> {
    Text(&'a [u8]),
    /// A line past the limit, which was read to its end and thrown away.
    Oversized(Rejected),
}

pub struct LineReader<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(input: R, limit: usize) -> Self {
        Self { input: BufReader::with_capacity(BUFFER_BYTES.min(limit), input), line: Vec::new(), limit }
    }

    /// The next line, trimmed, that is not blank; `None` once the input has ended or failed.
    pub async fn next(&mut self) -> Option<Line<'_>> {
        loop {
            if self.read_up_to(self.limit + 1).await == 0 {
                return None;
            }
            if self.line.len() > self.limit && !self.line.ends_with(b"\n") {
                return Some(Line::Oversized(self.discard_rest().await));
            }
            if !self.line.trim_ascii().is_empty() {
                return Some(Line::Text(self.line.trim_ascii()));
            }
            // Reading buffered lines never yields, so yield here to let other tasks run.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn discard_rest(&mut self) -> Rejected {
        let mut salvage = Salvage::default();
        salvage.feed(&self.line);
        while !self.line.ends_with(b"\n") && self.read_up_to(BUFFER_BYTES).await > 0 {
            salvage.feed(&self.line);
        }
        salvage.reject(RpcError::too_large(self.limit))
    }

    async fn read_up_to(&mut self, limit: usize) -> usize {
        self.line.clear();
        self.line.shrink_to(BUFFER_BYTES);
        (&mut self.input).take(limit as u64).read_until(b'\n', &mut self.line).await.unwrap_or(0)
    }
}

/// Writes frames until none can come, joining those that are ready into one write.
pub async fn write_lines(mut frames: Frames, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
    while let Some(first) = frames.next().await {
        let mut lines = first.bytes;
        lines.push(b'\n');
        while lines.len() < BUFFER_BYTES
            && let Some(frame) = frames.next_ready()
        {
            lines.extend_from_slice(&frame.bytes);
            lines.push(b'\n');
        }
        output.write_all(&lines).await?;
        output.flush().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_line_past_the_limit_fails_alone_and_its_id_is_found_at_the_end() {
        let input = format!(
            "{}\n\n{{\"result\":{{\"text\":\"{}\"}},\"id\":42}}\nlast\r\n",
            "a".repeat(64),
            "b".repeat(200_000)
        );
        let mut lines = LineReader::new(input.as_bytes(), 64);
        assert!(matches!(lines.next().await, Some(Line::Text(text)) if text.len() == 64));
        let Some(Line::Oversized(rejected)) = lines.next().await else { panic!("the line was accepted") };
        assert_eq!((rejected.id.unwrap().as_serial(), rejected.is_response), (Some(42), true));
        assert!(matches!(lines.next().await, Some(Line::Text(b"last"))));
        assert!(lines.next().await.is_none());
    }
}
