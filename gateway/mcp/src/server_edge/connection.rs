//! Requests to one server, in the revision that it speaks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::Value;
use tokio::sync::mpsc;

use super::{Event, Failure, Inlet, Outbound, OutboundRequest, Transport};
use crate::revision::IDENTITY;
use crate::wire::{Frame, Id};
use crate::{Capabilities, ListKind, LogLevel, Object, Reply, Revision, RpcError, meta};

/// On whose behalf a request is made. The default is the gateway itself.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    pub session: Option<u64>,
    /// The client has no sessions, so its other calls may each come with another number.
    pub is_stateless: bool,
    pub capabilities: Capabilities,
    pub log_level: Option<LogLevel>,
    pub wants_progress: bool,
    pub input_schema: Option<&'a Value>,
}

pub struct Connection {
    pub(super) transport: Box<dyn Transport>,
    pub(super) inlet: Arc<Inlet>,
    next_id: AtomicU64,
}

/// An open request. Dropping it before it is done cancels it.
pub struct Exchange<'a> {
    connection: &'a Connection,
    id: u64,
    events: mpsc::Receiver<Event>,
    revision: Option<Revision>,
    reads_resource: bool,
}

impl Connection {
    pub fn new(transport: Box<dyn Transport>, inlet: Arc<Inlet>) -> Self {
        Self { transport, inlet, next_id: AtomicU64::new(1) }
    }

    /// Known once the handshake is over.
    pub fn revision(&self) -> Option<Revision> {
        self.inlet.revision.get().copied()
    }

    pub fn is_modern(&self) -> bool {
        self.revision().is_some_and(Revision::is_modern)
    }

    pub fn is_closed(&self) -> bool {
        self.inlet.closed.borrow().is_some()
    }

    /// Waits until the server is gone, and says why.
    pub async fn closed(&self) -> String {
        let mut closed = self.inlet.closed.subscribe();
        closed.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone()).unwrap_or_default()
    }

    pub fn start(
        &self,
        method: &str,
        params: Object<'_>,
        origin: Origin<'_>,
    ) -> Result<Exchange<'_>, Failure> {
        self.start_as(self.revision(), method, params, origin)
    }

    /// A request of the gateway's own. The caller bounds the wait.
    pub async fn request(&self, method: &str, params: Object<'_>) -> Result<Object<'static>, Failure> {
        self.start(method, params, Origin::default())?.outcome().await
    }

    pub fn notify(&self, method: &str, params: &Object) {
        self.send(Frame::notification(method, params));
    }

    /// Answers a request that the server made.
    pub fn respond(&self, id: &Id, reply: &Reply) {
        self.send(Frame::response(Some(id), reply));
    }

    /// Opens a modern server's stream of change notifications, which arrive as unsolicited messages.
    pub fn listen(&self, uris: &[String]) -> Result<Exchange<'_>, Failure> {
        let mut filter =
            ListKind::ALL.iter().fold(Object::new(), |filter, kind| filter.with(kind.filter_key(), &true));
        if !uris.is_empty() {
            filter.set("resourceSubscriptions", uris);
        }
        self.start("subscriptions/listen", Object::new().with("notifications", &filter), Origin::default())
    }

    pub(super) fn start_as(
        &self,
        revision: Option<Revision>,
        method: &str,
        mut params: Object<'_>,
        origin: Origin<'_>,
    ) -> Result<Exchange<'_>, Failure> {
        let id = self.next_id.fetch_add(1, Relaxed);
        params.edit_meta(|members| {
            const SET_BY_GATEWAY: [&str; 5] =
                [meta::VERSION, meta::CAPABILITIES, meta::CLIENT_INFO, meta::LOG_LEVEL, meta::PROGRESS_TOKEN];
            members.retain(|key, _| !SET_BY_GATEWAY.contains(&key));
            if origin.wants_progress {
                members.set(meta::PROGRESS_TOKEN, &id);
            }
            if let Some(revision) = revision.filter(|revision| revision.is_modern()) {
                members.set(meta::VERSION, revision.as_str());
                members.set(meta::CLIENT_INFO, &IDENTITY);
                members.set(meta::CAPABILITIES, &origin.capabilities.declare());
                if let Some(level) = origin.log_level {
                    members.set(meta::LOG_LEVEL, &level);
                }
            }
        });
        let events = self.inlet.register_request(id, origin.session, origin.is_stateless)?;
        let exchange =
            Exchange { connection: self, id, events, revision, reads_resource: method == "resources/read" };
        self.transport.send(Outbound {
            frame: Frame::request(&id.into(), method, &params),
            revision,
            request: Some(OutboundRequest { id, method, params: &params, input_schema: origin.input_schema }),
        })?;
        Ok(exchange)
    }

    fn send(&self, frame: Frame) {
        // Nobody waits for this message. If the server cannot be written to, its next request reports that.
        let _ = self.transport.send(Outbound { frame, revision: self.revision(), request: None });
    }
}

impl Exchange<'_> {
    /// The next event. A final result has no `resultType`, whatever the server's revision.
    pub async fn next(&mut self) -> Event {
        match self.events.recv().await {
            Some(Event::Done(outcome)) => Event::Done(self.normalise(outcome)),
            Some(event) => event,
            None => Event::Done(Err(Failure::lost("the request has already ended"))),
        }
    }

    /// Waits for the end of a request that has no client to pass events to.
    pub async fn outcome(&mut self) -> Result<Object<'static>, Failure> {
        loop {
            if let Event::Done(outcome) = self.next().await {
                return outcome;
            }
        }
    }

    /// Answers an [`Event::Question`].
    pub fn answer(&self, id: &Id, reply: &Reply) {
        if let Some(pending) = self.connection.inlet.pending.lock().get_mut(&self.id) {
            pending.open_questions.retain(|(open, _)| open != id);
        }
        self.connection.respond(id, reply);
    }

    fn normalise(&self, outcome: Result<Object<'static>, Failure>) -> Result<Object<'static>, Failure> {
        let modern = self.revision.is_some_and(Revision::is_modern);
        match outcome {
            Ok(mut result) => {
                // From a legacy server the member means nothing, and must not reach a client that would act on it.
                result.retain(|key, value| key != "resultType" || (modern && value.get() != r#""complete""#));
                if modern {
                    result.edit_meta(|members| members.remove(meta::SERVER_INFO));
                }
                Ok(result)
            }
            Err(Failure::Server(error))
                if modern && self.reads_resource && error.code() == RpcError::INVALID_PARAMS =>
            {
                Err(Failure::Server(error.with_code(RpcError::RESOURCE_NOT_FOUND)))
            }
            failure => failure,
        }
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let connection = self.connection;
        let unanswered = connection.inlet.abandon_request(self.id);
        // A handshake may not be cancelled.
        if unanswered
            && !connection.transport.abandon(self.id)
            && self.revision == connection.revision()
            && self.revision.is_some()
        {
            let params =
                Object::new().with("requestId", &self.id).with("reason", "The caller stopped waiting");
            connection.notify("notifications/cancelled", &params);
        }
    }
}
