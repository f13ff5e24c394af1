//! The edge that faces clients: the gateway as an MCP server of every revision.
//!
//! A transport opens a [`Session`] on an [`Endpoint`] and hands it each message with the
//! [`Outbox`](crate::wire::Outbox) that its answers go to. Handshakes, cancellation, subscriptions and
//! rounds of input end here; all else reaches the [`Service`].

mod audience;
mod caller;
mod dialect;
mod parking;
mod session;
mod stream;
mod subscriptions;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use audience::{Audience, Watch};
pub use caller::Caller;
use futures_util::future::BoxFuture;
pub use session::Session;
pub use stream::serve_stream;

use crate::wire::Request;
use crate::{Capabilities, Reply, RpcError};

/// What stands behind the edge. A cancelled request's future is dropped.
pub trait Service: Send + Sync {
    /// A client has said what it can do.
    fn greet(&self, capabilities: Capabilities);

    /// A message was refused before it could be read as a request.
    fn rejected(&self, _error: &RpcError) {}

    /// Guidance for the model, as far as it is known now.
    fn instructions(&self) -> Option<String>;

    fn handle<'a>(&'a self, request: &'a Request, caller: &'a Caller) -> BoxFuture<'a, Reply>;

    /// Starts to follow changes to one resource.
    fn watch<'a>(&'a self, uri: &'a str, caller: &'a Caller) -> BoxFuture<'a, Result<Watch, RpcError>>;
}

/// All that the sessions of one identity share. Nothing here is visible to another identity.
pub struct Endpoint {
    service: Arc<dyn Service>,
    audience: Arc<Audience>,
    parking: parking::Parking,
}

impl Endpoint {
    pub fn new(service: Arc<dyn Service>, audience: Arc<Audience>) -> Arc<Self> {
        Arc::new(Self { service, audience, parking: parking::Parking::default() })
    }

    /// Cancels the calls that wait for a client to come back with input, which no session holds.
    pub fn close(&self) {
        self.parking.cancel_all();
    }
}
