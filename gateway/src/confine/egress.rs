//! One sandbox's way out: each connection is judged by host, recorded, and only then dialled.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use ic_approvals::{Binding, Category, Outcome, Request, Value};
use ic_audit::Kind;
use ic_config::SandboxConfig;
use ic_mcp::raw;
use ic_mitm::{DialError, Gate, HostRules, HostVerdict, Permit, Proxy, Refusal, Target};
use ic_policy::ResolvedValue;
use ic_sandbox::{Destination, Network};
use parking_lot::Mutex;
use serde_json::json;
use url::Url;

use crate::gateway::Gateway;
use crate::outbound::{Intercepted, PRINCIPAL, Packages};
use crate::servers::Server;

/// The most hosts that `add_proxy_domain` keeps open.
const MAX_ADDED_HOSTS: usize = 256;
/// The most refused hosts that a summary names.
const MAX_NAMED_REFUSALS: usize = 5;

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

/// Whose connections these are.
pub(crate) struct Owner {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) principal: String,
    pub(crate) name: String,
    /// What an approval is bound to.
    pub(crate) binding: Box<dyn Fn() -> Binding + Send + Sync>,
}

/// What only some sandboxes have.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) interceptors: Option<Intercepted>,
    /// The gateway's own MCP listener. Its calls are judged one by one, so connections to it are not.
    pub(crate) endpoint: Option<SocketAddr>,
    /// An agent's hosts are listed in `config.json`, and a server's in its entry.
    pub(crate) is_agent: bool,
    /// Hosts that nobody is asked about.
    pub(crate) unasked: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Egress {
    judge: Judge,
    proxy: Proxy<Judge>,
}

#[derive(Clone)]
struct Judge(Arc<Terms>);

struct Terms {
    owner: Owner,
    rules: HostRules,
    unlisted: Unlisted,
    extras: Extras,
    /// Names that `add_proxy_domain` opened.
    added: Mutex<BTreeSet<String>>,
    tally: Mutex<Tally>,
    /// Targets that calls now under way were allowed to name.
    leased: Mutex<Vec<Target>>,
    last_refusal: Mutex<Option<(Instant, String)>>,
}

#[derive(Default)]
struct Tally {
    allowed: u64,
    refused: u64,
    refused_hosts: BTreeSet<String>,
}

/// Keeps a call's targets open until it is dropped.
pub(crate) struct Lease(Judge, Vec<Target>);

/// Why a request for approval did not end in one. Each text is a sentence.
pub(crate) enum Unapproved {
    NobodyToAsk,
    Denied(String),
    Unanswered(String),
}

impl Owner {
    /// Approvals are bound to `program`.
    pub(crate) fn of_agent(gateway: &Arc<Gateway>, program: &str) -> Self {
        let binding = Binding {
            workspace: gateway.site.workspace.to_string_lossy().into_owned(),
            launch: program.to_owned(),
            policy: gateway.loaded().policy.digest().to_owned(),
        };
        let (principal, name) = (PRINCIPAL.into(), PRINCIPAL.into());
        Self { gateway: gateway.clone(), principal, name, binding: Box::new(move || binding.clone()) }
    }

    /// Asks in the owner's name, and says who approved. `on_wait` is told where the request waits.
    pub(crate) async fn ask(
        &self,
        request: Request,
        on_wait: impl FnOnce(&str),
    ) -> Result<String, Unapproved> {
        let Self { gateway, principal, name, binding } = self;
        let queue = gateway.approvals().ok_or(Unapproved::NobodyToAsk)?;
        let request =
            Request { principal: principal.clone(), server: name.clone(), binding: binding(), ..request };
        if let Some(grant) = queue.granted(&request) {
            return Ok(format!("approved by grant {grant}"));
        }
        let refused = |refusal| Unapproved::Unanswered(format!("Nobody can be asked: {refusal}."));
        let mut ticket = queue.ask(request).map_err(refused)?;
        let pending = format!(
            "Request {} waits in `ic-gateway approvals`; try again once it is approved.",
            ticket.id()
        );
        on_wait(&pending);
        match tokio::time::timeout(gateway.loaded().settings.approvals.hold, ticket.wait()).await {
            Ok(Outcome::Approved(approval)) => {
                Ok(format!("approved by {} in request {}", approval.by, approval.id))
            }
            Ok(Outcome::Denied { note }) => {
                Err(Unapproved::Denied(format!("A person denied it. {}", note.unwrap_or_default())))
            }
            Ok(Outcome::TimedOut) => {
                Err(Unapproved::Unanswered("The request for approval timed out.".into()))
            }
            Ok(Outcome::Refused(refusal)) => Err(refused(refusal)),
            Err(_) => Err(Unapproved::Unanswered(pending)),
        }
    }

    pub(crate) fn of_server(server: &Arc<Server>) -> Self {
        Self {
            gateway: server.gateway().clone(),
            principal: server.roster.principal.clone(),
            name: server.config.name.clone(),
            binding: Box::new({
                let server = server.clone();
                move || server.binding()
            }),
        }
    }
}

impl Egress {
    pub(crate) fn with_extras(owner: Owner, rules: HostRules, unlisted: Unlisted, extras: Extras) -> Self {
        let dialer = owner.gateway.remote.dialer.clone();
        let judge = Judge(Arc::new(Terms {
            owner,
            rules,
            unlisted,
            extras,
            added: Mutex::default(),
            tally: Mutex::default(),
            leased: Mutex::default(),
            last_refusal: Mutex::default(),
        }));
        Self { proxy: Proxy::new(judge.clone(), dialer), judge }
    }

    pub(super) fn of_server(
        server: &Arc<Server>,
        config: &SandboxConfig,
        unlisted: Unlisted,
        interceptors: Option<Intercepted>,
    ) -> Result<Self, String> {
        let extras = Extras { interceptors, ..Extras::default() };
        Ok(Self::with_extras(Owner::of_server(server), rules_of(config)?, unlisted, extras))
    }

    /// What the sandbox must listen on. Even with no network it has a proxy, so that attempts are recorded.
    pub(crate) fn network(&self) -> Network {
        let Terms { rules, extras, .. } = &*self.judge.0;
        let (mut ports, mut addresses) = (rules.ports(), rules.literal_addresses());
        addresses.extend(extras.endpoint);
        for origin in extras.interceptors.iter().flat_map(|own| own.all.origins()) {
            ports.insert(origin.target.port());
            addresses.extend(only(&origin.target).literal_addresses());
        }
        Network::Proxied {
            ports: ports.into_iter().collect(),
            loopback_addresses: addresses.into_iter().filter(|address| address.ip().is_loopback()).collect(),
        }
    }

    /// The same way out, for a listener. With a `user:password`, clients must show it.
    pub(crate) fn proxy_server(&self, login: Option<&str>) -> Proxy<impl Gate + use<>> {
        let dialer = self.judge.0.owner.gateway.remote.dialer.clone();
        login.map_or_else(|| self.proxy.clone(), |login| Proxy::with_login(self.judge.clone(), dialer, login))
    }

    /// Opens the target's host on ports 80 and 443. False if it was open already, or is intercepted.
    pub(crate) fn add_host(&self, target: &Target) -> Result<bool, String> {
        let (terms, host) = (&self.judge.0, target.host());
        let is_intercepted = self.intercepted_hosts().contains(&host);
        let mut added = terms.added.lock();
        match terms.rules.judge(target) {
            HostVerdict::Denied => Err(format!("DENIED: {host} is in `deniedDomains`.")),
            _ if added.len() >= MAX_ADDED_HOSTS => {
                Err(format!("{MAX_ADDED_HOSTS} hosts are open; remove one first."))
            }
            HostVerdict::Unlisted if !is_intercepted => Ok(added.insert(host)),
            _ => Ok(false),
        }
    }

    /// Connections that are open stay so.
    pub(crate) fn remove_host(&self, target: &Target) -> bool {
        self.judge.0.added.lock().remove(&target.host())
    }

    pub(crate) fn added_hosts(&self) -> BTreeSet<String> {
        self.judge.0.added.lock().clone()
    }

    pub(crate) fn intercepted_hosts(&self) -> BTreeSet<String> {
        let origins = self.judge.0.extras.interceptors.iter().flat_map(|own| own.all.origins());
        origins.map(|origin| origin.target.host()).collect()
    }

    pub(crate) fn summary(&self) -> String {
        let Tally { allowed, refused, refused_hosts } = &*self.judge.0.tally.lock();
        let hosts: Vec<_> = refused_hosts.iter().map(String::as_str).collect();
        let hosts = if hosts.is_empty() { String::new() } else { format!(" ({})", hosts.join(", ")) };
        format!("network: {allowed} allowed, {refused} refused{hosts}")
    }

    /// Serves a connection that the sandbox opened.
    pub(crate) fn accept(&self, stream: std::net::TcpStream, to: Destination) {
        hand_over(&self.proxy, stream, to);
    }

    /// Opens the hosts of a call's URLs, so that nobody is asked twice about one fetch.
    pub(crate) fn lease(&self, values: &[ResolvedValue]) -> Option<Lease> {
        let targets: Vec<_> =
            values.iter().filter(|it| it.role.is_url()).filter_map(|it| target_of(&it.value)).collect();
        (!targets.is_empty()).then(|| {
            self.judge.0.leased.lock().extend(targets.iter().cloned());
            Lease(self.judge.clone(), targets)
        })
    }

    /// Remembers something that the keeper refused, to explain a failure with.
    pub(crate) fn note_refusal(&self, text: String) {
        *self.judge.0.last_refusal.lock() = Some((Instant::now(), text));
    }

    pub(super) fn refusal_since(&self, since: Instant) -> Option<String> {
        self.judge.0.last_refusal.lock().as_ref().filter(|(at, _)| *at >= since).map(|(_, text)| text.clone())
    }
}

pub(crate) fn rules_of(config: &SandboxConfig) -> Result<HostRules, String> {
    // An entry may go on to name a repository, which only the policy can see.
    let allowed: Vec<_> = config.allowed_domains.iter().filter_map(|entry| entry.split('/').next()).collect();
    let denied: Vec<_> = config.denied_domains.iter().filter(|entry| !entry.contains('/')).collect();
    HostRules::new(&allowed, &denied).map_err(|error| error.to_string())
}

pub(crate) fn network_for(rules: &HostRules) -> Network {
    let loopback = rules.literal_addresses().into_iter().filter(|address| address.ip().is_loopback());
    Network::Proxied { ports: rules.ports().into_iter().collect(), loopback_addresses: loopback.collect() }
}

pub(crate) fn hand_over(proxy: &Proxy<impl Gate>, stream: std::net::TcpStream, to: Destination) {
    let Ok(stream) = stream.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(stream))
    else {
        return;
    };
    let _ = stream.set_nodelay(true);
    let proxy = proxy.clone();
    match to {
        Destination::Proxy => drop(tokio::spawn(proxy.serve_proxy(stream))),
        Destination::Host { host, port } => {
            if let Ok(target) = Target::new(&host, port) {
                tokio::spawn(proxy.serve_direct(stream, target));
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut leased = self.0.0.leased.lock();
        for target in &self.1 {
            leased.extract_if(.., |other| other == target).next();
        }
    }
}

fn target_of(url: &str) -> Option<Target> {
    if url.contains("://") {
        let url = Url::parse(url).ok()?;
        let port = url.port_or_known_default().or((url.scheme() == "ssh").then_some(22))?;
        return Target::new(url.host_str()?, port).ok();
    }
    // git's `user@host:path`.
    Target::new(url.split_once(':')?.0.rsplit('@').next()?, 22).ok()
}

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
                None => terms.judge_host(target).await,
            },
        };
        terms.record(target, ruling).map(|()| permit)
    }

    fn request_refused(&self, target: &Target, reason: &str) {
        let _ = self.0.record(target, Err(("intercepted-request", reason.into())));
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

/// Rules that write down this one target.
fn only(target: &Target) -> HostRules {
    HostRules::new(&[target.to_string()], &[""; 0]).unwrap_or_default()
}
