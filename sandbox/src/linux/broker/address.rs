//! The address in a call to `connect` or `bind`.

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, AF_UNSPEC};
use rustix::net::AddressFamily;
use rustix::net::sockopt::{set_ipv6_v6only, socket_domain};

use super::call::SystemCall;

pub(super) enum Address {
    Inet(SocketAddr),
    Path(PathBuf),
    /// A Unix socket that has no file.
    Abstract(Vec<u8>),
    Netlink,
    /// Connecting to this disconnects.
    Unspecified,
    Other,
}

impl Address {
    pub(super) fn of(call: &SystemCall) -> io::Result<Self> {
        let bytes = call.bytes(1, (call.word(2) as u32 as usize).min(size_of::<libc::sockaddr_un>()))?;
        let Some((&family, rest)) = bytes.split_first_chunk() else { return Ok(Self::Other) };
        let inet = |ip: IpAddr, port| Self::Inet((ip, u16::from_be_bytes(port)).into());
        Ok(match (i32::from(u16::from_ne_bytes(family)), rest) {
            (AF_INET, &[high, low, a, b, c, d, ..]) => inet([a, b, c, d].into(), [high, low]),
            // Four bytes of flow information come between the port and the address.
            (AF_INET6, &[high, low, _, _, _, _, ref rest @ ..]) => {
                rest.first_chunk::<16>().map_or(Self::Other, |&ip| inet(ip.into(), [high, low]))
            }
            (AF_UNIX, []) => Self::Abstract(Vec::new()),
            (AF_UNIX, [0, name @ ..]) => Self::Abstract(name.to_vec()),
            (AF_UNIX, path) => Self::Path(
                OsString::from_vec(path.iter().copied().take_while(|&byte| byte != 0).collect()).into(),
            ),
            (AF_NETLINK, _) => Self::Netlink,
            (AF_UNSPEC, _) => Self::Unspecified,
            _ => Self::Other,
        })
    }
}

/// Where a connection to `address` goes: to loopback if it names no host, and to IPv4 if it wraps such an address.
pub(super) fn as_dialled(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    (ip, address.port()).into()
}

/// `address` in the form that `socket` takes. An IPv6 socket is also allowed to use IPv4.
pub(super) fn for_socket(socket: &OwnedFd, address: SocketAddr) -> io::Result<SocketAddr> {
    match address.ip() {
        IpAddr::V4(ip) if socket_domain(socket)? == AddressFamily::INET6 => {
            // It cannot be changed once the socket is bound, and then the call that follows fails.
            let _ = set_ipv6_v6only(socket, false);
            Ok((ip.to_ipv6_mapped(), address.port()).into())
        }
        _ => Ok(address),
    }
}
