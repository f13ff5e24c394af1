//! The way to the gateway without a network namespace. The keeper connects the program's socket to a listener of its
//! own, and remembers where the program was aiming.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{bind, getsockname};

use super::address::{as_dialled, for_socket};
use crate::Destination;
use crate::messages::Notice;
use crate::os::{Channel, Context};

/// Past this many connections that have not arrived, the oldest is forgotten.
const MAX_EXPECTED: usize = 512;

struct Expected {
    from: SocketAddr,
    to: Destination,
    /// Keeps any other process from getting the address in `from`.
    _socket: OwnedFd,
}

pub(crate) struct ProxiedSockets {
    listener: TcpListener,
    address: SocketAddr,
    loopback_addresses: Vec<SocketAddr>,
    expected: VecDeque<Expected>,
}

impl ProxiedSockets {
    pub(crate) fn open(loopback_addresses: &[SocketAddr]) -> io::Result<Self> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot open the proxy on loopback")?;
        listener.set_nonblocking(true)?;
        // The usual backlog is too short for a package manager's burst of connections.
        rustix::net::listen(&listener, MAX_EXPECTED as i32)?;
        let (address, loopback_addresses) = (listener.local_addr()?, loopback_addresses.to_vec());
        Ok(Self { listener, address, loopback_addresses, expected: VecDeque::new() })
    }

    /// The proxy's address. Whoever else connects to it is dropped.
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// `None` unless the confinement opens this address.
    pub(super) fn destination(&self, address: SocketAddr) -> Option<Destination> {
        if address == self.address {
            return Some(Destination::Proxy);
        }
        self.loopback_addresses.contains(&address).then(|| address.into())
    }

    /// Notes that `socket` is about to connect to [`Self::address`].
    pub(super) fn expect(&mut self, socket: &OwnedFd, to: Destination) -> io::Result<()> {
        let local = || io::Result::Ok(SocketAddr::try_from(getsockname(socket)?)?);
        if local()?.port() == 0 {
            bind(socket, &for_socket(socket, (Ipv4Addr::LOCALHOST, 0).into())?)?;
        }
        let from = as_dialled(local()?);
        self.expected.retain(|earlier| earlier.from != from);
        self.expected.truncate(MAX_EXPECTED - 1);
        self.expected.push_front(Expected { from, to, _socket: socket.try_clone()? });
        Ok(())
    }

    pub(super) fn watched(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    /// Gives the gateway one connection that has arrived, if it was expected.
    pub(super) fn serve(&mut self, control: &Channel) {
        let Ok((stream, peer)) = self.listener.accept() else { return };
        let position = self.expected.iter().position(|expected| expected.from == peer);
        if let Some(Expected { to, .. }) = position.and_then(|at| self.expected.remove(at)) {
            // If the gateway does not take it in time, the connection just closes.
            let _ = control.send(&Notice::Connection(to), Some(stream.as_fd()));
        }
    }
}
