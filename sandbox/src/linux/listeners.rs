//! The kernel's table of listening TCP sockets.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

const LISTENING: &str = "0A";

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Listener {
    pub(super) address: SocketAddr,
    pub(super) inode: u64,
}

impl Listener {
    /// Those on `port`, in the network of `process`, which is an id or `self`.
    pub(super) fn on_port(process: &str, port: u16) -> Vec<Self> {
        let tables = ["tcp", "tcp6"].map(|table| File::open(format!("/proc/{process}/net/{table}")));
        // Listeners come first, and the rest of a table can be long.
        let rows = |table| BufReader::new(table).lines().skip(1).map_while(|row| Self::parse(&row.ok()?));
        tables.into_iter().flatten().flat_map(rows).filter(|it| it.address.port() == port).collect()
    }

    fn parse(row: &str) -> Option<Self> {
        let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = Vec::from_iter(row.split_whitespace())[..]
        else {
            return None;
        };
        let (ip, port) = local.split_once(':')?;
        // Each 32 bits are printed as a number in the machine's own byte order.
        let words = u128::from_str_radix(ip, 16).ok()?.to_be_bytes();
        let bytes: Vec<_> =
            words.as_chunks().0.iter().flat_map(|&word| u32::from_be_bytes(word).to_ne_bytes()).collect();
        let ip = match ip.len() {
            8 => IpAddr::from(*bytes.last_chunk::<4>()?),
            _ => IpAddr::from(*bytes.last_chunk::<16>()?).to_canonical(),
        };
        Some(Self { address: (ip, u16::from_str_radix(port, 16).ok()?).into(), inode: inode.parse().ok()? })
    }

    /// Whether a connection to `ip` may arrive here. The table does not say whether `::` also takes IPv4.
    pub(super) fn takes(&self, ip: IpAddr) -> bool {
        match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => ip.is_ipv4(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => true,
            own => own == ip,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_found_with_its_address() {
        let socket = std::net::TcpListener::bind("127.0.9.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let inode = rustix::fs::fstat(&socket).unwrap().st_ino;
        let found =
            Listener::on_port("self", address.port()).into_iter().find(|it| it.inode == inode).unwrap();
        assert_eq!(found.address, address);
        assert!(found.takes(address.ip()) && !found.takes(Ipv4Addr::LOCALHOST.into()));
    }
}
