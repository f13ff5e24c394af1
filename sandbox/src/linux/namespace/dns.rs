//! Answers DNS queries inside the namespace. No query is ever passed on.

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

/// The addresses that we answer on: the one in our `resolv.conf`, and systemd's. Programs use the second if the
/// host replaces its `resolv.conf`, which removes our mount over it.
pub(super) const SERVERS: [Ipv4Addr; 2] = [Ipv4Addr::LOCALHOST, Ipv4Addr::new(127, 0, 0, 53)];
const TTL_SECONDS: u32 = 10;

/// The system files that send every lookup to us.
pub(super) fn resolver_files() -> [(&'static str, String); 3] {
    let system = rustix::system::uname();
    [
        ("/etc/resolv.conf", format!("nameserver {}\n", SERVERS[0])),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
        (
            "/etc/hosts",
            format!("127.0.0.1 localhost {}\n::1 localhost\n", system.nodename().to_string_lossy()),
        ),
    ]
}

/// The reply to a query. Every host name has one IPv4 address and no other record.
pub(super) fn answer(query: &[u8], address_of: impl FnOnce(&str) -> Ipv4Addr) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok().filter(|query| !query.has_flags(PacketFlag::RESPONSE))?;
    let question = query.questions.first()?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());

    let name = question.qname.to_string().to_ascii_lowercase();
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        *reply.rcode_mut() = RCODE::NameError;
    } else if question.qtype == QTYPE::TYPE(TYPE::A) {
        let address = RData::A(address_of(&name).into());
        reply.answers.push(ResourceRecord::new(question.qname.clone(), CLASS::IN, TTL_SECONDS, address));
    }
    reply.build_bytes_vec_compressed().ok()
}
