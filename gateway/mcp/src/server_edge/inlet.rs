//! Routes each message from a server to the request that it belongs to, or else to the server's supervisor.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::Failure;
use crate::wire::{Id, Message, Rejected, Request};
use crate::{Object, Revision, meta};

/// Events beyond this many, not yet taken, are dropped. A request has one more place, for its response.
const MAX_QUEUED_EVENTS: usize = 1024;
/// Questions that a server puts together arrive within this time of the first.
pub const QUESTION_BURST: Duration = Duration::from_millis(100);
/// For this long after a call is cancelled, the server may still be working on it and ask a question for it.
const CANCELLED_CALL_LINGER: Duration = Duration::from_secs(30);

/// Something that happened to one request.
#[derive(Debug)]
pub enum Event {
    /// Progress, a log message, or anything else that came on the request's own stream.
    Notification(Request),
    /// A legacy server asks the client for something.
    Question(Id, Request),
    /// It no longer wants the answer to that question.
    Withdrawn(Id),
    Done(Result<Object<'static>, Failure>),
}

/// Something that belongs to no request.
#[derive(Debug)]
pub enum Unsolicited {
    Notification(Request),
    /// A request that is ours to answer, or that cannot be traced to one client.
    Question(Id, Request),
    /// Output that is not MCP, such as a banner.
    Noise(String),
}

pub(super) struct OpenRequest {
    events: mpsc::Sender<Event>,
    /// The client session that caused it; none for the gateway's own requests.
    session: Option<u64>,
    is_stateless: bool,
    /// Questions that it has put and the client has not yet answered, with when each came.
    pub(super) open_questions: Vec<(Id, Instant)>,
}

impl OpenRequest {
    fn waits_for_client(&self) -> bool {
        self.open_questions.first().is_some_and(|(_, asked)| asked.elapsed() >= QUESTION_BURST)
    }
}

/// The receiving side of a connection.
pub struct Inlet {
    pub(super) pending: Mutex<HashMap<u64, OpenRequest>>,
    pub(super) revision: OnceLock<Revision>,
    pub(super) closed: watch::Sender<Option<String>>,
    unsolicited: mpsc::Sender<Unsolicited>,
    /// The last two different sessions to cancel a call, and when they did. The latest is first.
    cancellations: Mutex<Vec<(u64, Instant)>>,
}

impl Inlet {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<Unsolicited>) {
        let (unsolicited, receiver) = mpsc::channel(MAX_QUEUED_EVENTS);
        let (pending, revision, cancellations) = Default::default();
        (
            Arc::new(Self {
                pending,
                revision,
                closed: watch::Sender::new(None),
                unsolicited,
                cancellations,
            }),
            receiver,
        )
    }

    /// Takes one message. `stream_of` is the request on whose HTTP response it came, if any.
    pub fn deliver(&self, bytes: &[u8], stream_of: Option<u64>) {
        match Message::parse(bytes) {
            Ok(message) => self.sort(message, stream_of),
            Err(rejected) if rejected.is_response => self.reject(rejected, stream_of),
            Err(_) => self.noise(String::from_utf8_lossy(&bytes[..bytes.len().min(2048)]).into_owned()),
        }
    }

    /// Fails the one request that an unusable message was meant for.
    pub fn reject(&self, rejected: Rejected, stream_of: Option<u64>) {
        let cause = format!("the server's message was refused: {}", rejected.error);
        match rejected.id.filter(|_| rejected.is_response).and_then(|id| id.as_serial()).or(stream_of) {
            Some(id) => self.finish(id, Err(Failure::Lost(cause))),
            None => self.noise(cause),
        }
    }

    pub fn is_waiting(&self, id: u64) -> bool {
        self.pending.lock().contains_key(&id)
    }

    /// Ends a request, unless it has ended already.
    pub fn finish(&self, id: u64, outcome: Result<Object<'static>, Failure>) {
        if let Some(pending) = self.pending.lock().remove(&id) {
            let _ = pending.events.try_send(Event::Done(outcome));
        }
    }

    /// The server is gone. Every open request fails, and none is sent again.
    pub fn close(&self, reason: &str) {
        self.closed
            .send_if_modified(|closed| closed.is_none() && closed.replace(reason.to_owned()).is_none());
        for (_, pending) in self.pending.lock().drain() {
            let _ = pending.events.try_send(Event::Done(Err(Failure::lost(reason))));
        }
    }

    pub(super) fn register_request(
        &self,
        id: u64,
        session: Option<u64>,
        is_stateless: bool,
    ) -> Result<mpsc::Receiver<Event>, Failure> {
        if let Some(reason) = &*self.closed.borrow() {
            return Err(Failure::lost(reason));
        }
        let (events, receiver) = mpsc::channel(MAX_QUEUED_EVENTS + 1);
        self.pending
            .lock()
            .insert(id, OpenRequest { events, session, is_stateless, open_questions: Vec::new() });
        Ok(receiver)
    }

    /// Forgets a request whose caller has stopped waiting. False if it had already ended.
    pub(super) fn abandon_request(&self, id: u64) -> bool {
        let Some(request) = self.pending.lock().remove(&id) else { return false };
        if let Some(session) = request.session.filter(|_| !request.is_stateless) {
            let mut cancellations = self.cancellations.lock();
            cancellations.retain(|(other, _)| *other != session);
            cancellations.truncate(1);
            cancellations.insert(0, (session, Instant::now()));
        }
        true
    }

    fn sort(&self, message: Message, stream_of: Option<u64>) {
        match message {
            Message::Response(id, reply) => {
                match id.and_then(|id| id.as_serial()).or(stream_of).or_else(|| self.unanswered_discovery()) {
                    Some(id) => self.finish(id, reply.map_err(Failure::Server)),
                    None => self
                        .noise(format!("a response to no request: {:?}", reply.err().map(|e| e.to_string()))),
                }
            }
            Message::Notification(notification) if notification.method == "notifications/cancelled" => {
                if let Some(id) = notification.params.get("requestId").and_then(Id::new) {
                    self.route(self.close_question(&id), Event::Withdrawn(id));
                }
            }
            Message::Notification(notification) => {
                let owner = match &*notification.method {
                    "notifications/progress" => notification
                        .params
                        .get(meta::PROGRESS_TOKEN)
                        .and_then(Id::new)
                        .and_then(|id| id.as_serial()),
                    "notifications/message" | "notifications/elicitation/complete" => {
                        stream_of.or_else(|| self.likely_owner())
                    }
                    _ => None,
                };
                self.route(owner, Event::Notification(notification));
            }
            Message::Request(id, request) => {
                let owner = match &*request.method {
                    "ping" => None,
                    _ => stream_of
                        .or_else(|| self.likely_owner().filter(|id| !self.could_be_for_another_session(*id))),
                };
                self.route(owner, Event::Question(id, request));
            }
            Message::Batch(messages) => {
                for message in messages {
                    match message {
                        Ok(message) => self.sort(message, stream_of),
                        Err(rejected) => self.reject(rejected, None),
                    }
                }
            }
        }
    }

    fn route(&self, owner: Option<u64>, event: Event) {
        let mut table = self.pending.lock();
        let pending = owner.and_then(|id| table.get_mut(&id)).filter(|pending| pending.session.is_some());
        let is_owned = pending.is_some();
        if let Some(pending) = pending.filter(|pending| pending.events.capacity() > 1) {
            if let Event::Question(id, _) = &event {
                pending.open_questions.push((id.clone(), Instant::now()));
            }
            let _ = pending.events.try_send(event);
            return;
        }
        let _ = self.unsolicited.try_send(match event {
            // It was meant for one client whose queue is full. As an unsolicited message it could reach others.
            Event::Notification(_) if is_owned => return,
            Event::Notification(notification) => Unsolicited::Notification(notification),
            Event::Question(id, request) => Unsolicited::Question(id, request),
            Event::Withdrawn(_) | Event::Done(_) => return,
        });
    }

    /// Forgets an open question, and gives the request that it belonged to.
    fn close_question(&self, id: &Id) -> Option<u64> {
        self.pending.lock().iter_mut().find_map(|(owner, pending)| {
            pending.open_questions.extract_if(.., |(open, _)| open == id).next().map(|_| *owner)
        })
    }

    /// On a shared channel a legacy server does not say which call a message belongs to. It goes to a
    /// call only if all that could have caused it came from one client. A call that already waits for
    /// an answer is a candidate only when no other is.
    fn likely_owner(&self) -> Option<u64> {
        let table = self.pending.lock();
        let calls = || table.iter().filter(|(_, pending)| pending.session.is_some());
        let any_running = calls().any(|(_, pending)| !pending.waits_for_client());
        let candidates = || calls().filter(|(_, pending)| !any_running || !pending.waits_for_client());
        let (&newest, owner) = candidates().max_by_key(|(id, _)| **id)?;
        candidates().all(|(_, pending)| pending.session == owner.session).then_some(newest)
    }

    /// Whether a question that seems to be for request `id` could be for a call of another session: one that
    /// already waits for an answer, or one that was cancelled a moment ago.
    fn could_be_for_another_session(&self, id: u64) -> bool {
        let (table, cancellations) = (self.pending.lock(), self.cancellations.lock());
        let (own, is_stateless) = table.get(&id).map(|it| (it.session, it.is_stateless)).unwrap_or_default();
        let cancelled = cancellations.iter().filter(|(_, at)| at.elapsed() < CANCELLED_CALL_LINGER);
        // Calls without a session count as one client's, or one that was left unanswered would block all others.
        let open = table
            .values()
            .filter(|other| !(is_stateless && other.is_stateless))
            .filter_map(|request| request.session);
        open.chain(cancelled.map(|(session, _)| *session)).any(|session| Some(session) != own)
    }

    /// Some legacy servers answer `server/discover` with an error that has no id.
    fn unanswered_discovery(&self) -> Option<u64> {
        self.pending.lock().keys().min().copied().filter(|id| *id == 1 && self.revision.get().is_none())
    }

    fn noise(&self, text: String) {
        let _ = self.unsolicited.try_send(Unsolicited::Noise(text));
    }
}
