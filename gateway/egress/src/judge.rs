//! Decides on one connection, and records the decision.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use ic_approvals::{Category, Request, Value};
use ic_mcp::raw;
use ic_mitm::{
    DialError, Diversion, Gate, HostRules, HostVerdict, Interceptors, Opening, Permit, Refusal, Target,
};
use ic_policy::Decision;
use ic_session::{ConnectionEvent, Owner, ServerEvent, Unapproved};
use parking_lot::Mutex;
use serde_json::json;

use crate::hosts::rules_for_only;
use crate::packages::gate::Packages;

/// The most refused hosts that a summary names.
const MAX_NAMED_REFUSALS: usize = 5;

/// A rule's name, and why it decided so.
type Ruling = (&'static str, String);

/// What becomes of a host that is on neither list.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unlisted {
    Ask,
    /// Not even the listed hosts pass.
    NoNetwork,
    /// Refused: an install reaches only what the package gate intercepts.
    NotRegistry,
}

impl From<ic_config::Network> for Unlisted {
    fn from(network: ic_config::Network) -> Self {
        match network {
            ic_config::Network::Ask => Self::Ask,
            ic_config::Network::Off => Self::NoNetwork,
        }
    }
}

/// The handlers that get a sandbox's requests in place of a tunnel.
pub(crate) struct Intercepted {
    pub(crate) all: Interceptors,
    /// For the hosts of well-known tokens, which are first judged like any other host.
    pub(crate) when_admitted: Interceptors,
    /// One of `all`. Unlike the others, it learns of more hosts when it is asked.
    pub(crate) packages: Option<Arc<Packages>>,
}

/// What decides one sandbox's connections.
pub struct EgressRules {
    pub owner: Owner,
    pub hosts: HostRules,
    pub(crate) unlisted: Unlisted,
    pub(crate) intercepted: Option<Intercepted>,
    /// The gateway's own MCP listener. Its calls are judged one by one, so connections to it are not.
    pub endpoint: Option<SocketAddr>,
    /// Hosts that nobody is asked about.
    pub unasked: Vec<String>,
}

pub(crate) struct Judge {
    pub(crate) rules: EgressRules,
    /// Names that `add_proxy_domain` opened.
    pub(crate) added: Mutex<BTreeSet<String>>,
    pub(crate) tally: Mutex<Tally>,
    /// Targets that calls now under way were allowed to name.
    pub(crate) leased: Mutex<Vec<Target>>,
    pub(crate) last_refusal: Mutex<Option<(Instant, String)>>,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) allowed: u64,
    pub(crate) refused: u64,
    pub(crate) refused_hosts: BTreeSet<String>,
}

/// Lets several proxies ask one judge.
pub(crate) struct SharedJudge(pub(crate) Arc<Judge>);

impl Gate for SharedJudge {
    async fn admit(&self, target: &Target) -> Result<Permit, Refusal> {
        let judge = &self.0;
        if judge.rules.endpoint.is_some_and(|own| Target::from(own) == *target) {
            return Ok(Permit::under(&rules_for_only(target)));
        }
        let mut permit = Permit::under(&judge.rules.hosts);
        let ruling = match judge.rules.hosts.judge(target) {
            _ if judge.rules.unlisted == Unlisted::NoNetwork => {
                Err(("network-off", format!("`network` is false. {}", judge.how_to_allow(target))))
            }
            HostVerdict::Denied => Err(("denied-domain", "It is in `deniedDomains`.".into())),
            _ => match judge.claim(target).await {
                Some(Ok(interception)) => {
                    permit = interception;
                    let is_servers = !judge.rules.owner.is_agent && judge.rules.unlisted == Unlisted::Ask;
                    if is_servers && judge.packages().is_some_and(|packages| packages.covers(target)) {
                        judge.judge_host(target).await
                    } else {
                        Ok(("intercepted", "The gateway inspects each request to it.".into()))
                    }
                }
                Some(Err(Refusal { reason })) => Err(("intercepted", reason)),
                None if judge.rules.unlisted == Unlisted::NotRegistry => {
                    Err(("not-a-registry", "An install may reach only its registry.".into()))
                }
                None => {
                    permit = judge.token_swap(target).unwrap_or(permit);
                    judge.judge_host(target).await
                }
            },
        };
        match ruling {
            Ok(ruling) => judge.allow(target, ruling).await.map(|()| permit),
            Err(ruling) => Err(judge.note_refusal(target, ruling)),
        }
    }

    async fn divert(&self, opening: &Opening) -> Option<Diversion> {
        let rules = &self.0.rules;
        if rules.endpoint.is_some_and(|own| Target::from(own) == opening.origin.target) {
            return None;
        }
        let watcher = self.0.packages()?.watch(opening).await?;
        Some(rules.intercepted.as_ref()?.all.divert(opening.origin.clone(), watcher))
    }

    fn request_refused(&self, target: &Target, reason: &str) {
        let is_listed = self.0.rules.intercepted.as_ref().is_some_and(|own| own.all.claim(target).is_some());
        let reason = match self.0.token_swap(target).filter(|_| !is_listed) {
            Some(_) => format!(
                r#"{reason}. It is inspected because the server has a fake token; to give it the real one, add to its entry: "secrets": false"#
            ),
            None => reason.into(),
        };
        self.0.note_refusal(target, ("intercepted-request", reason));
    }

    fn dial_failed(&self, target: &Target, error: &DialError) {
        if matches!(error, DialError::Refused { .. }) {
            self.0.note_refusal(target, ("private-address", format!("{error}.")));
        } else {
            self.0.rules.owner.note(&ServerEvent::Unreachable { detail: &format!("{target}: {error}") });
        }
    }
}

impl Judge {
    pub(crate) fn packages(&self) -> Option<&Packages> {
        self.rules.intercepted.as_ref()?.packages.as_deref()
    }

    /// The swap of a well-known token. It needs the host to be allowed, and leaves its other ports to tunnels.
    fn token_swap(&self, target: &Target) -> Option<Permit> {
        self.rules.intercepted.as_ref()?.when_admitted.claim(target)?.ok()
    }

    /// `None` only once the package gate has ruled the target out, so that no registry is ever tunnelled.
    async fn claim(&self, target: &Target) -> Option<Result<Permit, Refusal>> {
        let all = &self.rules.intercepted.as_ref()?.all;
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
        if matches!(self.rules.hosts.judge(target), HostVerdict::Allowed { .. }) {
            Ok(("allowed-domain", "It is in `allowedDomains`.".into()))
        } else if self.leased.lock().contains(target) {
            Ok(("allowed-call", "A call that was allowed names it.".into()))
        } else if matches!(target.port(), 80 | 443) && self.added.lock().contains(&target.host()) {
            Ok(("added-domain", "`add_proxy_domain` opened it.".into()))
        } else if self.rules.unasked.iter().any(|host| host.eq_ignore_ascii_case(&target.host())) {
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
            ..Request::new(ic_approvals::Kind::Egress)
        };
        // A program that gives up first never hears the refusal, but its failure can still be explained.
        let on_wait = |id| drop(self.remember(target, &refused(&Unapproved::Pending(id).to_string()).1));
        let owner = &self.rules.owner;
        match owner.ask(request, owner.usual_patience(), on_wait).await {
            Ok(approved) => {
                self.last_refusal.lock().take();
                Ok((RULE, approved.to_string()))
            }
            Err(Unapproved::NobodyToAsk) => Err(refused("It is not in `allowedDomains`.")),
            Err(why @ Unapproved::Denied { .. }) => Err((RULE, why.to_string())),
            Err(why) => Err(refused(&why.to_string())),
        }
    }

    /// Writes the `egress` line. A connection that cannot be recorded is refused.
    async fn allow(&self, target: &Target, (rule, reason): Ruling) -> Result<(), Refusal> {
        self.tally.lock().count(target, true);
        let (host, port) = (target.host(), Some(target.port()));
        let event =
            ConnectionEvent { host: Some(&host), port, decision: Decision::Allow, rule, reason: &reason };
        let recorded = self.rules.owner.record(&event).await;
        recorded
            .map_err(|error| self.refusal(target, &format!("No connection opens unrecorded, and {error}.")))
    }

    fn note_refusal(&self, target: &Target, (rule, reason): Ruling) -> Refusal {
        self.tally.lock().count(target, false);
        let (host, port) = (target.host(), Some(target.port()));
        self.rules.owner.note(&ConnectionEvent {
            host: Some(&host),
            port,
            decision: Decision::Deny,
            rule,
            reason: &reason,
        });
        self.refusal(target, &reason)
    }

    fn refusal(&self, target: &Target, why: &str) -> Refusal {
        Refusal { reason: format!("[SANDBOX BLOCKED] {}", self.remember(target, why)) }
    }

    fn remember(&self, target: &Target, why: &str) -> String {
        let text = format!("`{}` may not connect to {target}. {why}", self.rules.owner.name);
        *self.last_refusal.lock() = Some((Instant::now(), text.clone()));
        text
    }

    fn how_to_allow(&self, target: &Target) -> String {
        let entry =
            if ic_mitm::DEFAULT_PORTS.contains(&target.port()) { target.host() } else { target.to_string() };
        let network = format!(r#""network": {{"allowedDomains": ["{entry}"]}}"#);
        if self.rules.owner.is_agent {
            format!(
                "To allow it, add to {}: {network}",
                self.rules.owner.session.location.home.config_file().display()
            )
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
