//! A reply in the sandbox answers its query, and gives an address only to the plain name that was asked for.

#[expect(dead_code, reason = "only the parser is used")]
#[path = "../../../sandbox/src/linux/namespace/dns.rs"]
mod server;

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{Packet, PacketFlag};

const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 64, 0, 1);
/// What UDP carries to a resolver that has asked for no more.
const MAX_REPLY_BYTES: usize = 512;

pub(crate) const SEEDS: &[&[u8]] = &[
    b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x03Api\x07example\x04test\0\0\x01\0\x01",
    b"\x12\x34\x01\x20\0\x01\0\0\0\0\0\x01\x01a\x04test\0\0\x1c\0\x01\0\0\x29\x04\xd0\0\0\0\0\0\0",
    b"\0\x07\x01\0\0\x02\0\x01\0\0\0\0\x03a b\x04test\0\0\x01\0\x01\x01c\xc0\x10\0\x10\0\x01\xc0\x0c\0\x05\0\x01\0\0\0\x0a\0\x02\xc0\x10",
];

pub(crate) fn check(query: &[u8]) -> bool {
    let mut looked_up = None;
    let address_of = |name: &str| {
        looked_up = Some(name.to_owned());
        ADDRESS
    };
    let Some(bytes) = server::answer(query, address_of) else { return false };
    assert!(bytes.len() <= MAX_REPLY_BYTES);
    assert!(server::answer(&bytes, |_| ADDRESS).is_none(), "a reply is answered, which could loop");
    let reply = Packet::parse(&bytes).expect("the reply is a DNS message");
    assert!(bytes[..2] == query[..2] && reply.has_flags(PacketFlag::RESPONSE) && reply.questions.len() == 1);
    assert_eq!(reply.answers.len(), usize::from(looked_up.is_some()));
    if let Some(name) = looked_up {
        assert!(
            name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.')),
            "{name:?}"
        );
        assert!(reply.answers[0].name.to_string().eq_ignore_ascii_case(&name));
        assert_eq!(reply.answers[0].rdata, RData::A(ADDRESS.into()));
    }
    true
}
