//! URLs and git remotes, reduced to what domain patterns look at.

use ic_base::host::{DomainPattern, Host, Matching, SSH_PORT, port_of, repository_name, scp_parts};
use url::Url;

use crate::verdict::Match;

#[derive(Debug, Clone, Default)]
pub(crate) struct Address {
    pub host: Option<Host>,
    port: Option<u16>,
    repository: Option<String>,
    /// False if the scheme is missing or unusual. The host is then a guess, which can match a deny rule but not an
    /// allow rule.
    certain: bool,
}

impl Address {
    /// A web address, with the spelling that every URL parser reads the same way.
    pub(crate) fn of_url(text: &str) -> (Self, Option<Url>) {
        let url = Url::parse(text).ok();
        let address = match url.as_ref().filter(|url| url.has_host()) {
            Some(url) => Self::from_parts(url, matches!(url.scheme(), "http" | "https")),
            // Many clients would put a scheme in front.
            None => Url::parse(&format!("https://{}", text.trim()))
                .map_or_else(|_| Self::default(), |url| Self::from_parts(&url, false)),
        };
        (address, url)
    }

    /// A git URL or `user@host:path`.
    pub(crate) fn of_git_remote(text: &str) -> (Self, Option<Url>) {
        if let Some((host, path)) = scp_parts(text) {
            // `helper::address` runs a program, whatever the helper's name looks like.
            let certain = !path.starts_with(':');
            let (host, repository) = (Host::fold(host), repository_name(path));
            return (Self { host, port: Some(SSH_PORT), repository, certain }, None);
        }
        let Ok(url) = Url::parse(text) else { return (Self::default(), None) };
        let mut address = Self::from_parts(&url, matches!(url.scheme(), "http" | "https" | "ssh" | "git"));
        address.repository = repository_name(url.path());
        // Git decodes an ssh URL before it splits it, and knows no query or fragment.
        address.certain &= url.query().is_none() && url.fragment().is_none();
        address.certain &= url.is_special() || !url.authority().contains('%');
        (address, Some(url))
    }

    /// A bare host name, as `proxy-domain` holds.
    pub(crate) fn of_host(text: &str) -> Self {
        Self { host: Host::fold(text), certain: true, ..Self::default() }
    }

    fn from_parts(url: &Url, certain: bool) -> Self {
        Self { host: url.host_str().and_then(Host::fold), port: port_of(url), repository: None, certain }
    }

    pub(crate) fn matches_any(&self, patterns: &[DomainPattern]) -> Match {
        patterns.iter().map(|pattern| self.matches(pattern)).max().unwrap_or(Match::No)
    }

    fn matches(&self, pattern: &DomainPattern) -> Match {
        if !self.host.as_ref().is_some_and(|host| pattern.matches(host, self.port, Matching::Url)) {
            // An address that `*` does not cover, such as an IP address, matches it partly: enough to deny it, but
            // not to allow it.
            return if *pattern == DomainPattern::ANY { Match::Partly } else { Match::No };
        }
        match (pattern.repository(), self.repository.as_deref()) {
            (None, _) if self.certain => Match::Fully,
            (Some(wanted), Some(given)) if self.certain && wanted == given => Match::Fully,
            (None, _) => Match::Partly,
            (Some(_), Some(given)) if given.contains('%') || given.contains("..") => Match::Partly,
            (Some(wanted), Some(given)) if wanted.eq_ignore_ascii_case(given) => Match::Partly,
            _ => Match::No,
        }
    }
}

/// Whether git takes this for the name of a remote, and not for a place.
pub(crate) fn is_remote_name(text: &str) -> bool {
    !text.contains(':') && !text.starts_with('/')
}
