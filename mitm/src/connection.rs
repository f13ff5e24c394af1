//! An outbound connection: its stream, what it will carry, and why it could not be made.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::StatusCode;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::AddressProblem;

/// One deadline covers the lookup, the connection, the user's proxy and TLS together.
pub(crate) const DIAL_DEADLINE: Duration = Duration::from_secs(30);

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) type Stream = Box<dyn Io>;

/// What the connection will carry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// The client's own bytes, which the gateway does not read.
    Opaque,
    /// Requests in the clear, which go to the user's proxy as they are and not through a tunnel.
    PlainHttp,
    Tls,
}

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("{address} is {problem}{}", how_to_allow(*address, *problem))]
    Refused { address: SocketAddr, problem: AddressProblem },
    #[error("the name did not resolve: {0}")]
    Resolve(io::Error),
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("TLS failed: {0}")]
    Tls(io::Error),
    #[error("the configured proxy failed: {0}")]
    Proxy(String),
    #[error("no connection within {} seconds", DIAL_DEADLINE.as_secs())]
    TimedOut,
}

impl DialError {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Refused { .. } => StatusCode::FORBIDDEN,
            Self::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::BAD_GATEWAY,
        }
    }
}

fn how_to_allow(address: SocketAddr, problem: AddressProblem) -> String {
    match problem {
        AddressProblem::Denied => String::new(),
        _ => format!("; to allow it, add \"{address}\" to allowedDomains"),
    }
}

/// The text of an error followed by its causes, which hyper leaves out of its own messages.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
