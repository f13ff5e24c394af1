//! The ruling on one connection, and its line in the log.

use std::time::Instant;

use ic_approvals::{Category, Request, Value};
use ic_audit::Kind;
use ic_mcp::raw;
use ic_mitm::{DialError, Diversion, Gate, HostVerdict, Opening, Permit, Refusal, Target};
use serde_json::json;

use super::{Judge, Owner, Tally, Terms, Unapproved, Unlisted, only};
use crate::outbound::Packages;

/// The most refused hosts that a summary names.
const MAX_NAMED_REFUSALS: usize = 5;

/// A rule's name, and why it decided so.
type Ruling = (&'static str, String);

impl Gate for Judge {
    async fn admit(&self, target: &Target) -> Result<Permit, Refusal> {
        let terms = &self.0;
        if terms.extras.endpoint.is_some_and(|own| Target::from(own) == *target) {
            return Ok(Permit::under(&only(target)));
        }
        let mut permit = Permit::under(&terms.rules);
        let ruling = match terms.rules.judge(target) {
            _ if terms.unlisted == Unlisted::NoNetwork => {
                Err(("network-off", format!("`network` is false. {}", terms.how_to_allow(target))))
            }
            HostVerdict::Denied => Err(("denied-domain", "It is in `deniedDomains`.".into())),
            _ => match terms.claim(target).await {
                Some(Ok(interception)) => {
                    permit = interception;
                    let is_servers = !terms.extras.is_agent && terms.unlisted == Unlisted::Ask;
                    if is_servers && terms.packages().is_some_and(|packages| packages.covers(target)) {
                        terms.judge_host(target).await
                    } else {
                        Ok(("intercepted", "The gateway inspects each request to it.".into()))
                    }
                }
                Some(Err(Refusal { reason })) => Err(("intercepted", reason)),
                None if terms.unlisted == Unlisted::NotRegistry => {
                    Err(("not-a-registry", "An install may reach only its registry.".into()))
                }
                None => {
                    permit = terms.token_swap(target).unwrap_or(permit);
                    terms.judge_host(target).await
                }
            },
        };
        terms.record(target, ruling).map(|()| permit)
    }

    async fn divert(&self, opening: &Opening) -> Option<Diversion> {
        let Terms { extras, .. } = &*self.0;
        if extras.endpoint.is_some_and(|own| Target::from(own) == opening.origin.target) {
            return None;
        }
        let watcher = self.0.packages()?.watch(opening).await?;
        Some(extras.interceptors.as_ref()?.all.divert(opening.origin.clone(), watcher))
    }

    fn request_refused(&self, target: &Target, reason: &str) {
        let is_listed =
            self.0.extras.interceptors.as_ref().is_some_and(|own| own.all.claim(target).is_some());
        let reason = match self.0.token_swap(target).filter(|_| !is_listed) {
            Some(_) => format!(
                r#"{reason}. It is inspected because the server has a fake token; to give it the real one, add to its entry: "secrets": false"#
            ),
            None => reason.into(),
        };
        let _ = self.0.record(target, Err(("intercepted-request", reason)));
    }

    fn dial_failed(&self, target: &Target, error: &DialError) {
        let Owner { gateway, principal, name, .. } = &self.0.owner;
        if matches!(error, DialError::Refused { .. }) {
            let _ = self.0.record(target, Err(("private-address", format!("{error}."))));
        } else {
            let detail = format!("{target}: {error}");
            gateway.note(Kind::Server, &json!({"principal": principal, "serverName": name, "event": "unreachable", "detail": detail}));
        }
    }
}

impl Terms {
    fn packages(&self) -> Option<&Packages> {
        self.extras.interceptors.as_ref()?.packages.as_deref()
    }

    /// The swap of a well-known token. It needs the host to be allowed, and leaves its other ports to tunnels.
    fn token_swap(&self, target: &Target) -> Option<Permit> {
        self.extras.interceptors.as_ref()?.when_admitted.claim(target)?.ok()
    }

    /// `None` only once the package gate has ruled the target out, so that no registry is ever tunnelled.
    async fn claim(&self, target: &Target) -> Option<Result<Permit, Refusal>> {
        let all = &self.extras.interceptors.as_ref()?.all;
        if let Some(claim) = all.claim(target) {
            return Some(claim);
        }
        match self.packages()?.learn(target).await {
            Ok(()) => all.claim(target),
            Err(cause) => {
                Some(Err(Refusal { reason: format!("It may be a package registry, and {cause}.") }))
            }
        }
    }

    async fn judge_host(&self, target: &Target) -> Result<Ruling, Ruling> {
        if matches!(self.rules.judge(target), HostVerdict::Allowed { .. }) {
            Ok(("allowed-domain", "It is in `allowedDomains`.".into()))
        } else if self.leased.lock().contains(target) {
            Ok(("allowed-call", "A call that was allowed names it.".into()))
        } else if matches!(target.port(), 80 | 443) && self.added.lock().contains(&target.host()) {
            Ok(("added-domain", "`add_proxy_domain` opened it.".into()))
        } else if self.extras.unasked.iter().any(|host| host.eq_ignore_ascii_case(&target.host())) {
            let how = self.how_to_allow(target);
            Err(("unasked-domain", format!("The agent's adapter says not to ask about it. {how}")))
        } else {
            self.ask(target).await
        }
    }

    async fn ask(&self, target: &Target) -> Result<Ruling, Ruling> {
        const RULE: &str = "unlisted-domain";
        let hint = self.packages().and_then(Packages::hint).map(|hint| hint + " ").unwrap_or_default();
        let refused = |cause: &str| (RULE, format!("{cause} {hint}{}", self.how_to_allow(target)));
        let request = Request {
            kind: ic_approvals::Kind::Egress,
            tool: "connect".into(),
            method: "egress".into(),
            arguments: raw(&json!({"host": target.host(), "port": target.port()})),
            reason: "The host is not in `allowedDomains`.".into(),
            rule: RULE.into(),
            values: vec![Value {
                role: "proxy-domain".into(),
                value: target.host(),
                category: Category::Identifier,
            }],
            ..Request::default()
        };
        // A program that gives up first never hears the refusal, but its failure can still be explained.
        let on_wait = |pending: &str| drop(self.remember(target, &refused(pending).1));
        match self.owner.ask(request, on_wait).await {
            Ok(by) => {
                self.last_refusal.lock().take();
                Ok((RULE, by))
            }
            Err(Unapproved::NobodyToAsk) => Err(refused("It is not in `allowedDomains`.")),
            Err(Unapproved::Denied(why)) => Err((RULE, why)),
            Err(Unapproved::Unanswered(why)) => Err(refused(&why)),
        }
    }

    /// Writes the `egress` line. A connection that cannot be recorded is refused.
    fn record(&self, target: &Target, ruling: Result<Ruling, Ruling>) -> Result<(), Refusal> {
        let (Ok((rule, reason)) | Err((rule, reason))) = &ruling;
        let line = json!({
            "principal": self.owner.principal,
            "serverName": self.owner.name,
            "host": target.host(),
            "port": target.port(),
            "decision": if ruling.is_ok() { "allow" } else { "deny" },
            "rule": rule,
            "reason": reason,
        });
        self.tally.lock().count(target, ruling.is_ok());
        let why = match self.owner.gateway.audit.record(Kind::Egress, &line) {
            Ok(_) if ruling.is_ok() => return Ok(()),
            Ok(_) => reason.clone(),
            Err(error) => format!("No connection opens unrecorded, and {error}."),
        };
        Err(Refusal { reason: format!("[SANDBOX BLOCKED] {}", self.remember(target, &why)) })
    }

    fn remember(&self, target: &Target, why: &str) -> String {
        let text = format!("`{}` may not connect to {target}. {why}", self.owner.name);
        *self.last_refusal.lock() = Some((Instant::now(), text.clone()));
        text
    }

    fn how_to_allow(&self, target: &Target) -> String {
        let entry =
            if ic_mitm::DEFAULT_PORTS.contains(&target.port()) { target.host() } else { target.to_string() };
        let network = format!(r#""network": {{"allowedDomains": ["{entry}"]}}"#);
        if self.extras.is_agent {
            format!("To allow it, add to {}: {network}", self.owner.gateway.site.home.config_file().display())
        } else {
            format!(r#"To allow it, add to its entry: "sandbox": {{{network}}}"#)
        }
    }
}

impl Tally {
    fn count(&mut self, target: &Target, allowed: bool) {
        *if allowed { &mut self.allowed } else { &mut self.refused } += 1;
        if !allowed && self.refused_hosts.len() < MAX_NAMED_REFUSALS {
            self.refused_hosts.insert(target.host());
        }
    }
}
