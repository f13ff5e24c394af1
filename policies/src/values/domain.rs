//! Host names in one spelling, and the patterns that match them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

/// A host in lower case and punycode, with no final dot. An IP address has its usual spelling, without brackets.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Host(String);

impl Host {
    /// `None` if the text is not a host name or an IP address.
    pub fn fold(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Some(Self(address.to_canonical().to_string()));
        }
        match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => Some(Self(address.to_string())),
            url::Host::Ipv6(address) => Some(Self(address.to_canonical().to_string())),
            url::Host::Domain(mut name) => {
                name.truncate(name.trim_end_matches('.').len());
                let is_label = |label: &str| {
                    !label.is_empty()
                        && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
                };
                let valid = name.len() <= 253 && !name.starts_with('-') && name.split('.').all(is_label);
                valid.then_some(Self(name))
            }
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `a.example.com`, `example.com` and `com`.
    pub(crate) fn and_parents(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.as_str()), |name| Some(name.split_once('.')?.1))
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.0.parse().ok()
    }

    /// Whether `*` covers this host: a name of two or more labels that is not one of this machine's own.
    fn is_ordinary_name(&self) -> bool {
        self.0.contains('.') && !self.0.ends_with(".localhost") && self.ip().is_none()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a domain pattern such as example.com, *.example.com, example.com:8443 or *")]
pub struct DomainPatternError(String);

/// `*`, `*.example.com` (which includes `example.com`), or a host; then an optional `:port` and, for git
/// remotes, an optional `/owner/repository`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DomainPattern {
    /// `None` is `*`.
    host: Option<Host>,
    subdomains: bool,
    port: Option<u16>,
    repository: Option<String>,
}

impl DomainPattern {
    pub(crate) const ANY: Self = Self { host: None, subdomains: false, port: None, repository: None };

    pub(crate) fn matches_endpoint(&self, host: &Host, port: Option<u16>) -> bool {
        let host_matches = match &self.host {
            None => host.is_ordinary_name(),
            Some(own) => host
                .0
                .strip_suffix(&own.0)
                .is_some_and(|front| front.is_empty() || (self.subdomains && front.ends_with('.'))),
        };
        host_matches && (self.port.is_none() || self.port == port)
    }

    pub(crate) fn host(&self) -> Option<&Host> {
        self.host.as_ref()
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.port
    }

    pub(crate) fn repository(&self) -> Option<&str> {
        self.repository.as_deref()
    }

    fn parse(text: &str) -> Option<Self> {
        let (endpoint, path) = text.split_once('/').unwrap_or((text, ""));
        if path.contains('*') {
            return None;
        }
        let (host, port) = match endpoint.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok()?))
            }
            _ => (endpoint, None),
        };
        let (host, subdomains) = host.strip_prefix("*.").map_or((host, false), |parent| (parent, true));
        let host = if host == "*" && !subdomains { None } else { Some(Host::fold(host)?) };
        // `10.0.0.0/8` would be the repository `8`, and so match nothing that was meant.
        if host.as_ref().and_then(Host::ip).is_some() && path.parse::<u8>().is_ok() {
            return None;
        }
        Some(Self { host, subdomains, port, repository: repository_name(path) })
    }
}

/// `/acme/tool.git/` and `acme/tool` name the same repository.
pub(crate) fn repository_name(path: &str) -> Option<String> {
    let path = path.trim_matches('/');
    let name = path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/');
    (!name.is_empty()).then(|| name.to_owned())
}

impl FromStr for DomainPattern {
    type Err = DomainPatternError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text.trim()).ok_or_else(|| DomainPatternError(text.to_owned()))
    }
}
