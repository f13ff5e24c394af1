//! A scheme, a host and a port.

use std::fmt;

use hyper::Uri;
use url::Url;

use crate::Target;
use crate::connection::Protocol;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    Http,
    Https,
}

/// Displays as the start of a URL, with no default port and no final slash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub scheme: Scheme,
    pub target: Target,
}

impl Scheme {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    pub(crate) fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }

    pub(crate) fn protocol(self) -> Protocol {
        match self {
            Self::Http => Protocol::PlainHttp,
            Self::Https => Protocol::Tls,
        }
    }
}

impl Origin {
    /// From `host` or `host:port`.
    pub fn https(authority: &str) -> Option<Self> {
        Self::parse("https", authority)
    }

    /// `None` unless the URL is `http` or `https`. Its credentials and path are ignored.
    pub fn of_url(url: &Url) -> Option<Self> {
        Self::parse(url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort])
    }

    pub(crate) fn of_uri(uri: &Uri) -> Option<Self> {
        Self::parse(uri.scheme_str()?, uri.authority()?.as_str())
    }

    fn parse(scheme: &str, authority: &str) -> Option<Self> {
        let scheme = [Scheme::Http, Scheme::Https].into_iter().find(|own| own.name() == scheme)?;
        Some(Self { scheme, target: Target::from_authority(authority, Some(scheme.default_port())).ok()? })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, target } = self;
        if target.port() == scheme.default_port() {
            write!(f, "{}://{}", scheme.name(), target.host.in_url())
        } else {
            write!(f, "{}://{target}", scheme.name())
        }
    }
}
