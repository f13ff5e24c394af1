//! Messages between our own processes: one JSON value and at most one descriptor per packet.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType, connect, recv, recvmsg,
    sendmsg, socket_with, socketpair,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How long a sender waits for a reader that has fallen behind.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

/// A message and its descriptor, or `None` once the other end is closed.
type Received<T> = Option<(T, Option<OwnedFd>)>;

#[derive(Debug)]
pub(crate) struct Channel(pub(super) OwnedFd);

impl Channel {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        let (a, b) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        for end in [&a, &b] {
            set_socket_timeout(end, Timeout::Send, Some(SEND_TIMEOUT))?;
        }
        Ok((Self(a), Self(b)))
    }

    pub(super) fn connect(path: &str) -> io::Result<Self> {
        let socket = socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        set_socket_timeout(&socket, Timeout::Send, Some(SEND_TIMEOUT))?;
        connect(&socket, &SocketAddrUnix::new(path)?)?;
        Ok(Self(socket))
    }

    pub(super) fn send(&self, message: &impl Serialize, descriptor: Option<BorrowedFd>) -> io::Result<()> {
        self.send_with(message, descriptor.as_slice(), SendFlags::empty())
    }

    pub(crate) fn try_send(&self, message: &impl Serialize) -> io::Result<()> {
        self.try_send_with(message, None)
    }

    pub(crate) fn try_send_with(&self, message: &impl Serialize, file: Option<BorrowedFd>) -> io::Result<()> {
        self.send_with(message, file.as_slice(), SendFlags::DONTWAIT)
    }

    fn send_with(
        &self,
        message: &impl Serialize,
        attached: &[BorrowedFd],
        flags: SendFlags,
    ) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !attached.is_empty() {
            ancillary.push(SendAncillaryMessage::ScmRights(attached));
        }
        sendmsg(self, &[IoSlice::new(&bytes)], &mut ancillary, flags | SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub(crate) fn try_recv<T: DeserializeOwned>(&self) -> io::Result<Received<T>> {
        let length = loop {
            match recv(self, &mut [0_u8; 0], RecvFlags::PEEK | RecvFlags::TRUNC | RecvFlags::DONTWAIT) {
                // Reported once when the peer left messages unread; its own are still queued.
                Err(Errno::CONNRESET) => {}
                other => break other?.1,
            }
        };
        if length == 0 {
            return Ok(None);
        }
        let mut bytes = vec![0; length];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        while let Err(error) = recvmsg(self, &mut [IoSliceMut::new(&mut bytes)], &mut ancillary, flags) {
            if error != Errno::CONNRESET {
                return Err(error.into());
            }
        }
        let descriptor = ancillary.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok(Some((serde_json::from_slice(&bytes)?, descriptor)))
    }

    pub(crate) fn shut_down(&self) {
        let _ = rustix::net::shutdown(self, rustix::net::Shutdown::Write);
    }

    /// Waits until a message has arrived or the other end is closed.
    pub(crate) fn wait(&self, timeout: Duration) -> io::Result<()> {
        if wait_for_any(&[self.as_fd()], Some(timeout))?[0].is_empty() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }
}

/// Makes the non-blocking socket that a container's bridge connects to.
pub fn listen_for_bridge(path: &Path) -> io::Result<UnixListener> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
    rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    rustix::net::listen(&socket, 1)?;
    Ok(socket.into())
}

/// Writes a message that may be larger than a packet to a file in memory, which a packet can carry.
pub(crate) fn in_memory(message: &impl Serialize) -> io::Result<File> {
    let mut file = File::from(memfd_create("message", MemfdFlags::CLOEXEC)?);
    file.write_all(&serde_json::to_vec(message)?)?;
    file.rewind()?;
    Ok(file)
}

pub(crate) fn read_back<T: DeserializeOwned>(file: OwnedFd) -> io::Result<T> {
    /// A message holds at most two guarded files, and JSON takes up to four bytes for each of their bytes.
    const MAX_BYTES: u64 = 9 * crate::MAX_GUARDED_BYTES;
    let mut bytes = Vec::new();
    File::from(file).take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}

/// Waits until a descriptor is readable or closed, and returns the state of each.
pub(super) fn wait_for_any(watched: &[BorrowedFd], timeout: Option<Duration>) -> io::Result<Vec<PollFlags>> {
    let start = Instant::now();
    let mut polled: Vec<_> = watched.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| {
        let left = timeout.and_then(|limit| Timespec::try_from(limit.saturating_sub(start.elapsed())).ok());
        poll(&mut polled, left.as_ref())
    })?;
    Ok(polled.iter().map(PollFd::revents).collect())
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
