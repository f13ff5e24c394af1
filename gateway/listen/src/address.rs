//! Where to listen.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use hyper::http::uri::Authority;

#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    /// An IPv6 host keeps its brackets.
    Tcp {
        host: String,
        port: u16,
    },
    Unix(PathBuf),
}

#[derive(Debug, thiserror::Error)]
#[error("expected HOST:PORT, such as 127.0.0.1:8080, or unix:PATH")]
pub struct AddressError;

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = match text.strip_prefix("unix:") {
            Some(path) => (!path.is_empty()).then(|| Self::Unix(path.into())),
            None => text.parse::<Authority>().ok().filter(|_| !text.contains('@')).and_then(|authority| {
                let host = Some(authority.host()).filter(|host| !host.is_empty())?;
                Some(Self::Tcp { host: host.to_owned(), port: authority.port_u16()? })
            }),
        };
        address.ok_or(AddressError)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_names_both_host_and_port_or_a_path() {
        for text in ["127.0.0.1:0", "[::1]:8080", "localhost:80", "unix:a b/c.sock"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in ["8080", ":8080", "localhost", "a:70000", "http://a:1", "me@a:1", "unix:"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
