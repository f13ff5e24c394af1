//! The first bytes that a client sends down a tunnel, by which a gate may still choose to inspect it.

use hyper::Request;
use hyper::header::{UPGRADE, USER_AGENT};
use memchr::memmem;

use crate::server_name::TLS_START;
use crate::{Origin, Scheme, Target};

const LOCALHOST: &str = "localhost";

/// The start of a TLS or plain HTTP connection. For TLS, `path` and `user_agent` are empty.
#[derive(Debug, PartialEq, Eq)]
pub struct Opening {
    pub origin: Origin,
    pub path: String,
    pub user_agent: String,
    /// The client's own end of the connection, where that is known.
    pub client_port: Option<u16>,
}

impl Opening {
    /// `None` for any other protocol, and for a request that asks to switch to one.
    pub(crate) fn of_bytes(target: &Target, first: &[u8]) -> Option<Self> {
        if first.starts_with(&TLS_START) {
            let target = as_named(target, memmem::find(first, LOCALHOST.as_bytes()).is_some());
            let origin = Origin { scheme: Scheme::Https, target };
            return Some(Self { origin, path: String::new(), user_agent: String::new(), client_port: None });
        }
        let text = String::from_utf8_lossy(first);
        let mut lines = text.lines().take_while(|line| !line.is_empty());
        let (_, path) = lines.next()?.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
        let header = |wanted: &str| {
            let mut headers = lines.clone().filter_map(|line| line.split_once(':'));
            headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
        };
        let target = as_named(target, header("host").is_some_and(|host| host.starts_with(LOCALHOST)));
        let path = path.split('?').next().unwrap_or(path);
        header("upgrade").is_none().then(|| Self::plain(target, path, header("user-agent")))
    }

    pub(crate) fn of_request<B>(target: &Target, request: &Request<B>) -> Option<Self> {
        let agent = request.headers().get(USER_AGENT).and_then(|agent| agent.to_str().ok());
        (!request.headers().contains_key(UPGRADE))
            .then(|| Self::plain(target.clone(), request.uri().path(), agent))
    }

    fn plain(target: Target, path: &str, user_agent: Option<&str>) -> Self {
        let origin = Origin { scheme: Scheme::Http, target };
        Self {
            origin,
            path: path.into(),
            user_agent: user_agent.unwrap_or_default().into(),
            client_port: None,
        }
    }
}

/// A direct connection to `localhost` arrives as a loopback address. This restores the name if the client used it.
fn as_named(target: &Target, says_localhost: bool) -> Target {
    let is_alias = says_localhost && target.is_loopback() && target.address().is_some();
    Target::new(LOCALHOST, target.port()).ok().filter(|_| is_alias).unwrap_or_else(|| target.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(first: &[u8]) -> Option<String> {
        let opening = Opening::of_bytes(&Target::new("127.0.0.1", 81).unwrap(), first)?;
        Some(format!("{}{} {}", opening.origin, opening.path, opening.user_agent))
    }

    #[test]
    fn only_tls_and_plain_requests_are_openings() {
        for (first, want) in [
            (&b"\x16\x03\x01\x02"[..], Some("https://127.0.0.1:81 ")),
            (b"\x16\x03\x01\x09localhost", Some("https://localhost:81 ")),
            (b"GET /p?q HTTP/1.1\r\nUser-Agent: npm/11\r\n\r\n", Some("http://127.0.0.1:81/p npm/11")),
            (b"GET / HTTP/1.1\r\nhost: localhost:81\r\n\r\nuser-agent: x", Some("http://localhost:81/ ")),
            (b"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n", None),
            (b"SSH-2.0-OpenSSH\r\n", None),
            (b"", None),
        ] {
            assert_eq!(read(first).as_deref(), want, "{first:?}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_bytes_name_another_host(headers: Vec<u8>) {
            let read = read(&[b"GET /p HTTP/1.1\r\n", &headers[..]].concat());
            proptest::prop_assert!(read.is_some_and(|it| it.starts_with("http://127.0.0.1:81/p ")));
        }
    }
}
