//! Reaches MCP servers over HTTP: streamable HTTP in both eras, the older HTTP+SSE, and OAuth.
//!
//! Every header comes from the server's configuration, its own token store or the message's body.
//! Nothing that a client sent over HTTP is within this crate's reach, so none of it can travel onward.

mod events;
mod http_sse;
mod link;
mod oauth;
mod session;
mod streamable;
mod tasks;
#[cfg(test)]
mod tests;
mod transport;

use std::path::PathBuf;

use ic_config::{OAuthConfig, RemoteKind, ServerConfig};
use ic_mitm::Dialer;
pub use oauth::{Login, log_out};
pub use transport::{Parting, connect};
use url::Url;

/// What went wrong, in words for a person. It holds no header value, token or URL query.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// What the gateway provides to every remote server.
#[derive(Clone)]
pub struct Context {
    pub dialer: Dialer,
    /// Where tokens are kept. It is created when first needed.
    pub token_folder: PathBuf,
}

/// The audit log's view of OAuth in a running gateway.
pub trait Witness: Send + Sync {
    /// A token or a client secret is about to be used.
    fn secret(&self, secret: &str);

    /// This token endpoint is about to be dialled. An error prevents that.
    fn refresh(&self, endpoint: &Url) -> Result<(), String>;
}

/// The parts of a server's configuration that concern HTTP.
struct Remote<'a> {
    name: &'a str,
    url: &'a Url,
    kind: RemoteKind,
    headers: Vec<(&'a String, &'a String)>,
    oauth: &'a OAuthConfig,
}

impl<'a> Remote<'a> {
    fn of(server: &'a ServerConfig) -> Result<Self, Error> {
        let ic_config::Transport::Remote { url, kind, headers } = &server.transport else {
            return Err(Error::new("it is a local server, which takes its credentials from `env`"));
        };
        Ok(Self {
            name: &server.name,
            url,
            kind: *kind,
            headers: headers.iter().collect(),
            oauth: &server.oauth,
        })
    }
}

/// Whether the URL names this machine outright, so that a credential sent there stays on it.
pub fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
