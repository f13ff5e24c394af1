//! Which IP addresses are on the public internet, after IANA's special-purpose registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Why an address is not dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressProblem {
    #[error("a loopback address")]
    Loopback,
    #[error("a private address")]
    Private,
    #[error("a link-local address")]
    LinkLocal,
    #[error("a carrier-grade NAT address")]
    CarrierNat,
    #[error("a multicast address")]
    Multicast,
    #[error("a reserved address")]
    Reserved,
    #[error("an address in deniedDomains")]
    Denied,
}

/// `None` for a public address.
pub(crate) fn problem_with(address: IpAddr) -> Option<AddressProblem> {
    match destination(address) {
        IpAddr::V4(address) => ipv4_problem(address),
        IpAddr::V6(address) => ipv6_problem(address),
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to; any other address as it is.
pub(crate) fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

fn ipv4_problem(address: Ipv4Addr) -> Option<AddressProblem> {
    Some(match address.octets() {
        [127, ..] => AddressProblem::Loopback,
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => AddressProblem::Private,
        // Azure's host agent and Alibaba's metadata have other addresses that never leave the machine's own link.
        [169, 254, ..] | [168, 63, 129, 16] | [100, 100, 100, 200] => AddressProblem::LinkLocal,
        [100, 64..=127, ..] => AddressProblem::CarrierNat,
        [224..=239, ..] => AddressProblem::Multicast,
        [0 | 240.., ..] | [192, 0, 0 | 2, _] | [192, 88, 99, _] => AddressProblem::Reserved,
        [198, 18 | 19, ..] | [198, 51, 100, _] | [203, 0, 113, _] => AddressProblem::Reserved,
        _ => return None,
    })
}

fn ipv6_problem(address: Ipv6Addr) -> Option<AddressProblem> {
    Some(match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => AddressProblem::Loopback,
        // The metadata services of AWS and Google.
        [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => AddressProblem::LinkLocal,
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => AddressProblem::Private,
        [0xfe80..=0xfebf, ..] => AddressProblem::LinkLocal,
        [0xff00..=0xffff, ..] => AddressProblem::Multicast,
        // Protocol assignments, Teredo among them, and the documentation ranges.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => AddressProblem::Reserved,
        [0x2000..=0x3fff, ..] => return None,
        _ => AddressProblem::Reserved,
    })
}

#[cfg(test)]
mod tests {
    use super::AddressProblem::*;
    use super::*;

    #[test]
    fn each_range_ends_where_it_should() {
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 \
            169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 \
            198.17.255.255 198.20.0.0 223.255.255.255 2001:200::1 2600::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 \
            2002:b00:1::";
        let reserved = "0.0.0.0 0.255.0.1 192.0.0.192 192.0.2.1 192.88.99.1 198.18.0.0 198.19.255.255 \
            198.51.100.1 203.0.113.1 240.0.0.0 255.255.255.255 :: ::11.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 \
            100::1 2001::1 2001:db8::1 3fff::1 4000::1";
        for (want, addresses) in [
            (None, public),
            (Some(Reserved), reserved),
            (Some(Loopback), "127.0.0.0 127.255.255.255 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"),
            (
                Some(Private),
                "10.0.0.0 172.16.0.0 172.31.255.255 192.168.0.1 fc00:: fdff::1 fec0::1 2002:a00:1::",
            ),
            (Some(LinkLocal), "169.254.0.0 169.254.255.255 168.63.129.16 fe80::1 febf::1 64:ff9b::a9fe:1"),
            (Some(LinkLocal), "100.100.100.200 fd00:ec2::254 fd20:ce::254"),
            (Some(CarrierNat), "100.64.0.0 100.127.255.255"),
            (Some(Multicast), "224.0.0.0 239.255.255.255 ff02::1"),
        ] {
            for address in addresses.split_whitespace() {
                assert_eq!(problem_with(address.parse().unwrap()), want, "{address}");
            }
        }
    }
}
