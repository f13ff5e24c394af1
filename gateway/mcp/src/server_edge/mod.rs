//! The edge that faces servers: the gateway as an MCP client of every revision.
//!
//! A [`Connection`] sends through a [`Transport`], which hands what comes back to an [`Inlet`]. The
//! gateway owns the handshake and every request id, so clients never collide on a server.

mod connection;
mod handshake;
mod inlet;
mod lists;
mod stream;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use connection::{Connection, Exchange, Origin};
pub use handshake::Greeting;
pub use inlet::{Event, Inlet, QUESTION_BURST, Unsolicited};
use serde_json::Value;
pub use stream::connect_stream;

use crate::wire::Frame;
use crate::{Object, Revision, RpcError};

/// Why a request has no result.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// The server answered with an error.
    #[error(transparent)]
    Server(RpcError),
    /// No answer came, and the request may or may not have had its effect.
    #[error("{0}")]
    Lost(String),
}

impl Failure {
    pub fn lost(cause: impl ToString) -> Self {
        Self::Lost(cause.to_string())
    }
}

/// One message on its way to a server, with what HTTP repeats in headers.
pub struct Outbound<'a> {
    pub frame: Frame,
    /// Unknown only while `initialize` is under way.
    pub revision: Option<Revision>,
    pub request: Option<OutboundRequest<'a>>,
}

pub struct OutboundRequest<'a> {
    pub id: u64,
    pub method: &'a str,
    pub params: &'a Object<'a>,
    /// The schema of the tool that is called.
    pub input_schema: Option<&'a Value>,
}

/// Carries messages to one server. Dropping it ends the conversation.
pub trait Transport: Send + Sync {
    /// Starts to send, without waiting. A later failure goes to the [`Inlet`].
    fn send(&self, outbound: Outbound<'_>) -> Result<(), Failure>;

    /// How long `server/discover` may go unanswered before `initialize` is sent as well.
    fn probe_wait(&self) -> Duration {
        handshake::PROBE_WAIT
    }

    /// Nobody waits for this request any more. Returns whether that alone cancels it, as closing a
    /// modern HTTP response does; if not, `notifications/cancelled` follows.
    fn abandon(&self, _id: u64) -> bool {
        false
    }
}
