//! Holds an escalated call while a person decides.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use ic_approvals::{Category, Kind, Outcome, Request, Ticket, Value};
use ic_mcp::{Object, raw};
use ic_policy::{Arguments, Judgement, ResolvedValue, Role};
use tokio::time::{Instant, sleep_until};

use super::authorise::Subject;
use super::record::Record;
use super::restore::Origins;
use super::stop::Stop;
use super::{in_client, preview};
use crate::servers::{Instance, State};
use crate::tenant::Peer;

const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// Withdraws the request if the call is cancelled, which drops this, before the wait is over.
struct Waiting(Option<Ticket>);

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some(ticket) = self.0.take() {
            ticket.cancel();
        }
    }
}

/// Gives the judgement to act on, made after the wait, and the instance to send the call to.
pub(super) async fn seek_approval(
    subject: &Subject<'_>,
    origins: &Origins,
    arguments: &Arc<Arguments>,
    judgement: Judgement,
    record: &mut Record<'_>,
) -> Result<(Judgement, Arc<Instance>), Stop> {
    let why = format!("{} (rule: {})", judgement.verdict.reason, judgement.verdict.rule);
    let required =
        |cause: &dyn std::fmt::Display| Stop::by_verdict(format!("ESCALATION REQUIRED: {why}. {cause}"));
    let Some(queue) = subject.server.gateway().approvals() else {
        return Err(required(&"This gateway asks nobody, so the call was not made."));
    };
    let request = describe(subject, &judgement)?;
    if let Some(grant) = queue.granted(&request) {
        record.approved("a standing grant", None, Some(grant));
        let instance = Box::pin(subject.instance_for_approved(&judgement)).await?;
        return Ok((judgement, instance));
    }
    let mut request = with_preview(subject, origins, &judgement, request).await?;
    let denied = |cause: &str| Stop::by_verdict(format!("ESCALATION DENIED: {why}. {cause}"));
    let (mut holding, mut replaces) = (Holding { subject, end: None, ticks: 0 }, None);
    let (id, outcome) = loop {
        let ticket = queue.ask_anew(request, replaces).map_err(|refusal| required(&refusal))?;
        let mut waiting = Waiting(None);
        let ticket = waiting.0.insert(ticket);
        let outcome = tokio::select! {
            // First, because it has to find the connection before a modern client leaves with a question.
            biased;
            () = subject.caller.winding_down() => return Err(required(&"The connection closed before anybody answered.")),
            outcome = holding.hold(ticket) => outcome,
        };
        let id = ticket.id();
        // A denial in the client also voids an approval that was given elsewhere meanwhile.
        drop(waiting.0.take_if(|_| !matches!(outcome, Some(Outcome::Denied { .. }))));
        drop(waiting);
        let Some(Outcome::Approved(approval)) = &outcome else { break (id, outcome) };

        // A link, a remote or a file may have been changed meanwhile, and the policy reloaded.
        let again = subject.judge(arguments, record).await?;
        let call = describe(subject, &again)?;
        if !approval.is_for_call(&call) {
            break (id, outcome);
        }
        // Starting an instance takes time, so the files are compared after that.
        let instance = Box::pin(subject.instance_for_approved(&again)).await;
        request = with_preview(subject, origins, &again, call).await?;
        if approval.covers(&request) {
            record.approved(&approval.by, Some(approval.id), approval.grant);
            return Ok((again, instance?));
        }
        replaces = Some(id);
    };

    match outcome {
        Some(Outcome::Approved(_)) => {
            record.not_approved("stale", id, Some("what was approved changed during the wait"));
            Err(denied(
                "What the call touches, or the policy, changed during the wait. Repeat it to ask again.",
            ))
        }
        Some(Outcome::Denied { note }) => {
            record.not_approved("denied", id, Some("denied by a person"));
            Err(denied(&note.map_or("A person denied it.".into(), |note| {
                format!("A person denied it, and says: {note}")
            })))
        }
        Some(Outcome::TimedOut) => {
            record.not_approved("timeout", id, Some("timed out with no answer"));
            Err(denied("The request timed out with no answer."))
        }
        Some(Outcome::Refused(refusal)) => Err(required(&refusal)),
        None => {
            record.not_approved("pending", id, None);
            Err(Stop::by_verdict(format!(
                "ESCALATION PENDING: {why}. Nothing has run. The user can answer request {id} with \
                 `ic-gateway approvals`. Tell them, then repeat the identical call: it runs once it is approved."
            )))
        }
    }
}

/// One call's wait, over all the requests that it takes.
struct Holding<'a> {
    subject: &'a Subject<'a>,
    end: Option<Instant>,
    ticks: u32,
}

impl Holding<'_> {
    /// `None` if the call has been held as long as clients will bear.
    async fn hold(&mut self, ticket: &mut Ticket) -> Option<Outcome> {
        let (roster, caller) = (&self.subject.server.roster, self.subject.caller);
        loop {
            let pending = ticket.pending().clone();
            let has_time = self.end.is_none_or(|end| Instant::now() < end);
            let mut prompt = (has_time && ticket.is_open() && in_client::is_possible(roster, caller))
                .then(|| in_client::ask(roster, caller, &pending));
            // A modern client leaves with the question, and nothing may run until it is back.
            if let Some(prompt) = prompt.take_if(|_| caller.revision().is_modern())
                && let Some(denial) = prompt.await
            {
                return Some(denial);
            }
            let prompt = async { prompt?.await };
            if roster.peer == Peer::Command {
                tracing::info!(
                    "waiting for approval: run `ic-gateway approvals approve {}` in another terminal",
                    pending.id
                );
            }
            tokio::select! {
                biased;
                outcome = ticket.wait_for_this() => if outcome.is_some() { return outcome },
                Some(outcome) = prompt => return Some(outcome),
                () = self.keep_alive(format!("Waiting for approval of request {}", pending.id)) => return None,
            }
        }
    }

    /// Sends progress until the time is up.
    async fn keep_alive(&mut self, message: String) {
        let roster = &self.subject.server.roster;
        let settings = &roster.gateway.loaded().settings;
        // A person at a terminal has no timeout, and cannot retry once the command has exited.
        let attended = roster.peer == Peer::Command && std::io::stderr().is_terminal();
        let limit =
            if attended { settings.escalation_timeout + PROGRESS_EVERY } else { settings.approvals.hold };
        let mut next = Instant::now();
        let end = *self.end.get_or_insert(next + limit);
        loop {
            self.ticks += 1;
            // Tiny steps, because the server's own progress follows and must not seem to go back.
            let progress = Object::new().with("progress", &(f64::from(self.ticks) / 1e6));
            self.subject.caller.progress(progress.with("message", &message));
            next += PROGRESS_EVERY.min(limit / 2);
            sleep_until(next.min(end)).await;
            if next >= end {
                return;
            }
        }
    }
}

async fn with_preview(
    subject: &Subject<'_>,
    origins: &Origins,
    judgement: &Judgement,
    mut request: Request,
) -> Result<Request, Stop> {
    // A remote server's path names a file of its own machine.
    if subject.server.is_local() {
        let redactor = subject.server.gateway().audit.redactor().clone();
        // The diff is of what will be written, so a placeholder that goes back to its file is no change.
        let restored = origins.restore(subject, Some(&request.arguments), &judgement.values)?;
        let sent = restored.as_deref().unwrap_or(&request.arguments);
        request.preview = preview::of(sent.get(), &judgement.values, redactor).await?;
    }
    Ok(request)
}

fn describe(subject: &Subject<'_>, judgement: &Judgement) -> Result<Request, Stop> {
    let server = subject.server;
    let widening = match server.state() {
        State::Ready(standing) => subject.widening(&standing, judgement)?,
        _ => None,
    };
    let sent = judgement.arguments.as_deref().or(subject.arguments);
    Ok(Request {
        kind: Kind::Call,
        principal: server.roster.principal.clone(),
        server: server.config.name.clone(),
        tool: judgement.uri.as_deref().unwrap_or(subject.name).to_owned(),
        method: subject.method.to_owned(),
        arguments: sent.map_or_else(|| raw(&Object::new()), ToOwned::to_owned),
        reason: judgement.verdict.reason.clone(),
        rule: judgement.verdict.rule.clone(),
        values: judgement.values.iter().filter(|value| value.role.is_resource()).map(shown_value).collect(),
        binding: server.binding(),
        notes: widening.map(|widening| widening.notes()).unwrap_or_default(),
        preview: None,
    })
}

fn shown_value(resolved: &ResolvedValue) -> Value {
    let category = match resolved.role {
        Role::WriteHistory | Role::DeleteHistory => Category::History,
        role if role.is_path() => Category::Path,
        role if role.is_url() => Category::Url,
        _ => Category::Identifier,
    };
    Value { role: resolved.role.as_str().to_owned(), value: resolved.value.clone(), category }
}
