//! The channel to a sandbox's keeper, made awaitable.

use std::io;
use std::os::fd::AsFd;

use ic_sandbox::{Control, Enforced, Event};
use tokio::io::Interest;
use tokio::net::UnixDatagram;

use super::egress::Egress;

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

    /// Waits for the program to start. The error says why it did not.
    pub(crate) async fn started(&self) -> Result<Enforced, String> {
        match self.next_event().await {
            Event::Started(enforced) => Ok(enforced),
            Event::Failed(reason) => Err(reason),
            _ => Err("its keeper ended without a report".into()),
        }
    }

    /// Hands the sandbox's connections to `egress` until the tree has ended.
    pub(crate) async fn serve(&self, egress: Option<&Egress>, mut on_blocked: impl FnMut(&str)) {
        loop {
            match (self.next_event().await, egress) {
                (Event::Connection { stream, to }, Some(egress)) => egress.accept(stream, to),
                (Event::Blocked { what }, _) => {
                    on_blocked(&what);
                    egress.inspect(|egress| egress.note_refusal(format!("The sandbox refused {what}.")));
                }
                (Event::Ended, _) => return,
                _ => {}
            }
        }
    }

    pub(crate) async fn next_event(&self) -> Event {
        self.readiness.async_io(Interest::READABLE, || self.control.try_recv()).await.unwrap_or(Event::Ended)
    }

    pub(crate) fn signal(&self, number: i32) {
        self.control.signal(number);
    }

    pub(crate) fn terminate(&self) {
        self.control.terminate();
    }
}
