//! One client's connection: its handshake, its open requests, and our open questions to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::audience::{Listener, Seat};
use super::caller::{Leg, gone};
use super::dialect::{self, Terms};
use super::{Caller, Endpoint, subscriptions};
use crate::wire::{Frame, Id, Message, Outbox, Rejected, Request};
use crate::{Capabilities, ListKind, Object, Reply, Revision, RpcError};

const MAX_OPEN_REQUESTS: usize = 1024;
/// How long a full session waits for room before it refuses a request. It cannot wait for good, since
/// the next message may be the cancellation that makes room.
const ROOM_WAIT: Duration = Duration::from_secs(1);

static SERIALS: AtomicU64 = AtomicU64::new(1);

struct State {
    terms: Terms,
    seat: Option<Seat>,
    /// By serial, because some clients use one id for several calls at once.
    open: HashMap<u64, (Id, Arc<Caller>)>,
    questions: HashMap<u64, oneshot::Sender<Reply>>,
}

pub struct Session {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) number: u64,
    /// Where notifications go that belong to no request.
    standing: Outbox,
    state: Mutex<State>,
    open_count: watch::Sender<usize>,
    winding_down: watch::Sender<bool>,
}

impl Session {
    /// The transport must call [`Self::close`] when the client has gone.
    pub fn open(endpoint: Arc<Endpoint>, standing: Outbox) -> Arc<Self> {
        let terms = Terms::legacy(Revision::LAST_LEGACY, Capabilities::default());
        Arc::new(Self {
            endpoint,
            number: SERIALS.fetch_add(1, Relaxed),
            standing,
            state: Mutex::new(State { terms, seat: None, open: HashMap::new(), questions: HashMap::new() }),
            open_count: watch::Sender::new(0),
            winding_down: watch::Sender::new(false),
        })
    }

    /// Takes one message. All that it causes goes to `outbox`, which is dropped after the response.
    pub fn receive(self: &Arc<Self>, message: Result<Message, Rejected>, outbox: &Outbox) {
        let refuse = |id: Option<&Id>, error| drop(outbox.send(Frame::response(id, &Err(error))));
        match message {
            Ok(Message::Request(id, request)) => {
                if let Err(error) = self.begin(&id, request, outbox) {
                    refuse(Some(&id), error);
                }
            }
            Ok(Message::Notification(notification)) => self.note(&notification),
            Ok(Message::Response(id, reply)) => self.settle(id, reply),
            Ok(Message::Batch(messages)) if self.state.lock().terms.revision == Revision::V2025_03_26 => {
                self.receive_batch(messages, outbox.clone());
            }
            Ok(Message::Batch(_)) => {
                refuse(None, RpcError::invalid_request("only MCP 2025-03-26 has batches"))
            }
            Err(Rejected { id, is_response: true, error }) => self.settle(id, Err(error)),
            Err(Rejected { id, error, .. }) => {
                self.endpoint.service.rejected(&error);
                refuse(id.as_ref(), error);
            }
        }
    }

    /// Waits a little while the session has as many open requests as it may.
    pub async fn room(&self) {
        if *self.open_count.borrow() >= MAX_OPEN_REQUESTS {
            let mut count = self.open_count.subscribe();
            let _ = tokio::time::timeout(ROOM_WAIT, count.wait_for(|open| *open < MAX_OPEN_REQUESTS)).await;
        }
    }

    /// Ends listen streams and unanswered questions, then waits until every request has its response.
    /// Those still open when `grace` completes are cancelled, and get an error for one.
    pub async fn drain(&self, grace: impl Future<Output = ()>) {
        self.winding_down.send_replace(true);
        self.state.lock().questions.clear();
        let mut count = self.open_count.subscribe();
        tokio::select! {
            _ = count.wait_for(|open| *open == 0) => return,
            () = grace => {}
        }
        let overdue: Vec<_> = self.state.lock().open.values().map(|(_, caller)| caller.clone()).collect();
        for caller in overdue {
            let cause = "The gateway is stopping, so the call was cancelled; it may have had its effect";
            caller.finish(Err(RpcError::internal(cause)));
            caller.cancel();
        }
    }

    /// Cancels whatever is still open.
    pub fn close(&self) {
        self.state.lock().seat = None;
        self.cancel_where(|_| true);
    }

    fn begin(self: &Arc<Self>, id: &Id, request: Request, outbox: &Outbox) -> Result<(), RpcError> {
        let session_terms = self.state.lock().terms;
        let (mut terms, progress_token) = Terms::of(&request, session_terms)?;
        if request.method == "server/discover" {
            terms.revision = Revision::MODERN;
        }
        if !terms.revision.is_modern()
            && let Some(reply) = self.configure(&request)
        {
            let _ = outbox.send(Frame::response(Some(id), &reply));
            return Ok(());
        }
        if *self.open_count.borrow() >= MAX_OPEN_REQUESTS {
            return Err(RpcError::internal(format!("{MAX_OPEN_REQUESTS} requests are already open")));
        }
        self.endpoint.service.greet(terms.capabilities);
        let serial = SERIALS.fetch_add(1, Relaxed);
        let leg =
            Leg { id: id.clone(), outbox: outbox.clone(), progress_token, session: self.clone(), serial };
        if request.params.get("requestState").is_some() {
            let parked = self.endpoint.parking.claim(&request)?;
            self.remember(serial, id, &parked.caller);
            parked.caller.resume(leg);
            let _ =
                parked.answers.send(request.params.object("inputResponses").unwrap_or_default().into_owned());
            return Ok(());
        }
        let caller = Caller::new(request, terms, leg);
        self.remember(serial, id, &caller);
        let task = tokio::spawn({
            let (session, caller) = (self.clone(), caller.clone());
            async move { caller.finish(session.serve(&caller).await) }
        });
        let _ = caller.task.set(task.abort_handle());
        Ok(())
    }

    /// Answers the legacy requests that set the terms of later ones, and so cannot wait for a task.
    fn configure(&self, request: &Request) -> Option<Reply> {
        let params = &request.params;
        Some(match &*request.method {
            "initialize" => {
                let asked = params.string("protocolVersion").and_then(|asked| Revision::parse(&asked));
                let revision = asked.map_or(Revision::LAST_LEGACY, |asked| asked.min(Revision::LAST_LEGACY));
                let capabilities =
                    Capabilities::read(&params.object("capabilities").unwrap_or_default(), revision);
                self.state.lock().terms =
                    Terms::legacy(revision, capabilities).for_client(params.object("clientInfo"));
                self.update_listener(|_| ());
                self.endpoint.service.greet(capabilities);
                Ok(dialect::introduction(revision, self.endpoint.service.instructions()))
            }
            "logging/setLevel" => match params.read("level") {
                Some(level) => {
                    self.state.lock().terms.log_level = Some(level);
                    self.update_listener(|listener| listener.log_level = Some(level));
                    Ok(Object::new())
                }
                None => Err(RpcError::invalid_params("`level` is not a log level")),
            },
            "ping" => Ok(Object::new()),
            _ => return None,
        })
    }

    async fn serve(&self, caller: &Caller) -> Reply {
        let service = &self.endpoint.service;
        match (&*caller.request.method, caller.revision().is_modern()) {
            ("server/discover", _) => Ok(dialect::introduction(Revision::MODERN, service.instructions())),
            ("subscriptions/listen", true) => Box::pin(subscriptions::listen(self, caller)).await,
            ("resources/subscribe", false) => subscriptions::subscribe(self, caller).await,
            ("resources/unsubscribe", false) => subscriptions::unsubscribe(self, caller),
            _ => service.handle(&caller.request, caller).await,
        }
    }

    fn receive_batch(self: &Arc<Self>, messages: Vec<Result<Message, Rejected>>, outbox: Outbox) {
        let (collector, mut frames) = Outbox::channel();
        for message in messages {
            self.receive(message, &collector);
        }
        tokio::spawn(async move {
            let (mut responses, mut size) = (Vec::new(), 0);
            while let Some(frame) = frames.next().await {
                if frame.outcome.is_none() {
                    outbox.offer(frame);
                    continue;
                }
                size += frame.bytes.len();
                responses.push(frame.bytes);
                // Large results leave in several arrays rather than pile up.
                if size > 32 << 20 {
                    let _ = outbox.send(Frame::batch(&std::mem::take(&mut responses)));
                    size = 0;
                }
            }
            if !responses.is_empty() {
                let _ = outbox.send(Frame::batch(&responses));
            }
        });
    }

    fn note(&self, notification: &Request) {
        if notification.method == "notifications/cancelled"
            && let Some(cancelled) = notification.params.get("requestId").and_then(Id::new)
        {
            self.cancel_where(|id| *id == cancelled);
        }
    }

    fn cancel_where(&self, chosen: impl Fn(&Id) -> bool) {
        let callers: Vec<_> = self
            .state
            .lock()
            .open
            .values()
            .filter(|(id, _)| chosen(id))
            .map(|(_, caller)| caller.clone())
            .collect();
        callers.iter().for_each(|caller| caller.cancel());
    }

    fn remember(&self, serial: u64, id: &Id, caller: &Arc<Caller>) {
        let mut state = self.state.lock();
        state.open.insert(serial, (id.clone(), caller.clone()));
        self.open_count.send_replace(state.open.len());
    }

    pub(super) fn forget(&self, serial: u64) {
        let mut state = self.state.lock();
        let _entry = state.open.remove(&serial);
        self.open_count.send_replace(state.open.len());
    }

    /// Sends a request to a legacy client, and withdraws it if this future is dropped.
    pub(super) async fn ask(&self, question: &Request, outbox: &Outbox) -> Reply {
        struct Withdraw<'a>(&'a Session, &'a Outbox, u64);
        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                let Self(session, outbox, serial) = self;
                if session.state.lock().questions.remove(serial).is_some() {
                    let params = Object::new().with("requestId", serial);
                    outbox.offer(Frame::notification("notifications/cancelled", &params));
                }
            }
        }
        if *self.winding_down.borrow() {
            return Err(gone());
        }
        let (serial, (sender, answer)) = (SERIALS.fetch_add(1, Relaxed), oneshot::channel());
        self.state.lock().questions.insert(serial, sender);
        let _withdraw = Withdraw(self, outbox, serial);
        outbox
            .send(Frame::request(&serial.into(), &question.method, &question.params))
            .map_err(|_| gone())?;
        answer.await.map_err(|_| gone())?
    }

    fn settle(&self, id: Option<Id>, reply: Reply) {
        let question = id.and_then(|id| self.state.lock().questions.remove(&id.as_serial()?));
        if let Some(question) = question {
            let _ = question.send(reply);
        }
    }

    /// Changes what this legacy session listens to, seating it first if need be.
    pub(super) fn update_listener<T>(&self, change: impl FnOnce(&mut Listener) -> T) -> Option<T> {
        let listener = || Listener {
            outbox: self.standing.clone(),
            tag: None,
            lists: ListKind::ALL.to_vec(),
            watches: HashMap::new(),
            log_level: None,
        };
        self.state.lock().seat.get_or_insert_with(|| self.endpoint.audience.join(listener())).update(change)
    }

    pub(super) async fn winding_down(&self) {
        let _ = self.winding_down.subscribe().wait_for(|winding_down| *winding_down).await;
    }
}
