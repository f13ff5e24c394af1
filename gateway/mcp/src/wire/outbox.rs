//! A queue of outgoing messages, bounded in bytes, that never makes its senders wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{Notify, mpsc};

use super::Frame;

/// With this much unread, notifications are dropped and no further requests are taken.
const CONGESTED_BYTES: usize = 8 << 20;
/// With this much unread, nothing but a small message is queued.
const FULL_BYTES: usize = 128 << 20;
/// A message this small may still be queued when the outbox is full, so that an error can replace a result.
const SMALL_BYTES: usize = 2048;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error("it is not reading its input")]
    Full,
    #[error("the connection is closed")]
    Closed,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    shrank: Notify,
}

#[derive(Clone)]
pub struct Outbox {
    queue: mpsc::UnboundedSender<Frame>,
    backlog: Arc<Backlog>,
}

/// The receiving end, which ends once every [`Outbox`] is dropped.
pub struct Frames {
    queue: mpsc::UnboundedReceiver<Frame>,
    backlog: Arc<Backlog>,
}

impl Outbox {
    pub fn channel() -> (Self, Frames) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backlog = Arc::<Backlog>::default();
        (Self { queue: sender, backlog: backlog.clone() }, Frames { queue: receiver, backlog })
    }

    pub fn send(&self, frame: Frame) -> Result<(), SendError> {
        let limit = if frame.bytes.len() <= SMALL_BYTES { FULL_BYTES + CONGESTED_BYTES } else { FULL_BYTES };
        if self.backlog.bytes.load(Relaxed) > limit {
            return Err(SendError::Full);
        }
        self.backlog.bytes.fetch_add(frame.bytes.len(), Relaxed);
        self.queue.send(frame).map_err(|_| SendError::Closed)
    }

    /// Sends a notification, or drops it if the reader has fallen behind.
    pub fn offer(&self, frame: Frame) {
        if !self.is_congested() {
            let _ = self.send(frame);
        }
    }

    /// Waits until the reader has caught up, or is gone.
    pub async fn caught_up(&self) {
        while self.is_congested() && !self.queue.is_closed() {
            tokio::select! {
                () = self.backlog.shrank.notified() => {}
                () = self.queue.closed() => {}
            }
        }
    }

    /// Waits until the reader is gone.
    pub async fn closed(&self) {
        self.queue.closed().await;
    }

    fn is_congested(&self) -> bool {
        self.backlog.bytes.load(Relaxed) > CONGESTED_BYTES
    }
}

impl Frames {
    pub async fn next(&mut self) -> Option<Frame> {
        let frame = self.queue.recv().await?;
        Some(self.taken(frame))
    }

    /// The next frame, if one is already queued.
    pub fn next_ready(&mut self) -> Option<Frame> {
        let frame = self.queue.try_recv().ok()?;
        Some(self.taken(frame))
    }

    /// Whether the last frame has been taken.
    pub fn is_finished(&self) -> bool {
        self.queue.is_closed() && self.queue.is_empty()
    }

    fn taken(&self, frame: Frame) -> Frame {
        if self.backlog.bytes.fetch_sub(frame.bytes.len(), Relaxed) > CONGESTED_BYTES {
            self.backlog.shrank.notify_one();
        }
        frame
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(size: usize) -> Frame {
        Frame { bytes: vec![0; size], outcome: None }
    }

    #[test]
    fn a_reader_that_lags_loses_notifications_first_and_then_large_messages() {
        let (outbox, mut frames) = Outbox::channel();
        outbox.send(frame(CONGESTED_BYTES + 1)).unwrap();
        outbox.offer(frame(1));
        outbox.send(frame(FULL_BYTES - CONGESTED_BYTES)).unwrap();
        assert_eq!(outbox.send(frame(SMALL_BYTES + 1)), Err(SendError::Full));
        outbox.send(frame(2)).unwrap();
        let sizes: Vec<_> =
            std::iter::from_fn(|| frames.next_ready()).map(|frame| frame.bytes.len()).collect();
        assert_eq!(sizes, [CONGESTED_BYTES + 1, FULL_BYTES - CONGESTED_BYTES, 2]);
        assert_eq!(outbox.send(frame(SMALL_BYTES + 1)), Ok(()));
    }
}
