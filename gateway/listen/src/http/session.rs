//! Legacy sessions, which outlive connections.

use std::collections::HashMap;
use std::sync::Arc;

use hyper::StatusCode;
use ic_mcp::client_edge::Session;
use ic_mcp::wire::Outbox;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::resumable::Streams;
use super::{Exchange, Refusal};
use crate::clients::Client;
use crate::listeners::Shared;

/// How a session's messages reach its client.
pub(super) enum Delivery {
    /// Streamable HTTP: on a stream for each request, and one for the rest.
    Streams(Streams),
    /// HTTP+SSE: all on one stream.
    Single(Outbox),
}

struct Activity {
    uses: usize,
    last: Instant,
}

pub(super) struct HttpSession {
    pub(super) id: Uuid,
    pub(super) core: Arc<Session>,
    pub(super) client: Arc<Client>,
    pub(super) delivery: Delivery,
    /// Asks it to end once its open requests are answered.
    pub(super) finishing: Notify,
    pub(super) ended: CancellationToken,
    activity: Mutex<Activity>,
}

impl Drop for HttpSession {
    fn drop(&mut self) {
        self.client.journal.forget(self.id);
    }
}

/// Keeps a session from counting as idle.
pub(super) struct InUse(Arc<HttpSession>);

impl Drop for InUse {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        *activity = Activity { uses: activity.uses - 1, last: Instant::now() };
    }
}

impl HttpSession {
    pub(super) fn in_use(self: &Arc<Self>) -> InUse {
        self.activity.lock().uses += 1;
        InUse(self.clone())
    }

    /// Cancels its open requests, and makes its id unknown.
    pub(super) fn end(&self) {
        self.client.sessions.0.lock().remove(&self.id);
        self.core.close();
        self.ended.cancel();
    }

    fn idle_since(&self) -> Option<Instant> {
        let activity = self.activity.lock();
        (activity.uses == 0).then_some(activity.last)
    }

    async fn end_when_due(self: Arc<Self>, shared: Arc<Shared>) {
        let expiry = async {
            loop {
                let due = self.idle_since().unwrap_or_else(Instant::now) + shared.limits.idle_session;
                if due <= Instant::now() {
                    return;
                }
                tokio::time::sleep_until(due).await;
            }
        };
        let drain = async {
            shared.draining.run_until_cancelled(self.finishing.notified()).await;
            self.core.drain(shared.overdue.cancelled()).await;
        };
        tokio::select! {
            () = self.ended.cancelled() => {}
            () = expiry => {}
            () = drain => {}
        }
        self.end();
    }
}

/// The sessions of one principal.
#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<Uuid, Arc<HttpSession>>>);

impl Sessions {
    pub(crate) fn count(&self) -> usize {
        self.0.lock().len()
    }

    fn longest_idle(&self) -> Option<Arc<HttpSession>> {
        let table = self.0.lock();
        let idle = table.values().filter_map(|session| Some((session.idle_since()?, session)));
        idle.min_by_key(|(since, _)| *since).map(|(_, session)| session.clone())
    }
}

/// The same for a session that never was, that has ended, and that is another principal's.
pub(super) fn unknown() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "the session is unknown or has ended; initialize again")
}

impl Exchange<'_> {
    pub(super) fn open_session(
        &self,
        standing: Outbox,
        delivery: Delivery,
    ) -> Result<Arc<HttpSession>, Refusal> {
        let (endpoint, sessions) = (self.endpoint(), &self.client.sessions);
        // Many clients leave without a DELETE, so a full table is mostly abandoned sessions.
        if sessions.count() >= self.shared.limits.sessions_per_principal {
            let idle = sessions.longest_idle();
            idle.ok_or_else(|| Refusal::busy("this client has as many sessions in use as it may"))?.end();
        }
        let session = Arc::new(HttpSession {
            id: Uuid::new_v4(),
            core: Session::open(endpoint, standing),
            client: self.client.clone(),
            delivery,
            finishing: Notify::new(),
            ended: self.client.dismissed.child_token(),
            activity: Mutex::new(Activity { uses: 0, last: Instant::now() }),
        });
        sessions.0.lock().insert(session.id, session.clone());
        self.shared.tasks.spawn(session.clone().end_when_due(self.shared.clone()));
        Ok(session)
    }

    pub(super) fn find_session(&self, id: &str) -> Result<Arc<HttpSession>, Refusal> {
        let id = Uuid::try_parse(id).map_err(|_| unknown())?;
        self.client.sessions.0.lock().get(&id).cloned().ok_or_else(unknown)
    }
}
