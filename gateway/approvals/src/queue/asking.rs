//! The caller's side of the queue: opening a request, collecting its answer, withdrawing it.

use std::sync::Arc;
use std::time::Duration;

use ic_audit::AuditError;
use jiff::Timestamp;
use tokio::sync::watch;

use super::{Entry, Phase, Queue, State};
use crate::journal::Event;
use crate::request::Identity;
use crate::{Approval, Id, MAX_REQUEST_BYTES, Outcome, Pending, Request, Scope, Ticket};

/// The most requests that wait for an answer in one gateway.
pub const MAX_OPEN: usize = 64;
/// The most that one principal has open, so that its flood leaves room for others.
pub const MAX_OPEN_PER_PRINCIPAL: usize = 32;
const MAX_OPEN_BYTES: usize = 32 << 20;

/// Why nobody was asked. The call must not run.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("too many requests are waiting for approval; try again once some are answered")]
    Full,
    #[error("the call is larger than the {} MiB that can be shown for approval", MAX_REQUEST_BYTES >> 20)]
    TooLarge,
    #[error("the arguments cannot be shown for approval: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the approval cannot be recorded in the audit log: {0}")]
    Unrecorded(AuditError),
}

impl Queue {
    /// Joins the identical request if it is open or has an answer waiting, and otherwise opens one.
    pub fn ask(&self, request: Request) -> Result<Ticket, Refusal> {
        self.ask_anew(request, None)
    }

    /// The same for a call whose files changed after the request `replaces` was shown.
    pub fn ask_anew(&self, request: Request, replaces: Option<Id>) -> Result<Ticket, Refusal> {
        let identity = identify(&request)?;
        let mut state = self.state();
        let Some(entry) = state.entries.get(&identity) else {
            return self.open_request(&mut state, identity, request, replaces, self.shared.timeout);
        };
        let is_denied = matches!(*entry.phase.borrow(), Phase::Denied { .. });
        if is_denied || entry.pending.request.digest() == request.digest() {
            return Ok(self.join(entry));
        }
        let outdated = entry.pending.clone();
        self.replace(&mut state, &outdated, request)
    }

    /// For a waiter whose request has gone. Its preview is old, and so must not replace another.
    pub(crate) fn rejoin(&self, request: Request) -> Result<Ticket, Refusal> {
        let identity = identify(&request)?;
        let mut state = self.state();
        match state.entries.get(&identity) {
            Some(entry) => Ok(self.join(entry)),
            None => self.open_request(&mut state, identity, request, None, self.shared.timeout),
        }
    }

    fn join(&self, entry: &Entry) -> Ticket {
        Ticket::new(self.clone(), entry.pending.clone(), entry.phase.subscribe())
    }

    pub(super) fn open_request(
        &self,
        state: &mut State,
        identity: Identity,
        request: Request,
        replaces: Option<Id>,
        timeout: Duration,
    ) -> Result<Ticket, Refusal> {
        if !has_room(state, &request) {
            return Err(Refusal::Full);
        }
        let opened_at = Timestamp::now();
        let pending = Arc::new(Pending {
            id: state.ids.next(),
            identity: identity.clone(),
            opened_at,
            expires_at: opened_at.checked_add(timeout).unwrap_or(Timestamp::MAX),
            replaces,
            scopes: Scope::offers(&request, &self.shared.homes),
            request,
        });
        self.shared.journal.record(&pending, Event::opened(&pending)).map_err(Refusal::Unrecorded)?;
        let (phase, receiver) = watch::channel(Phase::Open);
        let ((deadline, _timer), _follower) = (self.deadline(timeout), self.follow(&pending));
        state
            .entries
            .insert(identity, Entry { pending: pending.clone(), phase, deadline, _timer, _follower });
        state.notifier.request_opened();
        Ok(Ticket::new(self.clone(), pending, receiver))
    }

    /// Takes the answer to `pending`, if there is one. An approval goes to the first caller alone.
    pub(crate) fn collect(&self, pending: &Pending, phase: &watch::Receiver<Phase>) -> Option<Outcome> {
        let mut state = self.state();
        let phase = phase.borrow().clone();
        match phase {
            Phase::Open | Phase::Gone => None,
            Phase::TimedOut => Some(Outcome::TimedOut),
            Phase::Denied { note } => {
                if state.entry(pending).is_some() {
                    state.entries.shift_remove(&pending.identity);
                }
                Some(Outcome::Denied { note })
            }
            Phase::Approved { by, grant } => {
                state.entries.shift_remove(&pending.identity)?.phase.send_replace(Phase::Gone);
                Some(match self.shared.journal.record(pending, Event::Spent) {
                    Ok(()) => Outcome::Approved(Approval::new(pending, by, grant)),
                    Err(cause) => Outcome::Refused(Refusal::Unrecorded(cause)),
                })
            }
        }
    }

    /// Closes `pending`, and voids an approval of it, unless somebody still waits.
    pub(crate) fn withdraw(&self, pending: &Pending) {
        let mut state = self.state();
        if state.entry(pending).is_some_and(|entry| entry.phase.receiver_count() == 0) {
            self.close(&mut state, pending, Event::Withdrawn { why: "the call was cancelled" });
        }
    }
}

fn identify(request: &Request) -> Result<Identity, Refusal> {
    if request.size() > MAX_REQUEST_BYTES {
        return Err(Refusal::TooLarge);
    }
    Ok(request.identity()?)
}

fn has_room(state: &State, request: &Request) -> bool {
    let open = || state.open().map(|pending| &pending.request);
    open().count() < MAX_OPEN
        && open().filter(|other| other.principal == request.principal).count() < MAX_OPEN_PER_PRINCIPAL
        && open().map(Request::size).sum::<usize>() + request.size() <= MAX_OPEN_BYTES
}
