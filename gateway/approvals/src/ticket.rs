//! One caller's wait for an answer.

use std::sync::Arc;

use tokio::sync::watch;

use crate::queue::Phase;
use crate::request::Identity;
use crate::{GrantId, Id, Pending, Queue, Refusal, Request};

#[derive(Debug)]
pub enum Outcome {
    Approved(Approval),
    Denied {
        note: Option<String>,
    },
    /// Nobody answered within the escalation timeout.
    TimedOut,
    /// The approval could not be recorded, or there was no room to ask anew.
    Refused(Refusal),
}

/// Leave to run one call. It is already recorded as spent, and cannot be copied.
#[derive(Debug)]
pub struct Approval {
    pub id: Id,
    /// The route that answered, or `grant`.
    pub by: String,
    pub grant: Option<GrantId>,
    identity: Identity,
    digest: String,
}

impl Approval {
    pub(crate) fn new(pending: &Pending, by: String, grant: Option<GrantId>) -> Self {
        Self {
            id: pending.id,
            by,
            grant,
            identity: pending.identity.clone(),
            digest: pending.request.digest().to_owned(),
        }
    }

    /// Whether `request`, resolved afresh after the wait, is still what was shown.
    pub fn covers(&self, request: &Request) -> bool {
        // A grant is for any content.
        self.is_for_call(request) && (self.grant.is_some() || self.digest == request.digest())
    }

    /// The same, whatever its files now hold.
    pub fn is_for_call(&self, request: &Request) -> bool {
        request.identity().is_ok_and(|identity| identity == self.identity)
    }
}

/// A place among a request's waiters. Dropping it leaves the request open for a retry.
pub struct Ticket {
    queue: Queue,
    pending: Arc<Pending>,
    phase: watch::Receiver<Phase>,
}

impl Ticket {
    pub(crate) fn new(queue: Queue, pending: Arc<Pending>, phase: watch::Receiver<Phase>) -> Self {
        Self { queue, pending, phase }
    }

    /// The request waited for. It changes during a wait if another waiter spends the approval, or its files change.
    pub fn pending(&self) -> &Arc<Pending> {
        &self.pending
    }

    pub fn id(&self) -> Id {
        self.pending.id
    }

    /// False once there is an answer, so that a retry need not prompt anybody again.
    pub fn is_open(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Open)
    }

    /// Waits for the answer. Safe to drop and call again: an approval is spent only by the poll that returns it.
    pub async fn wait(&mut self) -> Outcome {
        loop {
            if let Some(outcome) = self.wait_for_this().await {
                return outcome;
            }
        }
    }

    /// The same, but gives `None` as soon as the ticket has passed to another request.
    pub async fn wait_for_this(&mut self) -> Option<Outcome> {
        loop {
            if let Some(outcome) = self.queue.collect(&self.pending, &self.phase) {
                return Some(outcome);
            }
            if matches!(*self.phase.borrow(), Phase::Gone) {
                if let Some(grant) = self.queue.granted(&self.pending.request) {
                    return Some(Outcome::Approved(Approval::new(
                        &self.pending,
                        "grant".into(),
                        Some(grant),
                    )));
                }
                let joined = self.queue.rejoin(self.pending.request.clone());
                return joined.map(|ticket| *self = ticket).err().map(Outcome::Refused);
            } else if self.phase.wait_for(|phase| !matches!(phase, Phase::Open)).await.is_err() {
                return Some(Outcome::TimedOut);
            }
        }
    }

    /// The client gave up on this call. The request is withdrawn unless others wait for it.
    pub fn cancel(self) {
        drop(self.phase);
        self.queue.withdraw(&self.pending);
    }
}
