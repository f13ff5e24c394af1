//! The person's side of the queue: answers, grants and revocations.

use ic_audit::AuditError;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Phase, Queue, State};
use crate::grants::MAX_GRANTS;
use crate::journal::Event;
use crate::request::Identity;
use crate::{Grant, GrantId, GrantsError, Id, Lifetime, Pending, Reach};

/// The most answers that wait for their retry.
const MAX_KEPT: usize = 64;
const MAX_NOTE_CHARS: usize = 2000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// Run this call once.
    Approve,
    /// Run this call, and later ones within the request's scope of that reach.
    Grant { lifetime: Lifetime, reach: Reach },
    /// Refuse it. The note goes to the agent.
    Deny { note: Option<String> },
}

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("request {0} is not open: it was answered, withdrawn or timed out")]
    NotOpen(Id),
    #[error("the files of request {0} have changed since it was shown, so it is asked anew")]
    Changed(Id),
    #[error("request {0} offers no grant of that reach; a narrower answer still works")]
    NoSuchScope(Id),
    #[error("a note holds at most {MAX_NOTE_CHARS} characters")]
    NoteTooLong,
    #[error("there are already {MAX_GRANTS} such grants; revoke one first")]
    TooManyGrants,
    #[error("nothing was approved, because the audit log cannot be written: {0}")]
    Unrecorded(AuditError),
    #[error(transparent)]
    Grants(#[from] GrantsError),
}

impl Queue {
    /// Answers an open request, and gives the grant that this made. `by` names the route, for the log.
    pub fn answer(&self, id: Id, answer: Answer, by: &str) -> Result<Option<GrantId>, AnswerError> {
        self.answer_shown(id, None, answer, by)
    }

    pub(crate) fn answer_shown(
        &self,
        id: Id,
        shown: Option<&Identity>,
        answer: Answer,
        by: &str,
    ) -> Result<Option<GrantId>, AnswerError> {
        if matches!(answer, Answer::Grant { .. }) && self.proves_outdated(id) {
            return Err(AnswerError::Changed(id));
        }
        let mut state = self.state();
        let pending = state
            .open()
            .find(|pending| pending.id == id && shown.is_none_or(|shown| *shown == pending.identity))
            .cloned()
            .ok_or(AnswerError::NotOpen(id))?;
        let journal = &self.shared.journal;
        let grant = match answer {
            Answer::Deny { note } => {
                let note = note.filter(|note| !note.trim().is_empty());
                if note.as_ref().is_some_and(|note| note.chars().count() > MAX_NOTE_CHARS) {
                    return Err(AnswerError::NoteTooLong);
                }
                journal.note(&pending, Event::Denied { by, note: note.as_deref() });
                self.keep(&mut state, &pending, Phase::Denied { note });
                return Ok(None);
            }
            Answer::Approve => {
                journal.record(&pending, Event::Approved { by }).map_err(AnswerError::Unrecorded)?;
                None
            }
            Answer::Grant { lifetime, reach } => {
                let scope = pending.scope(reach).cloned().ok_or(AnswerError::NoSuchScope(id))?;
                let (id, granted_at) = (state.ids.next(), Timestamp::now());
                let grant = Grant { id, lifetime, granted_at, by: by.to_owned(), scope };
                self.add_grant(&mut state, &pending, &grant)?;
                Some(grant)
            }
        };
        if pending.request.kind == crate::Kind::Egress {
            state.connected.insert((pending.request.principal.clone(), pending.request.server.clone()));
        }
        let grant_id = grant.as_ref().map(|grant| grant.id);
        self.keep(&mut state, &pending, Phase::Approved { by: by.to_owned(), grant: grant_id });
        if let Some(grant) = grant {
            let covered: Vec<_> =
                state.open().filter(|open| grant.scope.covers(&open.request)).cloned().collect();
            for other in covered {
                self.close(&mut state, &other, Event::Withdrawn { why: "a new grant covers it" });
            }
        }
        Ok(grant_id)
    }

    /// A grant is for any content, so no later check would stop one that was made on an old diff. A request that
    /// already warns of a change is exempt, or a file that keeps changing could never be approved.
    fn proves_outdated(&self, id: Id) -> bool {
        let first_showing = self.pending().into_iter().find(|it| it.id == id && it.replaces.is_none());
        first_showing.is_some_and(|it| {
            it.request.look().is_some_and(|look| self.replace_if_changed(&it, look.again()))
        })
    }

    fn add_grant(&self, state: &mut State, pending: &Pending, grant: &Grant) -> Result<(), AnswerError> {
        let add = |grants: &mut Vec<Grant>| {
            if grants.len() >= MAX_GRANTS {
                return Err(AnswerError::TooManyGrants);
            }
            for event in [Event::Approved { by: &grant.by }, Event::Granted { grant }] {
                self.shared.journal.record(pending, event).map_err(AnswerError::Unrecorded)?;
            }
            grants.push(grant.clone());
            Ok(())
        };
        match grant.lifetime {
            Lifetime::Session => add(&mut state.session_grants),
            Lifetime::Always => {
                let mut edit = self.shared.grant_file.edit()?;
                add(&mut edit.grants)?;
                Ok(edit.save()?)
            }
        }
    }

    /// Gives the answer to whoever waits, and holds it for the retry of a caller that has left.
    fn keep(&self, state: &mut State, pending: &Pending, answer: Phase) {
        let mut kept = state.entries.values().filter(|entry| !entry.is_open());
        if let Some(oldest) = kept.next().map(|entry| entry.pending.clone())
            && kept.count() + 1 >= MAX_KEPT
        {
            self.close(state, &oldest, Event::Expired);
        }
        if let Some(entry) = state.entry(pending) {
            (entry.deadline, entry._timer) = self.deadline(self.shared.timeout);
            entry._follower = None;
            entry.phase.send_replace(answer);
        }
    }

    /// Removes a grant of either lifetime, even if the log fails. False if there is none of that id.
    pub(crate) fn revoke(&self, id: GrantId, by: &str) -> Result<bool, GrantsError> {
        let mut state = self.state();
        let record = |grant: &Grant| self.shared.journal.revoked(grant, by);
        let found = match state.session_grants.iter().position(|grant| grant.id == id) {
            Some(place) => {
                record(&state.session_grants.remove(place));
                true
            }
            None => self.shared.grant_file.revoke(id, record)?,
        };
        // The call that the grant was made for loses its approval too, if it has not run yet.
        let unspent = state.entries.values().find(
            |entry| matches!(*entry.phase.borrow(), Phase::Approved { grant, .. } if grant == Some(id)),
        );
        if let Some(pending) = unspent.map(|entry| entry.pending.clone()) {
            self.close(&mut state, &pending, Event::Withdrawn { why: "its grant was revoked" });
        }
        Ok(found)
    }
}
