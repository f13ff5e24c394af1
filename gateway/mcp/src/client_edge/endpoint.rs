//! The service that answers requests, and what all the sessions of one principal share.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::audience::{Audience, Watch};
use super::caller::Caller;
use super::parking::Parking;
use crate::wire::Request;
use crate::{Capabilities, Reply, RpcError};

/// Answers the requests that the edge does not handle itself. A cancelled request's future is dropped.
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

/// All that the sessions of one principal share. Nothing here is visible to another principal.
pub struct Endpoint {
    pub(super) service: Arc<dyn Service>,
    pub(super) audience: Arc<Audience>,
    pub(super) parking: Arc<Parking<Caller>>,
}

impl Endpoint {
    pub fn new(service: Arc<dyn Service>, audience: Arc<Audience>) -> Arc<Self> {
        Arc::new(Self { service, audience, parking: Parking::new() })
    }

    /// Cancels the calls that wait for a client to come back with input, which no session holds.
    pub fn close(&self) {
        self.parking.cancel_all();
    }
}
