//! Writes to a pipe, socket or device without waiting for ever on a reader that has stopped.
//!
//! The descriptor is left blocking, because other processes may share it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A pipe with any room takes this much without blocking.
const PIECE_BYTES: usize = 4096;

/// Waits up to `wait` until a short write would not block. The write may still fail.
pub fn has_room(stream: impl AsFd, wait: Duration) -> bool {
    let wait = Timespec::try_from(wait).unwrap_or_default();
    poll(&mut [PollFd::new(&stream, PollFlags::OUT)], Some(&wait)).is_ok_and(|ready| ready > 0)
}

/// Fails with `WouldBlock` if no room comes within `wait`.
pub(crate) fn write_piece(mut stream: &File, bytes: &[u8], wait: Duration) -> io::Result<usize> {
    if !has_room(stream, wait) {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    stream.write(&bytes[..bytes.len().min(PIECE_BYTES)])
}
