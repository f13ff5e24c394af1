//! The caller's side of the queue: opening a request, collecting its answer, withdrawing it.

use std::sync::Arc;

use ic_audit::AuditError;
use jiff::Timestamp;
use tokio::sync::watch;

use super::{Entry, Phase, Queue, State};
use crate::journal::Event;
use crate::{Approval, MAX_REQUEST_BYTES, Outcome, Pending, Request, Scope, Ticket};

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
        self.ask_as(request, false)
    }

    pub(crate) fn ask_as(&self, mut request: Request, preview_dropped: bool) -> Result<Ticket, Refusal> {
        if request.size() > MAX_REQUEST_BYTES {
            return Err(Refusal::TooLarge);
        }
        let identity = request.identity()?;
        let mut state = self.state();
        if let Some(entry) = state.entries.get(&identity) {
            return Ok(Ticket::new(self.clone(), entry.pending.clone(), entry.phase.subscribe()));
        }
        if !has_room(&state, &request) {
            return Err(Refusal::Full);
        }

        let opened_at = Timestamp::now();
        let pending = Arc::new(Pending {
            id: state.ids.next(),
            identity: identity.clone(),
            opened_at,
            expires_at: opened_at.checked_add(self.shared.timeout).unwrap_or(Timestamp::MAX),
            preview_dropped: request.drop_large_preview() || preview_dropped,
            scopes: Scope::offers(&request, &self.shared.homes),
            request,
        });
        self.shared.journal.record(&pending, Event::opened(&pending)).map_err(Refusal::Unrecorded)?;
        let (phase, receiver) = watch::channel(Phase::Open);
        let (deadline, _timer) = self.deadline();
        state.entries.insert(identity, Entry { pending: pending.clone(), phase, deadline, _timer });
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

fn has_room(state: &State, request: &Request) -> bool {
    let open = || state.open().map(|pending| &pending.request);
    open().count() < MAX_OPEN
        && open().filter(|other| other.principal == request.principal).count() < MAX_OPEN_PER_PRINCIPAL
        && open().map(Request::size).sum::<usize>() + request.size() <= MAX_OPEN_BYTES
}
