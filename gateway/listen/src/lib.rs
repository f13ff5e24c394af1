//! The transports that clients reach over a socket: streamable HTTP, HTTP+SSE and Unix sockets.
//!
//! This crate finds out who is calling and carries messages to that principal's
//! [`Endpoint`](ic_mcp::client_edge::Endpoint). Sessions, replay and budgets all belong to one
//! principal, so no request can name or exhaust another's.

mod address;
mod clients;
mod error;
mod http;
mod limits;
mod listeners;
mod tcp;
mod tls;
mod unix;

use std::sync::Arc;

pub use address::Address;
pub use error::ListenError;
use futures_util::future::BoxFuture;
use ic_mcp::client_edge::Endpoint;
pub use limits::Limits;
pub use listeners::{Listeners, Options};
use serde_json::value::RawValue;
pub use tls::Tls;
pub use unix::{SocketFile, bind_unix};

/// What the listeners serve. A principal is a token's name, or a Unix listener's address.
pub trait Backend: Send + Sync {
    fn endpoint(&self, principal: &str) -> Arc<Endpoint>;

    /// The input schema of a tool, by the name that this principal calls it.
    fn input_schema<'a>(&'a self, principal: &'a str, tool: &'a str) -> BoxFuture<'a, Option<Box<RawValue>>>;

    /// The reason is shown to anyone who can connect.
    fn health(&self) -> Result<(), &'static str>;

    /// What this principal may see, in the Prometheus text format.
    fn metrics(&self, principal: &str, load: Load) -> String;
}

/// What is open at this moment, over all listeners.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    pub connections: usize,
    pub sessions: usize,
}
