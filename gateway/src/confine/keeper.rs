//! The channel to a sandbox's keeper, made awaitable.

use std::io;
use std::os::fd::AsFd;

use ic_sandbox::{Control, Event};
use tokio::io::Interest;
use tokio::net::UnixDatagram;

/// Dropping it kills the tree.
pub(crate) struct Keeper {
    control: Control,
    /// The same socket, used only to learn that it is readable.
    readiness: UnixDatagram,
}

impl Keeper {
    pub(crate) fn new(control: Control) -> io::Result<Self> {
        let socket = std::os::unix::net::UnixDatagram::from(control.as_fd().try_clone_to_owned()?);
        socket.set_nonblocking(true)?;
        Ok(Self { control, readiness: UnixDatagram::from_std(socket)? })
    }

    pub(crate) async fn next_event(&self) -> Event {
        self.readiness.async_io(Interest::READABLE, || self.control.try_recv()).await.unwrap_or(Event::Ended)
    }

    pub(crate) fn terminate(&self) {
        self.control.terminate();
    }
}
