//! TCP without a network namespace. Every socket that the program gets is already connected to the keeper, so it
//! cannot reach anything else.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use crate::Destination;
use crate::messages::Notice;
use crate::os::channel::wait_for_any;
use crate::os::{Channel, Context};

/// Past this many sockets that are open but unused, the oldest is cut off.
const MAX_UNUSED: usize = 512;
/// How many connections from other processes may be accepted and dropped before our own is found.
const MAX_STRANGERS: usize = 4096;
const PAIRING_TIMEOUT: Duration = Duration::from_secs(2);

/// Our end of a socket whose destination is not yet known.
struct UnusedSocket {
    /// The inode of the program's end.
    inode: u64,
    stream: TcpStream,
}

pub(crate) struct PreconnectedSockets {
    listener: TcpListener,
    address: SocketAddr,
    loopback_addresses: Vec<SocketAddr>,
    unused: VecDeque<UnusedSocket>,
}

impl PreconnectedSockets {
    pub(crate) fn open(loopback_addresses: &[SocketAddr]) -> io::Result<Self> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot open the proxy on loopback")?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok(Self {
            listener,
            address,
            loopback_addresses: loopback_addresses.to_vec(),
            unused: VecDeque::new(),
        })
    }

    /// The proxy's address. Whoever else connects to it is dropped.
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn new_socket(&mut self) -> io::Result<TcpStream> {
        let theirs = TcpStream::connect_timeout(&self.address, PAIRING_TIMEOUT)?;
        let expected = theirs.local_addr()?;
        for _ in 0..MAX_STRANGERS {
            wait_for_any(&[self.listener.as_fd()], Some(PAIRING_TIMEOUT))?;
            let (stream, peer) = self.listener.accept()?;
            if peer == expected {
                if self.unused.len() == MAX_UNUSED {
                    self.unused.pop_front();
                }
                self.unused.push_back(UnusedSocket { inode: fstat(&theirs)?.st_ino, stream });
                return Ok(theirs);
            }
        }
        Err(Errno::NOBUFS.into())
    }

    pub(super) fn destination(&self, address: SocketAddr) -> Option<Destination> {
        if address == self.address {
            return Some(Destination::Proxy);
        }
        let host = || Destination::Host { host: address.ip().to_string(), port: address.port() };
        self.loopback_addresses.contains(&address).then(host)
    }

    /// Gives the gateway our end of the program's socket with this inode.
    pub(super) fn hand_over(&mut self, inode: u64, to: Destination, control: &Channel) -> io::Result<()> {
        let position = self.unused.iter().position(|unused| unused.inode == inode);
        let unused = position.and_then(|at| self.unused.remove(at)).ok_or(Errno::ISCONN)?;
        control.send(&Notice::Connection(to), Some(unused.stream.as_fd()))
    }

    pub(super) fn watched(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        std::iter::once(self.listener.as_fd()).chain(self.unused.iter().map(|unused| unused.stream.as_fd()))
    }

    /// If data arrives on a socket whose `connect` we could not read, the socket is handed over as a proxy
    /// connection.
    pub(super) fn serve(&mut self, ready: &[PollFlags], control: &Channel) {
        if ready.first().is_some_and(|listener| !listener.is_empty()) {
            drop(self.listener.accept());
        }
        let mut ready = ready.iter().skip(1);
        self.unused.retain(|UnusedSocket { stream, .. }| {
            if ready.next().is_none_or(PollFlags::is_empty) {
                return true;
            }
            if let Ok((1, _)) = recv(stream, &mut [0_u8], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
                let _ = control.send(&Notice::Connection(Destination::Proxy), Some(stream.as_fd()));
            }
            false
        });
    }
}
