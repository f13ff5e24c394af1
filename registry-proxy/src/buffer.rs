//! The memory that metadata takes, bounded for each document and for all together.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use hyper::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Rule;
use crate::refused::{Outcome, Refused};

/// The largest document, once it is decompressed.
const MAX_METADATA_BYTES: usize = 128 << 20;
/// The limit on all metadata together: what is being read, what is cached, and what waits for a slow client.
pub(crate) const MAX_HELD_BYTES: usize = 500 << 20;
const INFLATE_STEP_BYTES: u64 = 1 << 20;

/// Bytes that count against [`MAX_HELD_BYTES`] until the last slice of them is dropped.
pub(crate) struct Buffer {
    data: Vec<u8>,
    share: OwnedSemaphorePermit,
}

impl Buffer {
    pub(crate) fn new(room: &Arc<Semaphore>, expected: usize) -> Outcome<Self> {
        check_size(expected)?;
        Ok(Self { data: Vec::with_capacity(expected), share: take(room, 0)? })
    }

    pub(crate) fn push(&mut self, chunk: &[u8]) -> Outcome<()> {
        self.data.extend_from_slice(chunk);
        self.account()
    }

    fn account(&mut self) -> Outcome<()> {
        check_size(self.data.len())?;
        let more = take(self.share.semaphore(), self.data.len() - self.share.num_permits())?;
        self.share.merge(more);
        Ok(())
    }

    pub(crate) fn inflate(self) -> Outcome<Self> {
        let mut plain = Self::new(self.share.semaphore(), 0)?;
        let mut decoder = MultiGzDecoder::new(self.data.as_slice());
        let corrupt = |_| Refused::upstream("its metadata is broken: it is not valid gzip");
        while decoder.by_ref().take(INFLATE_STEP_BYTES).read_to_end(&mut plain.data).map_err(corrupt)? > 0 {
            plain.account()?;
        }
        Ok(plain)
    }

    pub(crate) fn freeze(mut self) -> Bytes {
        self.data.shrink_to_fit();
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

fn check_size(bytes: usize) -> Outcome<()> {
    if bytes > MAX_METADATA_BYTES {
        return Err(Refused::upstream(format!(
            "its metadata is larger than {} MiB",
            MAX_METADATA_BYTES >> 20
        )));
    }
    Ok(())
}

fn take(room: &Arc<Semaphore>, bytes: usize) -> Outcome<OwnedSemaphorePermit> {
    let share = u32::try_from(bytes).ok().and_then(|bytes| room.clone().try_acquire_many_owned(bytes).ok());
    share.ok_or_else(|| {
        let reason = format!("the gateway holds {} MiB of metadata already; try again", MAX_HELD_BYTES >> 20);
        Refused::new(StatusCode::SERVICE_UNAVAILABLE, Rule::Upstream, reason)
    })
}
