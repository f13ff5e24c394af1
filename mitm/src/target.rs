//! A destination, parsed once, so that the rules, the log and the dialer all see the same host.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use url::Host;

use crate::address::{AddressProblem, problem_with};

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;
/// Room for a name written in a script of four bytes a letter.
const MAX_SPELLING_BYTES: usize = 4 * MAX_NAME_BYTES;

/// A host and a port. A name is lower-case ASCII with no trailing dot, and an address has one spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub(crate) host: Host,
    port: u16,
}

/// These never quote the text, which may be an agent's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error("the host is not a valid name or IP address")]
    Host,
    #[error("the port is not a number from 1 to 65535")]
    Port,
}

impl Target {
    /// `host` is a name, an IPv4 address in any spelling that URLs allow, or an IPv6 address.
    pub fn new(host: &str, port: u16) -> Result<Self, TargetError> {
        let host = parse_host(host)?;
        if port == 0 { Err(TargetError::Port) } else { Ok(Self { host, port }) }
    }

    /// Parses `host:port`, or a bare `host` if there is a default port.
    pub(crate) fn from_authority(authority: &str, default_port: Option<u16>) -> Result<Self, TargetError> {
        let (host, port) = split_port(authority);
        Self::new(host, port.map_or(default_port.ok_or(TargetError::Port), parse_port)?)
    }

    /// The name or address, without brackets.
    pub fn host(&self) -> String {
        self.address().map_or_else(|| self.host.to_string(), |address| address.to_string())
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn address(&self) -> Option<IpAddr> {
        address_of(&self.host)
    }

    /// Whether this is an address on the machine's own link, where clouds serve their credentials.
    pub fn is_link_local(&self) -> bool {
        self.address().and_then(problem_with) == Some(AddressProblem::LinkLocal)
    }

    /// Whether this is a public address, or a name other than the local machine's.
    pub(crate) fn may_be_public(&self) -> bool {
        !self.is_loopback() && self.address().and_then(problem_with).is_none()
    }

    /// Whether this is the local machine, whatever DNS may say.
    pub(crate) fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Domain(name) => is_at_or_under(name, "localhost"),
            _ => self.address().is_some_and(|address| address.is_loopback()),
        }
    }
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(authority: &str) -> Result<Self, TargetError> {
        Self::from_authority(authority, None)
    }
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Self {
        Self { host: host_of(address.ip()), port: address.port() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// An IPv6 address has a port only if it is in brackets.
pub(crate) fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (authority, None),
    }
}

pub(crate) fn parse_port(text: &str) -> Result<u16, TargetError> {
    text.parse().ok().filter(|port| *port != 0 && !text.starts_with('+')).ok_or(TargetError::Port)
}

pub(crate) fn parse_host(text: &str) -> Result<Host, TargetError> {
    if text.len() > MAX_SPELLING_BYTES {
        return Err(TargetError::Host);
    }
    if let Ok(address) = text.parse() {
        return Ok(host_of(address));
    }
    match Host::parse(text).map_err(|_| TargetError::Host)? {
        Host::Ipv4(address) => Ok(Host::Ipv4(address)),
        Host::Ipv6(address) => Ok(host_of(address.into())),
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_valid = name.len() <= MAX_NAME_BYTES
                && name.split('.').all(|label| (1..=MAX_LABEL_BYTES).contains(&label.len()))
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            is_valid.then(|| Host::Domain(name.to_owned())).ok_or(TargetError::Host)
        }
    }
}

/// The kernel sends to an IPv4-mapped address over IPv4, so that is what it is.
pub(crate) fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

pub(crate) fn address_of(host: &Host) -> Option<IpAddr> {
    match host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some((*address).into()),
        Host::Ipv6(address) => Some((*address).into()),
    }
}

pub(crate) fn is_at_or_under(name: &str, parent: &str) -> bool {
    name.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
