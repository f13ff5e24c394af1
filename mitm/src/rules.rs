//! `allowedDomains` and `deniedDomains`.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use url::Host;

use crate::address::{AddressProblem, destination, problem_with};
use crate::target::{Target, address_of, host_of, is_at_or_under, parse_host, parse_port, split_port};

/// The ports that an allowed entry without a port opens. A denied entry without one closes every port.
pub const DEFAULT_PORTS: [u16; 3] = [22, 80, 443];

/// The two lists, parsed. Cheap to clone; the default lists nothing.
#[derive(Clone, Debug, Default)]
pub struct HostRules {
    allowed: Arc<[Entry]>,
    denied: Arc<[Entry]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostVerdict {
    Denied,
    /// With `written_address`, an entry spells out this very address or `localhost`, so it may be private.
    Allowed {
        written_address: bool,
    },
    Unlisted,
}

#[derive(Debug, thiserror::Error)]
#[error("{entry:?} in {list}: {problem}; write an entry like example.com, *.example.com or 127.0.0.1:8080")]
pub struct RuleError {
    list: &'static str,
    entry: String,
    problem: String,
}

#[derive(Debug)]
struct Entry {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug)]
enum Hosts {
    Any,
    AtOrUnder(String),
    Exactly(Host),
}

impl HostRules {
    pub fn new(allowed: &[impl AsRef<str>], denied: &[impl AsRef<str>]) -> Result<Self, RuleError> {
        Ok(Self {
            allowed: parse_list("allowedDomains", allowed)?,
            denied: parse_list("deniedDomains", denied)?,
        })
    }

    /// A denial wins. An IP address is allowed only by an entry that spells it out, never by `*`.
    pub fn judge(&self, target: &Target) -> HostVerdict {
        let port = target.port();
        let is_address = target.address().is_some();
        let denies = |entry: &Entry| entry.port.is_none_or(|own| own == port) && entry.covers(&target.host);
        let allows = |entry: &&Entry| entry.allowed_ports().contains(&port) && entry.covers(&target.host);
        let is_exact = |entry: &Entry| matches!(entry.hosts, Hosts::Exactly(_));
        let mut allowing = self.allowed.iter().filter(allows).peekable();
        if self.denied.iter().any(denies) {
            HostVerdict::Denied
        } else if allowing.peek().is_none() {
            HostVerdict::Unlisted
        } else if (is_address || target.host == Host::Domain("localhost")) && allowing.any(is_exact) {
            HostVerdict::Allowed { written_address: true }
        } else if is_address {
            HostVerdict::Unlisted
        } else {
            HostVerdict::Allowed { written_address: false }
        }
    }

    /// The ports on which a sandbox should accept connections by name: the defaults and every one written.
    pub fn ports(&self) -> BTreeSet<u16> {
        self.allowed.iter().filter_map(|entry| entry.port).chain(DEFAULT_PORTS).collect()
    }

    /// The allowed addresses, which a program reaches without asking DNS. `localhost` is both loopbacks.
    pub fn literal_addresses(&self) -> BTreeSet<SocketAddr> {
        let mut addresses = BTreeSet::new();
        for entry in self.allowed.iter() {
            if let Hosts::Exactly(host) = &entry.hosts
                && let Some(address) = address_of(host)
            {
                addresses.extend(entry.allowed_ports().iter().map(|port| SocketAddr::new(address, *port)));
            }
        }
        addresses.retain(|address| self.judge(&Target::from(*address)) != HostVerdict::Denied);
        addresses
    }

    /// Judges an address that an admitted host resolved to.
    pub(crate) fn check_address(&self, address: SocketAddr) -> Result<(), AddressProblem> {
        let behind = SocketAddr::new(destination(address.ip()), address.port());
        match (self.judge(&address.into()), self.judge(&behind.into())) {
            (HostVerdict::Denied, _) | (_, HostVerdict::Denied) => Err(AddressProblem::Denied),
            (HostVerdict::Allowed { .. }, _) => Ok(()),
            (HostVerdict::Unlisted, _) => problem_with(address.ip()).map_or(Ok(()), Err),
        }
    }
}

impl Entry {
    fn parse(text: &str) -> Result<Self, String> {
        if text.contains('/') {
            return Err(
                "a connection is judged by host and port, so an entry has no scheme, path or range".into()
            );
        }
        let (host, port) = split_port(text);
        let port = port.map(parse_port).transpose().map_err(|problem| problem.to_string())?;
        let (is_wildcard, rest) = host.strip_prefix("*.").map_or((false, host), |parent| (true, parent));
        let hosts = match parse_host(rest) {
            _ if host == "*" => Hosts::Any,
            Ok(host) if !is_wildcard => Hosts::Exactly(host),
            Ok(Host::Domain(parent)) => Hosts::AtOrUnder(parent),
            Err(problem) if !rest.contains('*') => return Err(problem.to_string()),
            _ => return Err("`*` stands alone or as the first label of a name".into()),
        };
        Ok(Self { hosts, port })
    }

    fn covers(&self, host: &Host) -> bool {
        match (&self.hosts, host) {
            (Hosts::Any, _) => true,
            (Hosts::AtOrUnder(parent), Host::Domain(name)) => is_at_or_under(name, parent),
            (Hosts::AtOrUnder(_), _) => false,
            (Hosts::Exactly(own), _) => own == host,
        }
    }

    fn allowed_ports(&self) -> &[u16] {
        if self.port.is_some() { self.port.as_slice() } else { &DEFAULT_PORTS }
    }
}

fn parse_list(list: &'static str, texts: &[impl AsRef<str>]) -> Result<Arc<[Entry]>, RuleError> {
    let mut entries = Vec::new();
    for text in texts.iter().map(|text| text.as_ref().trim()) {
        let entry = Entry::parse(text).map_err(|problem| RuleError { list, entry: text.into(), problem })?;
        if matches!(&entry.hosts, Hosts::Exactly(Host::Domain(name)) if name == "localhost") {
            entries
                .extend(LOOPBACKS.map(|own| Entry { hosts: Hosts::Exactly(host_of(own)), port: entry.port }));
        }
        entries.push(entry);
    }
    Ok(entries.into())
}

/// What `localhost` means.
pub(crate) const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolved_address_must_be_public_or_written_and_never_denied() {
        let rules =
            HostRules::new(&["*", "10.0.0.5:8443", "10.0.0.6"], &["11.0.0.9", "10.0.0.6:22"]).unwrap();
        for (address, want) in [
            ("11.0.0.1:443", Ok(())),
            ("10.0.0.5:8443", Ok(())),
            ("[::ffff:10.0.0.5]:8443", Ok(())),
            ("10.0.0.6:443", Ok(())),
            ("10.0.0.5:443", Err(AddressProblem::Private)),
            ("[2002:a00:5::]:8443", Err(AddressProblem::Private)),
            ("10.0.0.6:22", Err(AddressProblem::Denied)),
            ("11.0.0.9:443", Err(AddressProblem::Denied)),
            ("[64:ff9b::11.0.0.9]:443", Err(AddressProblem::Denied)),
        ] {
            assert_eq!(rules.check_address(address.parse().unwrap()), want, "{address}");
        }
    }
}
