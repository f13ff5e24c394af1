//! Recent events, kept for a client that reconnects.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use crate::Limits;

/// An event's id: its stream, and its number there. The first event is 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Cursor {
    pub(super) stream: u64,
    pub(super) event: u64,
}

impl Cursor {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (stream, event) = text.split_once('-')?;
        Some(Self { stream: stream.parse().ok()?, event: event.parse().ok()? })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.stream, self.event)
    }
}

pub(super) struct SentEvent {
    pub(super) session: Uuid,
    pub(super) cursor: Cursor,
    pub(super) is_response: bool,
    pub(super) event: Bytes,
    pub(super) made: Instant,
}

impl SentEvent {
    fn size(&self) -> usize {
        self.event.len() + size_of::<Self>()
    }
}

/// What is kept of one stream after a cursor.
pub(super) struct Replay {
    pub(super) events: VecDeque<Bytes>,
    pub(super) has_response: bool,
}

#[derive(Default)]
struct Ring {
    entries: VecDeque<SentEvent>,
    bytes: usize,
}

/// A principal's recent events. Its sessions share one buffer, so that more sessions do not mean more memory.
pub(crate) struct ReplayBuffer {
    ring: Mutex<Ring>,
    max_bytes: usize,
    max_age: Duration,
}

impl ReplayBuffer {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { ring: Mutex::default(), max_bytes: limits.replay_bytes, max_age: limits.replay_age }
    }

    pub(super) fn record(&self, entry: SentEvent) {
        if entry.size() <= self.max_bytes {
            let mut ring = self.ring.lock();
            ring.bytes += entry.size();
            ring.entries.push_back(entry);
            self.trim(&mut ring);
        }
    }

    pub(super) fn replay(&self, session: Uuid, after: Cursor) -> Replay {
        let mut ring = self.ring.lock();
        self.trim(&mut ring);
        let mut replay = Replay { events: VecDeque::new(), has_response: false };
        for entry in &ring.entries {
            if entry.session == session && entry.cursor.stream == after.stream {
                replay.has_response |= entry.is_response;
                replay.events.extend((entry.cursor.event > after.event).then(|| entry.event.clone()));
            }
        }
        replay
    }

    /// Frees what was kept for a session that nobody can resume any more.
    pub(super) fn forget(&self, session: Uuid) {
        let Ring { entries, bytes } = &mut *self.ring.lock();
        entries.retain(|entry| entry.session != session);
        entries.shrink_to(2 * entries.len());
        *bytes = entries.iter().map(SentEvent::size).sum();
    }

    fn trim(&self, ring: &mut Ring) {
        while let Some(oldest) = ring.entries.front()
            && (ring.bytes > self.max_bytes || oldest.made.elapsed() > self.max_age)
        {
            ring.bytes -= oldest.size();
            ring.entries.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SESSION: Uuid = Uuid::nil();

    /// Events that take up these many bytes.
    fn buffer_of(sizes: &[usize]) -> ReplayBuffer {
        let replay_buffer = ReplayBuffer::new(&Limits::default());
        for (event, size) in (1..).zip(sizes) {
            let (cursor, event) =
                (Cursor { stream: 1, event }, vec![0; size - size_of::<SentEvent>()].into());
            replay_buffer.record(SentEvent {
                session: SESSION,
                cursor,
                is_response: false,
                event,
                made: Instant::now(),
            });
        }
        replay_buffer
    }

    fn kept(replay_buffer: &ReplayBuffer) -> Vec<usize> {
        let replay = replay_buffer.replay(SESSION, Cursor { stream: 1, event: 0 });
        replay.events.iter().map(|event| event.len() + size_of::<SentEvent>()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn how_much_is_kept_and_for_how_long() {
        assert_eq!(kept(&buffer_of(&[1 << 20, 15 << 20])), [1 << 20, 15 << 20]);
        assert_eq!(kept(&buffer_of(&[(1 << 20) + 1, 15 << 20])), [15 << 20]);
        assert_eq!(kept(&buffer_of(&[16 << 20, (16 << 20) + 1])), [16 << 20]);

        let (aging, ending) = (buffer_of(&[100]), buffer_of(&[100]));
        ending.forget(SESSION);
        assert!(kept(&ending).is_empty());
        for (wait, count) in [(Duration::from_mins(5), 1), (Duration::from_millis(1), 0)] {
            tokio::time::advance(wait).await;
            assert_eq!(kept(&aging).len(), count);
        }
    }
}
