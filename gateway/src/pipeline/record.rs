//! A call's two lines in the audit log: `intent` before it leaves, and `call` however it ends.

use std::borrow::Cow;
use std::time::Instant;

use ic_approvals::{GrantId, Id};
use ic_audit::{Kind, Recorded};
use ic_mcp::{Object, RpcError};
use ic_policy::{Decision, Judgement};
use serde::Serialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::stop::{self, Outcome, Stop};
use crate::local_client::blocks;
use crate::roster::Roster;

const MAX_ERROR_CHARS: usize = 2000;

/// A request that was decided and recorded. Only [`Record::intend`] makes one, and a server takes nothing else.
pub(crate) struct Authorised<'a> {
    method: &'a str,
    params: Object<'a>,
    _recorded: Recorded,
}

impl<'a> Authorised<'a> {
    pub(crate) fn method(&self) -> &str {
        self.method
    }

    pub(crate) fn params(&self) -> &Object<'a> {
        &self.params
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Intent<'a> {
    request_id: Uuid,
    principal: &'a str,
    method: &'a str,
    server_name: String,
    /// A tool's or prompt's name, or a resource's URI.
    tool_name: String,
    arguments: Cow<'a, RawValue>,
    policy_decision: PolicyDecision,
}

#[derive(Serialize)]
struct PolicyDecision {
    status: &'static str,
    rule: String,
    reason: String,
}

#[derive(Serialize)]
struct RoleValue {
    role: &'static str,
    value: String,
}

/// What became of an escalation.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Escalation {
    #[serde(rename = "escalationResult", skip_serializing_if = "Option::is_none")]
    result: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_id: Option<Id>,
    #[serde(rename = "whitelistPatternId", skip_serializing_if = "Option::is_none")]
    grant_id: Option<GrantId>,
    #[serde(rename = "whitelistApproved", skip_serializing_if = "std::ops::Not::not")]
    by_grant: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallLine<'a> {
    #[serde(flatten)]
    intent: &'a Intent<'a>,
    #[serde(flatten)]
    escalation: &'a Escalation,
    session_id: &'a str,
    roles: &'a [RoleValue],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    read_only_hint: bool,
    result: Ending,
    duration_ms: u128,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sandboxed: bool,
}

#[derive(Serialize)]
struct Ending {
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Writes its `call` line when dropped, so a call that is cancelled at any point still gets one.
pub(super) struct Record<'a> {
    roster: &'a Roster,
    intent: Intent<'a>,
    roles: Vec<RoleValue>,
    read_only_hint: bool,
    escalation: Escalation,
    sandboxed: bool,
    sent_at: Option<Instant>,
    ending: Option<Ending>,
}

impl<'a> Record<'a> {
    pub(super) fn open(
        roster: &'a Roster,
        method: &'a str,
        name: &str,
        arguments: Option<&'a RawValue>,
    ) -> Self {
        let intent = Intent {
            request_id: Uuid::new_v4(),
            principal: &roster.principal,
            method,
            server_name: String::new(),
            tool_name: name.to_owned(),
            arguments: arguments.map_or_else(|| Cow::Owned(ic_mcp::raw(&Object::new())), Cow::Borrowed),
            policy_decision: PolicyDecision {
                status: "deny",
                rule: "undecided".into(),
                reason: String::new(),
            },
        };
        let escalation = Escalation::default();
        Self {
            roster,
            intent,
            roles: Vec::new(),
            read_only_hint: false,
            escalation,
            sandboxed: false,
            sent_at: None,
            ending: None,
        }
    }

    pub(super) fn with_arguments(mut self, arguments: Box<RawValue>) -> Self {
        self.intent.arguments = Cow::Owned(arguments);
        self
    }

    pub(super) fn routed(&mut self, server: &str, name: &str) {
        server.clone_into(&mut self.intent.server_name);
        name.clone_into(&mut self.intent.tool_name);
    }

    /// A replay of the log has no server to ask whether the tool calls itself read-only.
    pub(super) fn hinted(&mut self, read_only: bool) {
        self.read_only_hint = read_only;
    }

    /// From here on the log shows what the server would receive.
    pub(super) fn judged(&mut self, judgement: &Judgement) {
        let verdict = &judgement.verdict;
        self.decided(verdict.decision, &verdict.rule, &verdict.reason);
        self.roles = judgement
            .values
            .iter()
            .map(|it| RoleValue { role: it.role.as_str(), value: it.value.clone() })
            .collect();
        if let Some(arguments) = &judgement.arguments {
            self.intent.arguments = Cow::Owned(arguments.clone());
        }
        if let Some(uri) = &judgement.uri {
            self.intent.tool_name.clone_from(uri);
        }
    }

    pub(super) fn decided(&mut self, decision: Decision, rule: &str, reason: &str) {
        self.intent.policy_decision =
            PolicyDecision { status: decision.as_str(), rule: rule.into(), reason: reason.into() };
    }

    /// The rule stays the one that escalated, and the reason says who decided.
    pub(super) fn approved(&mut self, by: &str, approval_id: Option<Id>, grant_id: Option<GrantId>) {
        let by_grant = approval_id.is_none();
        self.escalation = Escalation { result: Some("approved"), approval_id, grant_id, by_grant };
        self.intent.policy_decision.status = Decision::Allow.as_str();
        self.intent.policy_decision.reason = format!("approved by {by}");
    }

    /// Without a `denial` the call still stands as escalated.
    pub(super) fn not_approved(&mut self, result: &'static str, approval_id: Id, denial: Option<&str>) {
        self.escalation =
            Escalation { result: Some(result), approval_id: Some(approval_id), ..Escalation::default() };
        if let Some(reason) = denial {
            self.intent.policy_decision.status = Decision::Deny.as_str();
            self.intent.policy_decision.reason = reason.to_owned();
        }
    }

    /// Writes the `intent` line of a call that stands allowed.
    pub(super) fn intend<'p>(
        &mut self,
        method: &'p str,
        params: Object<'p>,
        sandboxed: bool,
    ) -> Result<Authorised<'p>, Stop> {
        if self.intent.policy_decision.status != Decision::Allow.as_str() {
            return Err(Stop::by_verdict("DENIED: the call was not allowed".into()));
        }
        let recorded = self.roster.gateway.audit.record(Kind::Intent, &self.intent).map_err(|error| {
            Stop::refused(
                "audit-unavailable",
                format!("DENIED: no call runs unrecorded, and {error} (rule: audit-unavailable)"),
            )
        })?;
        (self.sandboxed, self.sent_at) = (sandboxed, Some(Instant::now()));
        Ok(Authorised { method, params, _recorded: recorded })
    }

    pub(super) fn close(self, outcome: Outcome) -> Outcome {
        self.end(outcome.as_ref().map(Some));
        outcome
    }

    /// Closes the record of a request, with its result if it has one that may report an error.
    pub(super) fn end(mut self, outcome: Result<Option<&Object>, &Stop>) {
        let (status, error) = match outcome {
            Ok(Some(result)) if stop::is_error(result) => ("error", Some(blocks(result).join("\n"))),
            Ok(_) => ("success", None),
            Err(stop) => {
                let text = RpcError::from(stop.clone()).to_string();
                let refused_here = self.sent_at.is_none();
                match stop {
                    Stop::Refused { rule: Some(rule), .. } | Stop::Unknown { rule, .. } if refused_here => {
                        self.decided(Decision::Deny, rule, &text);
                        ("denied", Some(text))
                    }
                    Stop::Refused { .. } if refused_here => ("denied", Some(text)),
                    _ => ("error", Some(text)),
                }
            }
        };
        // Masked before it is cut, or the start of a secret could be left behind.
        let mask = |text: String| {
            format!("{:.MAX_ERROR_CHARS$}", self.roster.gateway.audit.redactor().mask_text(&text))
        };
        self.ending = Some(Ending { status, error: error.map(mask) });
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let cancelled = || Ending {
            status: "error",
            error: Some(format!(
                "cancelled {} it was sent",
                if self.sent_at.is_some() { "after" } else { "before" }
            )),
        };
        let line = CallLine {
            result: self.ending.take().unwrap_or_else(cancelled),
            intent: &self.intent,
            escalation: &self.escalation,
            session_id: &self.roster.gateway.session,
            roles: &self.roles,
            read_only_hint: self.read_only_hint,
            duration_ms: self.sent_at.map_or(0, |sent_at| sent_at.elapsed().as_millis()),
            sandboxed: self.sandboxed,
        };
        self.roster.gateway.note(Kind::Call, &line);
        let (Intent { server_name, policy_decision, .. }, took) =
            (line.intent, self.sent_at.map(|at| at.elapsed()));
        self.roster.metrics.count_call(server_name, policy_decision.status, line.result.status, took);
    }
}
