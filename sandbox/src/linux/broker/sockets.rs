//! `socket`, `connect`, `bind` and `listen`, for sockets that the kernel would not confine.
//!
//! The keeper connects and binds the program's socket itself, with its own copy of the address. In the host's network
//! it also makes the socket, and ties that to the loopback interface.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::{fs, io};

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM};
use rustix::fs::fstat;
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, bind, connect, connect_unspec, socket_with,
};

use super::address::{Address, as_dialled, for_socket};
use super::call::{Reply, SystemCall};
use super::guards::NotCarriedOut;
use super::handler::CallHandler;
use super::loopback::Route;
use crate::os::filter::SOCKET_TYPE_MASK;
use crate::os::{handle_path, sys};
use crate::{Destination, Tier};

/// Past this many sockets that are open but unused, the oldest can no longer connect.
const MAX_UNUSED: usize = 512;
/// How many connections may be under way at once.
const MAX_CONNECTING: usize = 256;

impl CallHandler<'_> {
    /// Only in the `landlock` tier.
    pub(super) fn socket(&mut self, call: &SystemCall) -> io::Result<Reply> {
        let (family, kind) = (call.int(0), call.int(1) & SOCKET_TYPE_MASK);
        let make = || {
            let (family, kind) = (AddressFamily::from_raw(family as u16), SocketType::from_raw(kind as u32));
            socket_with(family, kind, SocketFlags::CLOEXEC, None)
        };
        let file = match (family, kind, call.int(2)) {
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET, _) => make()?,
            (AF_INET6, ..) if self.loopback.is_none() => return Err(Errno::AFNOSUPPORT.into()),
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {
                let Some(proxied) = &mut self.proxied else {
                    return Err(self.block("a network connection".into()));
                };
                let socket = make()?;
                sys::tie_to_loopback(socket.as_fd())?;
                // We will not be able to read where it is aimed, so it leads to the proxy in any case.
                if !call.is_readable() {
                    proxied.expect(&socket, Destination::Proxy)?;
                    connect(&socket, &for_socket(&socket, proxied.address())?)?;
                }
                socket
            }
            // A blocking one is not reported: the C library uses it to order addresses, and does without.
            (AF_INET, SOCK_DGRAM, _) if self.loopback.is_none() || call.int(1) & libc::SOCK_NONBLOCK != 0 => {
                return Err(self.block("UDP or a DNS lookup, which bypass the proxy".into()));
            }
            // Programs list interfaces this way. It is bound here, because their own `bind` never runs.
            (AF_NETLINK, SOCK_RAW | SOCK_DGRAM, libc::NETLINK_ROUTE) => {
                let socket = make()?;
                bind(&socket, &SocketAddrNetlink::new(0, 0))?;
                socket
            }
            (AF_UNIX | AF_INET, ..) => return Err(Errno::ACCESS.into()),
            _ => return Err(Errno::AFNOSUPPORT.into()),
        };
        ioctl_fionbio(&file, call.int(1) & libc::SOCK_NONBLOCK != 0)?;
        if family != AF_NETLINK && call.is_readable() {
            self.unused.truncate(MAX_UNUSED - 1);
            self.unused.push_front((fstat(&file)?.st_ino, file.try_clone()?));
        }
        Ok(Reply::Descriptor { file, close_on_exec: call.int(1) & libc::SOCK_CLOEXEC != 0 })
    }

    /// The socket in the call's first argument. Our own copy is used where there is one, because Docker's usual
    /// filter keeps a process from taking another's descriptor.
    fn socket_of(&mut self, call: &SystemCall) -> io::Result<OwnedFd> {
        if self.tier == Tier::Namespaces {
            return call.take_descriptor(call.int(0));
        }
        let inode = fs::metadata(call.descriptor_path(call.int(0)))?.ino();
        match self
            .unused
            .iter()
            .position(|(unused, _)| *unused == inode)
            .and_then(|at| self.unused.remove(at))
        {
            Some((_, socket)) => Ok(socket),
            None if self.loopback.as_ref().is_some_and(|it| it.has_bound(inode)) => {
                call.take_descriptor(call.int(0))
            }
            None => Err(Errno::ISCONN.into()),
        }
    }

    /// Runs `step` on the call's socket. If that fails, the program may try the same socket again.
    fn with_socket<T, E: From<io::Error>>(
        &mut self,
        call: &SystemCall,
        step: impl FnOnce(&mut Self, &OwnedFd) -> Result<T, E>,
    ) -> Result<T, E> {
        let socket = self.socket_of(call)?;
        let outcome = step(self, &socket);
        if let (Err(_), Tier::Landlock, Ok(status)) = (&outcome, self.tier, fstat(&socket)) {
            self.unused.push_front((status.st_ino, socket));
        }
        outcome
    }

    pub(super) fn bind(&mut self, call: &SystemCall) -> Result<Reply, NotCarriedOut> {
        let address = Address::of(call);
        if let (Ok(Address::Inet(address)), Some(loopback)) = (&address, &mut self.loopback) {
            loopback.make_room(address.port());
        }
        if self.is_container {
            return self.bind_in_container(call, address?);
        }
        if self.tier == Tier::Namespaces {
            return Ok(Reply::Continue);
        }
        let may_listen = self.loopback.is_some();
        match address? {
            Address::Netlink => {}
            Address::Inet(address) if may_listen && as_dialled(address).ip().is_loopback() => {
                self.with_socket(call, |this, socket| {
                    this.loopback.iter_mut().try_for_each(|it| it.bind(socket, address))
                })?;
            }
            Address::Inet(address) => return Err(NotCarriedOut::Refused(format!("listening on {address}"))),
            Address::Path(path) if may_listen => {
                self.with_socket(call, |this, socket| this.bind_unix(call, socket, &path))?;
            }
            Address::Path(_) => return Err(NotCarriedOut::Refused("listening on a Unix socket".into())),
            Address::Abstract(_) => {
                return Err(NotCarriedOut::Refused("listening on an abstract Unix socket".into()));
            }
            Address::Unspecified | Address::Other => return Err(Errno::ACCESS.into()),
        }
        Ok(Reply::Done)
    }

    /// Only in the `namespaces` tier, where the kernel binds the socket and so knows its file.
    pub(super) fn listen(&mut self, call: &SystemCall) -> Reply {
        if let Ok(file) = self.socket_of(call).and_then(|socket| sys::file_of_socket(socket.as_fd())) {
            self.note_own_socket(file);
        }
        Reply::Continue
    }

    pub(super) fn connect(&mut self, call: &SystemCall) -> Result<Reply, NotCarriedOut> {
        let address = match Address::of(call) {
            Err(_) if self.kernel_confines_sockets => return Ok(Reply::Continue),
            // Its socket was connected to the proxy when it was made.
            Err(_) if self.tier == Tier::Landlock && !call.is_readable() => return Ok(Reply::Done),
            address => address?,
        };
        if let (Address::Inet(address), Tier::Landlock) = (&address, self.tier) {
            return self.connect_on_host(call, as_dialled(*address));
        }
        if let (Address::Inet(address), Some(loopback)) = (&address, &mut self.loopback)
            && as_dialled(*address).ip().is_loopback()
        {
            loopback.route(*address, self.control)?;
        }
        let has_namespace = self.tier == Tier::Namespaces;
        match address {
            _ if self.is_container => self.connect_in_container(call, address),
            Address::Path(path) if self.kernel_confines_sockets => {
                self.report_hidden_socket(call, &path);
                Ok(Reply::Continue)
            }
            _ if self.kernel_confines_sockets => Ok(Reply::Continue),
            Address::Path(path) => {
                let file = self.find_socket(call, &path)?;
                self.connect_with(call, move |socket| {
                    connect(socket, &SocketAddrUnix::new(handle_path(&file))?)
                })
            }
            Address::Inet(address) => self.connect_with(call, move |socket| connect(socket, &address)),
            Address::Abstract(name) if has_namespace => self.connect_with(call, move |socket| {
                connect(socket, &SocketAddrUnix::new_abstract_name(&name)?)
            }),
            Address::Abstract(_) => {
                Err(NotCarriedOut::Refused("connecting to an abstract Unix socket".into()))
            }
            Address::Netlink if has_namespace => {
                self.connect_with(call, |socket| connect(socket, &SocketAddrNetlink::new(0, 0)))
            }
            Address::Unspecified if has_namespace => self.connect_with(call, |socket| connect_unspec(socket)),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    fn connect_on_host(&mut self, call: &SystemCall, address: SocketAddr) -> Result<Reply, NotCarriedOut> {
        let listed = self.proxied.as_ref().and_then(|proxied| proxied.destination(address));
        let (target, to) = match (&self.proxied, listed, &mut self.loopback) {
            (Some(proxied), Some(to), _) => (proxied.address(), Some(to)),
            (Some(proxied), None, Some(loopback)) if address.ip().is_loopback() => {
                match loopback.route(address, self.control)? {
                    Route::Inside(own) => (own, None),
                    Route::Host => (proxied.address(), Some(address.into())),
                    Route::Closed => return Err(Errno::CONNREFUSED.into()),
                }
            }
            _ => return Err(NotCarriedOut::Refused(format!("connecting to {address} without the proxy"))),
        };
        self.with_socket(call, |this, socket| {
            let target = for_socket(socket, target)?;
            if let Some((proxied, to)) = this.proxied.as_mut().zip(to) {
                proxied.expect(socket, to)?;
            }
            this.in_thread(call, socket, move |socket| connect(socket, &target))
        })
    }

    fn connect_with(
        &mut self,
        call: &SystemCall,
        connect: impl FnOnce(&OwnedFd) -> rustix::io::Result<()> + Send + 'static,
    ) -> Result<Reply, NotCarriedOut> {
        self.with_socket(call, |this, socket| this.in_thread(call, socket, connect))
    }

    /// The program decides whether its socket blocks, and for how long.
    pub(super) fn in_thread(
        &self,
        call: &SystemCall,
        socket: &OwnedFd,
        connect: impl FnOnce(&OwnedFd) -> rustix::io::Result<()> + Send + 'static,
    ) -> Result<Reply, NotCarriedOut> {
        if Arc::strong_count(&self.connecting) > MAX_CONNECTING {
            return Err(Errno::AGAIN.into());
        }
        let (call, socket, place) = (call.clone(), socket.try_clone()?, self.connecting.clone());
        std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
            let outcome = connect(&socket);
            drop((socket, place));
            call.reply(outcome.map(|()| Reply::Done).map_err(Into::into));
        })?;
        Ok(Reply::Elsewhere)
    }
}
