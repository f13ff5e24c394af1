//! `socket`, `connect` and `bind`, for sockets that the kernel would not confine.
//!
//! The program only ever gets sockets that are already connected, so it cannot aim them itself.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use libc::{AF_INET, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, bind, connect, socket_with, socketpair,
};

use super::call::{Reply, SystemCall};
use super::handler::CallHandler;
use crate::Tier;
use crate::os::filter::SOCKET_TYPE_MASK;
use crate::os::{handle_path, pin};

enum Address {
    Inet(SocketAddr),
    /// A path, or a zero byte and an abstract name.
    Unix(Vec<u8>),
    Netlink,
    Other,
}

fn address(call: &SystemCall) -> io::Result<Address> {
    let bytes = call.bytes(1, (call.word(2) as u32 as usize).min(size_of::<libc::sockaddr_un>()))?;
    let Some((&family, rest)) = bytes.split_first_chunk() else { return Ok(Address::Other) };
    Ok(match (i32::from(u16::from_ne_bytes(family)), rest) {
        (AF_INET, &[high, low, a, b, c, d, ..]) => {
            Address::Inet(([a, b, c, d], u16::from_be_bytes([high, low])).into())
        }
        (AF_UNIX, name) => Address::Unix(name.to_vec()),
        (AF_NETLINK, _) => Address::Netlink,
        _ => Address::Other,
    })
}

impl CallHandler<'_> {
    pub(super) fn socket(&mut self, call: &SystemCall) -> io::Result<Reply> {
        let file: OwnedFd = match (call.int(0), call.int(1) & SOCKET_TYPE_MASK, call.int(2)) {
            // The program gets one end of a closed pair, which `connect` later replaces with a connected socket.
            (AF_UNIX, SOCK_STREAM, _) => {
                socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?.0
            }
            (AF_INET, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => match &mut self.preconnected {
                Some(preconnected) => preconnected.new_socket()?.into(),
                None => return Err(self.block("a network connection".into())),
            },
            (AF_INET, SOCK_DGRAM, _) => {
                return Err(self.block("UDP or a DNS lookup, which bypass the proxy".into()));
            }
            // Programs list interfaces this way. It is bound here, because their own `bind` never runs.
            (AF_NETLINK, SOCK_RAW | SOCK_DGRAM, libc::NETLINK_ROUTE) => {
                let socket =
                    socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
                bind(&socket, &SocketAddrNetlink::new(0, 0))?;
                socket
            }
            (AF_UNIX | AF_INET, ..) => return Err(Errno::ACCESS.into()),
            _ => return Err(Errno::AFNOSUPPORT.into()),
        };
        ioctl_fionbio(&file, call.int(1) & libc::SOCK_NONBLOCK != 0)?;
        Ok(Reply::Descriptor { file, close_on_exec: call.int(1) & libc::SOCK_CLOEXEC != 0 })
    }

    pub(super) fn bind(&mut self, call: &SystemCall) -> io::Result<Reply> {
        match address(call)? {
            Address::Netlink => Ok(Reply::Done),
            Address::Inet(address) => Err(self.block(format!("listening on {address}"))),
            Address::Unix(_) => Err(self.block("listening on a Unix socket".into())),
            Address::Other => Err(Errno::ACCESS.into()),
        }
    }

    pub(super) fn connect(&mut self, call: &SystemCall) -> io::Result<Reply> {
        match address(call) {
            Ok(Address::Unix(name)) => self.connect_unix(call, &name),
            // The network namespace confines the rest, and no Unix socket of the program's can connect.
            _ if self.tier == Tier::Namespaces => Ok(Reply::Continue),
            Ok(Address::Inet(address)) => self.connect_inet(call, address),
            Ok(_) => Err(Errno::ACCESS.into()),
            // The caller's memory is closed to us, and its socket leads to the proxy in any case.
            Err(_) => Ok(Reply::Done),
        }
    }

    fn connect_inet(&mut self, call: &SystemCall, address: SocketAddr) -> io::Result<Reply> {
        if let Some(preconnected) = &mut self.preconnected
            && let Some(to) = preconnected.destination(address)
        {
            preconnected.hand_over(
                fs::metadata(call.descriptor_path(call.int(0)))?.ino(),
                to,
                self.control,
            )?;
            return Ok(Reply::Done);
        }
        Err(self.block(format!("connecting to {address} without the proxy")))
    }

    fn connect_unix(&mut self, call: &SystemCall, name: &[u8]) -> io::Result<Reply> {
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        if name.is_empty() {
            return Err(self.block("connecting to an abstract Unix socket".into()));
        }
        let path = fs::canonicalize(call.absolute(libc::AT_FDCWD, OsStr::from_bytes(name))?)?;
        if !self.plan.sockets.contains(&path) {
            return Err(self.block(format!("connecting to the Unix socket {}", path.display())));
        }
        // Non-blocking, so that a full backlog cannot stall the keeper.
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let (socket, target) =
            (socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?, pin(&path)?);
        connect(&socket, &SocketAddrUnix::new(handle_path(&target))?)?;
        ioctl_fionbio(&socket, is_non_blocking(call)?)?;
        call.replace_descriptor(call.int(0), &socket)?;
        Ok(Reply::Done)
    }
}

fn is_non_blocking(call: &SystemCall) -> io::Result<bool> {
    let info = fs::read_to_string(format!("/proc/{}/fdinfo/{}", call.caller(), call.int(0)))?;
    let flags =
        info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
    Ok(flags.is_some_and(|flags| flags & libc::O_NONBLOCK != 0))
}
