//! One configured server across its restarts: its state, its lists and the policy bound to them.

mod enforcement;
mod instance;
mod offer;
mod one_call;
mod process;
mod remote;
mod roots;
mod subscriptions;
mod supervisor;
mod withholding;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use enforcement::Enforcement;
use ic_approvals::Binding;
use ic_audit::Kind;
use ic_config::{ServerConfig, Transport};
use ic_mcp::ListKind;
use ic_policy::Policy;
pub(crate) use instance::Instance;
pub(crate) use offer::Offer;
pub(crate) use one_call::Widening;
use parking_lot::Mutex;
pub(crate) use roots::Roots;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, Semaphore, watch};

use crate::gateway::Gateway;
use crate::roster::Roster;

const MAX_ONE_CALL_INSTANCES: usize = 8;

#[derive(Clone)]
pub(crate) enum State {
    Starting,
    Ready(Arc<Instance>),
    /// Waiting to be started again.
    Failed(String),
    Stopped,
}

pub(crate) struct Server {
    pub(crate) config: ServerConfig,
    pub(crate) roster: Arc<Roster>,
    /// The repository that a git server was last told to work in.
    pub(crate) working_dir: Mutex<Option<PathBuf>>,
    /// Kept while the server is down, so that a restart does not make its tools come and go.
    offer: Mutex<Arc<Offer>>,
    state: watch::Sender<State>,
    settled: AtomicBool,
    /// Lists that the server says have changed.
    stale: Mutex<Vec<ListKind>>,
    went_stale: Notify,
    listing: watch::Sender<withholding::Listing>,
    /// How often something new has been withheld.
    reports: AtomicUsize,
    one_call_places: Arc<Semaphore>,
    subscriptions: Arc<subscriptions::Subscriptions>,
}

impl Server {
    /// `replaced` is the same entry's server from before a reload.
    pub(crate) fn start(
        roster: Arc<Roster>,
        config: ServerConfig,
        policy: Arc<Policy>,
        replaced: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let inherited = replaced.as_ref().filter(|old| old.config == config).map(|old| old.offer());
        let offer =
            inherited.map_or_else(|| Offer::empty(&config, &policy), |offer| offer.under(&config, &policy));
        let server = Arc::new(Self {
            config,
            roster,
            working_dir: Mutex::default(),
            offer: Mutex::new(Arc::new(offer)),
            state: watch::Sender::new(State::Starting),
            settled: AtomicBool::new(false),
            stale: Mutex::default(),
            went_stale: Notify::new(),
            listing: watch::Sender::default(),
            reports: AtomicUsize::new(0),
            one_call_places: Arc::new(Semaphore::new(MAX_ONE_CALL_INSTANCES)),
            subscriptions: replaced.as_ref().map(|old| old.subscriptions.clone()).unwrap_or_default(),
        });
        replaced.inspect(|old| old.stop());
        tokio::spawn(supervisor::supervise(server.clone()));
        server
    }

    /// Takes on a reloaded policy, unless the process would have had to start differently.
    pub(crate) fn adopt(&self, config: &ServerConfig, policy: &Arc<Policy>) -> bool {
        let current = self.offer();
        let next = current.under(config, policy);
        let same_start = *config == self.config && next.reach() == current.reach();
        if same_start {
            *self.offer.lock() = Arc::new(next);
        }
        same_start
    }

    pub(crate) fn stop(&self) {
        self.state.send_replace(State::Stopped);
    }

    pub(crate) fn gateway(&self) -> &Arc<Gateway> {
        &self.roster.gateway
    }

    pub(crate) fn offer(&self) -> Arc<Offer> {
        self.offer.lock().clone()
    }

    pub(crate) fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.config.transport, Transport::Stdio { .. })
    }

    pub(crate) fn is_ready(&self) -> bool {
        matches!(*self.state.borrow(), State::Ready(_))
    }

    /// Whether its lists are as current as they will get.
    pub(crate) fn is_settled(&self) -> bool {
        self.settled.load(Relaxed)
    }

    pub(crate) fn call_timeout(&self) -> Duration {
        self.config.call_timeout.unwrap_or_else(|| self.gateway().loaded().settings.limits.call_timeout)
    }

    pub(crate) fn start_timeout(&self) -> Duration {
        self.config.start_timeout.unwrap_or_else(|| self.gateway().loaded().settings.limits.start_timeout)
    }

    /// The running instance, waited for if one is starting; else why there is none.
    pub(crate) async fn instance(&self) -> Result<Arc<Instance>, String> {
        let outcome = |state: &State| match state {
            State::Ready(instance) if !instance.is_closed() => Some(Ok(instance.clone())),
            State::Ready(_) | State::Starting => None,
            State::Failed(reason) => Some(Err(reason.clone())),
            State::Stopped => Some(Err("it was stopped".to_owned())),
        };
        if let Some(outcome) = outcome(&self.state.borrow()) {
            return outcome;
        }
        let mut state = self.state.subscribe();
        let _ = tokio::time::timeout(self.start_timeout(), state.wait_for(|state| outcome(state).is_some()))
            .await;
        outcome(&self.state.borrow()).unwrap_or_else(|| Err("it is still starting".to_owned()))
    }

    /// The folders outside the workspace that its sandbox may write.
    pub(crate) fn write_grants(&self) -> Vec<PathBuf> {
        let from_rules =
            self.offer().rules.grants().into_iter().filter(|grant| grant.write).map(|grant| grant.path);
        self.config.sandbox.iter().flat_map(|config| config.allow_write.clone()).chain(from_rules).collect()
    }

    /// What an approval for this server is bound to.
    pub(crate) fn binding(&self) -> Binding {
        // Secrets are left out, so that a grant outlives a rotated token.
        let secrets = self.config.secret_values();
        let launch = match &self.config.transport {
            Transport::Stdio { command, args, env, cwd } => {
                let env: Vec<_> = env
                    .iter()
                    .map(|(name, value)| (name, (!secrets.contains(value)).then_some(value)))
                    .collect();
                let image = self.config.image.as_deref().unwrap_or_default();
                format!("{:?}{image}", (command, args, env, cwd, &self.config.sandbox))
            }
            Transport::BuiltIn => String::new(),
            // A header can choose the account or project that a call acts on.
            Transport::Remote { url, headers, .. } => {
                let is_public = |value: &&String| !secrets.iter().any(|secret| value.contains(secret));
                let headers: Vec<_> =
                    headers.iter().map(|(name, value)| (name, Some(value).filter(is_public))).collect();
                format!("{:?}", (url.as_str(), headers))
            }
        };
        Binding {
            workspace: self.gateway().site.workspace.to_string_lossy().into_owned(),
            launch: hex::encode(Sha256::digest(launch)),
            policy: self.offer().policy.digest().to_owned(),
        }
    }

    /// Writes a `server` line, with the members of `details`.
    pub(crate) fn record(&self, event: &str, mut details: Value) {
        let mut line =
            json!({"principal": self.roster.principal, "serverName": self.config.name, "event": event});
        if let (Some(line), Some(details)) = (line.as_object_mut(), details.as_object_mut()) {
            line.append(details);
        }
        self.gateway().note(Kind::Server, &line);
    }

    /// Writes something that the server said to the session log, and returns it as written.
    pub(crate) fn log(&self, text: &str) -> String {
        let text = self.gateway().sanitise(text);
        self.gateway().session_log.write(&self.config.name, &text);
        text
    }

    fn mark_stale(&self, kind: ListKind) {
        let mut stale = self.stale.lock();
        if !stale.contains(&kind) {
            stale.push(kind);
        }
        if kind == ListKind::Tools {
            self.listing.send_modify(|listing| listing.announced += 1);
        }
        self.settled.store(false, Relaxed);
        self.went_stale.notify_one();
    }

    /// Publishes a new state, unless the server has been stopped meanwhile.
    fn enter(&self, next: State) {
        self.state.send_if_modified(|state| {
            let live = !matches!(state, State::Stopped);
            if live {
                *state = next;
            }
            live
        });
        self.settle(&[]);
    }

    fn settle(&self, announced: &[ListKind]) {
        self.settled.store(true, Relaxed);
        self.roster.rebuild(announced);
    }
}
