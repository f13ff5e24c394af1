//! Host names, and the patterns that `allowedDomains`, `deniedDomains` and a policy's `domains` list.
//!
//! The policy and the proxy both read hosts and patterns here, so an entry that loads is one that both can use.
//! Where the two are meant to differ, [`Matching`] names the difference.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use url::Url;

/// The ports that the proxy opens for an allowed entry that names no port.
pub const DEFAULT_PORTS: [u16; 3] = [SSH_PORT, 80, 443];
pub const SSH_PORT: u16 = 22;

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;
/// Leaves room for the longest name, written in a script that takes four bytes a letter.
const MAX_SPELLING_BYTES: usize = 4 * MAX_NAME_BYTES;

/// These never quote the text, which may come from an agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum HostError {
    #[error("the host is not a valid name or IP address")]
    Host,
    #[error("the port is not a number from 1 to 65535")]
    Port,
    #[error("`*` stands alone or as the first label of a name")]
    Wildcard,
    #[error("an entry has no scheme or address range")]
    SchemeOrRange,
    #[error("a connection is judged by host and port, so an entry has no scheme, path or range")]
    Path,
}

/// A name in lower case and punycode with no final dot, or an IP address in its usual spelling without brackets.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Host(String);

impl Host {
    /// Reads a name that DNS could carry, an IPv4 address in any spelling that URLs allow, or an IPv6 address.
    pub fn parse(text: &str) -> Result<Self, HostError> {
        let spelling = (text.len() <= MAX_SPELLING_BYTES).then(|| usual_spelling(text)).flatten();
        spelling
            .and_then(|it| Self::checked(it.strip_suffix('.').unwrap_or(&it)))
            .filter(|host| host.0.split('.').all(|label| label.len() <= MAX_LABEL_BYTES))
            .ok_or(HostError::Host)
    }

    /// Reads the host in a tool's argument. Unlike [`Self::parse`] it accepts several final dots and overlong
    /// labels: a server may accept them too, so they must not get a URL past a rule that denies its host.
    pub fn fold(text: &str) -> Option<Self> {
        Self::checked(usual_spelling(text)?.trim_end_matches('.'))
    }

    /// A name may not start with `-`, because ssh would take it for an option.
    fn checked(text: &str) -> Option<Self> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        let is_name = text.len() <= MAX_NAME_BYTES && !text.starts_with('-') && text.split('.').all(is_label);
        (is_name || text.parse::<IpAddr>().is_ok()).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The host as a URL spells it, which puts an IPv6 address in brackets.
    pub fn in_url(&self) -> String {
        if self.0.contains(':') { format!("[{self}]") } else { self.0.clone() }
    }

    /// `None` for a name.
    pub fn ip(&self) -> Option<IpAddr> {
        self.0.parse().ok()
    }

    /// For `a.example.com`, yields itself, `example.com` and `com`.
    pub fn and_parents(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.as_str()), |name| Some(name.split_once('.')?.1))
    }

    /// Whether this is the local machine, whatever DNS may say.
    pub fn is_loopback(&self) -> bool {
        self.is_at_or_under("localhost") || self.ip().is_some_and(|address| address.is_loopback())
    }

    fn is_at_or_under(&self, parent: &str) -> bool {
        self.0.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

fn usual_spelling(text: &str) -> Option<String> {
    let address = match text.parse() {
        Ok(address) => address,
        Err(_) => match url::Host::parse(text).ok()? {
            url::Host::Domain(name) => return Some(name),
            url::Host::Ipv4(address) => IpAddr::V4(address),
            url::Host::Ipv6(address) => IpAddr::V6(address),
        },
    };
    Some(Host::from(address).0)
}

/// The kernel sends to an IPv4-mapped address over IPv4, so such an address becomes the IPv4 one.
impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self(address.to_canonical().to_string())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Splits `host` or `host:port`, and reads the port. An IPv6 address has a port only if it is in brackets.
pub fn split_port(text: &str) -> Result<(&str, Option<u16>), HostError> {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            let number = port.parse().ok().filter(|number| *number != 0 && !port.starts_with('+'));
            Ok((host, Some(number.ok_or(HostError::Port)?)))
        }
        _ => Ok((text, None)),
    }
}

/// The port that a URL names, or else the usual one for its scheme.
pub fn port_of(url: &Url) -> Option<u16> {
    url.port_or_known_default().or((url.scheme() == "ssh").then_some(SSH_PORT))
}

/// The host and the path of a git remote that is written `user@host:path`. `None` for any other form.
pub fn scp_parts(text: &str) -> Option<(&str, &str)> {
    let (endpoint, path) = text.split_once(':')?;
    let is_scp = !path.starts_with("//") && !endpoint.contains(['/', '[']) && !endpoint.starts_with('-');
    is_scp.then(|| (endpoint.rsplit('@').next().unwrap_or(endpoint), path))
}

/// One spelling of a repository's path, so that `/acme/tool.git/` and `acme/tool` compare equal.
pub fn repository_name(path: &str) -> Option<String> {
    let path = path.trim_matches('/');
    let name = path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/');
    (!name.is_empty()).then(|| name.to_owned())
}

/// What a pattern is matched against. This decides what `*` covers, and what a pattern without a port covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    /// A URL in a tool call. `*` covers names that have a dot and are not under `localhost`. No port means any port.
    Url,
    /// A connection that the entry would allow. `*` covers every name but no address, because the proxy goes on to
    /// check the addresses that a name resolves to. No port means [`DEFAULT_PORTS`].
    AllowedConnection,
    /// A connection that the entry would deny. `*` covers every name and address. No port means any port.
    DeniedConnection,
}

/// `*`, `*.example.com` (which includes `example.com`), or a host; then an optional `:port` and, for git
/// remotes, an optional `/owner/repository`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DomainPattern {
    /// `None` stands for `*`.
    host: Option<Host>,
    subdomains: bool,
    port: Option<u16>,
    repository: Option<String>,
}

impl DomainPattern {
    /// The pattern `*`.
    pub const ANY: Self = Self { host: None, subdomains: false, port: None, repository: None };

    /// Reads an entry of a list that only the proxy uses. The proxy sees no paths, so the entry may not have one.
    pub fn parse_endpoint(text: &str) -> Result<Self, HostError> {
        if text.contains('/') {
            return Err(HostError::Path);
        }
        let (host, port) = split_port(text.trim())?;
        let (name, subdomains) = host.strip_prefix("*.").map_or((host, false), |parent| (parent, true));
        let host = match Host::parse(name) {
            _ if host == "*" => None,
            Ok(host) if !subdomains || host.ip().is_none() => Some(host),
            Err(error) if !name.contains('*') => return Err(error),
            _ => return Err(HostError::Wildcard),
        };
        Ok(Self { host, subdomains, port, repository: None })
    }

    /// The same pattern for another host.
    #[must_use]
    pub fn with_host(&self, host: Host) -> Self {
        Self { host: Some(host), ..self.clone() }
    }

    /// Compares the host and the port. The caller compares [`Self::repository`] if it knows one.
    pub fn matches(&self, host: &Host, port: Option<u16>, matching: Matching) -> bool {
        let covers_host = match (&self.host, matching) {
            (Some(own), _) if self.subdomains => host.is_at_or_under(&own.0),
            (Some(own), _) => own == host,
            (None, Matching::Url) => host.0.contains('.') && host.ip().is_none() && !host.is_loopback(),
            (None, Matching::AllowedConnection) => host.ip().is_none(),
            (None, Matching::DeniedConnection) => true,
        };
        let covers_port = match (self.port, matching) {
            (Some(_), _) => self.port == port,
            (None, Matching::AllowedConnection) => port.is_some_and(|port| DEFAULT_PORTS.contains(&port)),
            (None, Matching::Url | Matching::DeniedConnection) => true,
        };
        covers_host && covers_port
    }

    /// The host that is written, with or without `*.` in front. `None` for `*`.
    pub fn host(&self) -> Option<&Host> {
        self.host.as_ref()
    }

    /// The host, if the pattern covers no other.
    pub fn only_host(&self) -> Option<&Host> {
        self.host().filter(|_| !self.subdomains)
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn repository(&self) -> Option<&str> {
        self.repository.as_deref()
    }
}

impl FromStr for DomainPattern {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let (endpoint, path) = text.trim().split_once('/').unwrap_or((text, ""));
        if text.contains("://") {
            return Err(HostError::SchemeOrRange);
        }
        let pattern = Self::parse_endpoint(endpoint)?;
        // `10.0.0.0/8` would be read as the repository `8`, and so match nothing that was meant.
        if pattern.host().and_then(Host::ip).is_some() && path.parse::<u8>().is_ok() {
            return Err(HostError::SchemeOrRange);
        }
        if path.contains('*') {
            return Err(HostError::Wildcard);
        }
        Ok(Self { repository: repository_name(path), ..pattern })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_entry_is_refused_with_its_cause() {
        let long_label = format!("{}.test", "a".repeat(64));
        for (entry, want) in [
            ("example.test:0", HostError::Port),
            ("example.test:+80", HostError::Port),
            ("example.test:", HostError::Port),
            ("example.test..", HostError::Host),
            ("-example.test", HostError::Host),
            (&long_label, HostError::Host),
            ("", HostError::Host),
            ("api.*.test", HostError::Wildcard),
            ("*.*", HostError::Wildcard),
            ("*.192.0.2.1", HostError::Wildcard),
        ] {
            assert_eq!(entry.parse::<DomainPattern>(), Err(want), "{entry}");
            assert_eq!(DomainPattern::parse_endpoint(entry), Err(want), "{entry}");
        }
    }

    #[test]
    fn only_a_list_that_the_policy_reads_may_name_a_repository() {
        for (entry, want) in [
            ("example.test/acme/tool.git", Ok(Some("acme/tool"))),
            ("example.test/", Ok(None)),
            ("example.test/acme/*", Err(HostError::Wildcard)),
            ("https://example.test", Err(HostError::SchemeOrRange)),
            ("192.0.2.0/24", Err(HostError::SchemeOrRange)),
        ] {
            let pattern = entry.parse::<DomainPattern>();
            assert_eq!(pattern.as_ref().map(DomainPattern::repository).map_err(|it| *it), want, "{entry}");
            assert_eq!(DomainPattern::parse_endpoint(entry), Err(HostError::Path));
        }
    }

    #[test]
    fn the_three_kinds_of_matching_differ_only_in_the_star_and_a_missing_port() {
        let kinds = [Matching::Url, Matching::AllowedConnection, Matching::DeniedConnection];
        for (pattern, host, port, want) in [
            ("*.Example.test.", "a.b.example.test", 443, [true; 3]),
            ("*.example.test", "example.test", 22, [true; 3]),
            ("*.example.test", "notexample.test", 443, [false; 3]),
            ("example.test", "a.example.test", 443, [false; 3]),
            ("example.test:8443", "example.test", 8443, [true; 3]),
            ("example.test:8443", "example.test", 443, [false; 3]),
            ("[::ffff:192.0.2.1]", "0xc0.0.513", 80, [true; 3]),
            ("example.test", "example.test", 8443, [true, false, true]),
            ("*", "example.test", 443, [true; 3]),
            ("*", "intranet", 443, [false, true, true]),
            ("*", "app.localhost", 443, [false, true, true]),
            ("*", "192.0.2.1", 443, [false, false, true]),
        ] {
            let (parsed, host) = (pattern.parse::<DomainPattern>().unwrap(), Host::parse(host).unwrap());
            assert_eq!(kinds.map(|kind| parsed.matches(&host, Some(port), kind)), want, "{pattern} {host}");
        }
    }

    #[test]
    fn a_host_in_an_argument_meets_a_denial_even_if_dns_could_not_carry_it() {
        let denial: DomainPattern = "*.example.test".parse().unwrap();
        for spelt in ["Example.test..".to_owned(), format!("{}.example.test", "a".repeat(64))] {
            assert_eq!(Host::parse(&spelt), Err(HostError::Host));
            assert!(denial.matches(&Host::fold(&spelt).unwrap(), None, Matching::Url), "{spelt}");
        }
    }
}
