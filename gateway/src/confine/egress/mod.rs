//! One sandbox's way out: each connection is judged by host, recorded, and only then dialled.

mod judge;
mod owner;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use ic_config::SandboxConfig;
use ic_mitm::{Gate, HostRules, HostVerdict, Proxy, Target};
use ic_policy::ResolvedValue;
use ic_sandbox::{Destination, Network};
pub(crate) use owner::{Owner, Unapproved};
use parking_lot::Mutex;
use url::Url;

use crate::outbound::Intercepted;
use crate::servers::Server;

/// The most hosts that `add_proxy_domain` keeps open.
const MAX_ADDED_HOSTS: usize = 256;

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
    let proxy = proxy.for_client_at(stream.peer_addr().ok().map(|client| client.port()));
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

/// Rules that write down this one target.
fn only(target: &Target) -> HostRules {
    HostRules::new(&[target.to_string()], &[""; 0]).unwrap_or_default()
}
