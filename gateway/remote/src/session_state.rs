//! What is remembered of a session, so that it can be opened again after it expires.

use std::collections::BTreeMap;

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use ic_mcp::headers::SESSION;
use ic_mcp::server_edge::OutboundRequest;

const MAX_SUBSCRIPTIONS: usize = 1024;

#[derive(Default)]
pub(crate) struct Session {
    pub(crate) id: Option<HeaderValue>,
    pub(crate) initialize: Bytes,
    /// Set once the handshake is over, to the headers that name the revision.
    agreed: Option<HeaderMap>,
    pub(crate) log_level: Option<Bytes>,
    pub(crate) subscriptions: BTreeMap<String, Bytes>,
}

impl Session {
    pub(crate) fn remember(&mut self, request: &OutboundRequest, body: &Bytes) {
        let uri = || request.params.string("uri").unwrap_or_default();
        match request.method {
            "initialize" => self.initialize = body.clone(),
            "logging/setLevel" => self.log_level = Some(body.clone()),
            "resources/subscribe" if self.subscriptions.len() < MAX_SUBSCRIPTIONS => {
                self.subscriptions.insert(uri(), body.clone());
            }
            "resources/unsubscribe" => drop(self.subscriptions.remove(&uri())),
            _ => {}
        }
    }

    pub(crate) fn agree(&mut self, headers: &HeaderMap) {
        self.agreed = Some(headers.clone());
    }

    pub(crate) fn is_open(&self) -> bool {
        self.agreed.is_some()
    }

    pub(crate) fn headers(&self, id: Option<&HeaderValue>) -> HeaderMap {
        with_session(self.agreed.clone().unwrap_or_default(), id)
    }
}

pub(crate) fn with_session(mut headers: HeaderMap, id: Option<&HeaderValue>) -> HeaderMap {
    if let Some(id) = id {
        headers.insert(SESSION, id.clone());
    }
    headers
}
