//! One principal's servers, and what they offer between them.

mod catalog;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use catalog::Catalog;
use ic_mcp::client_edge::Audience;
use ic_mcp::{Capabilities, ListKind};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use crate::gateway::Gateway;
use crate::loading::Loaded;
use crate::metrics::Metrics;
use crate::outbound::proxy_tools;
use crate::servers::Server;
use crate::tenant::Peer;

/// How long lists wait for slow servers once the first is ready. Latecomers arrive as a list change.
const STRAGGLER_WAIT: Duration = Duration::from_secs(5);
/// How long a server's handshake waits to learn what the client can do.
const GREETING_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Roster {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) principal: String,
    pub(crate) peer: Peer,
    pub(crate) audience: Arc<Audience>,
    pub(crate) metrics: Metrics,
    /// In the config's order.
    servers: Mutex<Vec<Arc<Server>>>,
    /// Also marked changed whenever a server's state is.
    catalog: watch::Sender<Arc<Catalog>>,
    capabilities: watch::Sender<Option<Capabilities>>,
    first_ready: std::sync::OnceLock<Instant>,
    listed: AtomicBool,
}

impl Roster {
    pub(crate) fn start(gateway: Arc<Gateway>, principal: &str, peer: Peer) -> Arc<Self> {
        let roster = Arc::new(Self {
            gateway,
            principal: principal.to_owned(),
            peer,
            audience: Arc::default(),
            metrics: Metrics::new(principal),
            servers: Mutex::default(),
            catalog: watch::Sender::default(),
            capabilities: watch::Sender::new(match peer {
                Peer::Stdio => None,
                Peer::Listener => Some(Capabilities::ANY_INPUT),
                Peer::Command => Some(Capabilities::default()),
            }),
            first_ready: std::sync::OnceLock::new(),
            listed: AtomicBool::new(false),
        });
        roster.apply(&roster.gateway.loaded());
        roster
    }

    /// Starts, restarts and stops servers until they match `loaded`. Calls under way finish where they began.
    pub(crate) fn apply(self: &Arc<Self>, loaded: &Loaded) {
        let policy = loaded.policy_of(&self.principal);
        let mut previous = self.servers();
        let built_in = proxy_tools::entry(&self.gateway);
        let servers = loaded.servers.iter().chain(&built_in).map(|config| {
            let old = previous.extract_if(.., |server| server.config.name == config.name).next();
            match old {
                Some(old) if old.adopt(config, policy) => old,
                old => Server::start(self.clone(), config.clone(), policy.clone(), old),
            }
        });
        *self.servers.lock() = servers.collect();
        previous.iter().for_each(|server| server.stop());
        self.apply_lock();
    }

    /// Follows a change of the lock that is in force.
    pub(crate) fn apply_lock(&self) {
        self.servers().iter().for_each(|server| server.apply_lock());
        self.rebuild(&[]);
    }

    pub(crate) fn stop(&self) {
        self.servers().iter().for_each(|server| server.stop());
    }

    pub(crate) fn servers(&self) -> Vec<Arc<Server>> {
        self.servers.lock().clone()
    }

    /// Takes in a change of any server's state or lists. `announced` are the lists that a server said had changed.
    pub(crate) fn rebuild(&self, announced: &[ListKind]) {
        let servers = self.servers();
        // The built-in server is ready at once, and must not cut short the wait for the user's own.
        if servers.iter().any(|server| server.is_ready() && server.config.name != proxy_tools::NAME) {
            self.first_ready.get_or_init(Instant::now);
        }
        let catalog = Arc::new(Catalog::merge(&servers));
        let before = self.catalog.send_replace(catalog.clone());
        // Before anyone has listed, servers coming up are no news.
        let differs = |kind| self.listed.load(Relaxed) && catalog.list(kind).get() != before.list(kind).get();
        let mut changed: Vec<_> =
            ListKind::ALL.into_iter().filter(|kind| announced.contains(kind) || differs(*kind)).collect();
        changed.dedup_by_key(|kind| kind.changed_notification());
        changed.into_iter().for_each(|kind| self.audience.list_changed(kind));
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    /// Waits until no server is on its first start or is reading its lists again. Both have deadlines.
    pub(crate) async fn settled(&self) -> Arc<Catalog> {
        self.until(|_| self.is_settled()).await
    }

    /// The catalog to answer a list request from.
    pub(crate) async fn for_listing(&self) -> Arc<Catalog> {
        self.until(|_| self.first_ready.get().is_some() || self.is_settled()).await;
        if let Some(first_ready) = self.first_ready.get() {
            let _ = timeout_at(*first_ready + STRAGGLER_WAIT, self.settled()).await;
        }
        self.listed.store(true, Relaxed);
        self.catalog()
    }

    /// Looks something up, and waits for it while a server that may yet offer it is not settled.
    pub(crate) async fn find<T>(&self, lookup: impl Fn(&Catalog) -> Option<T>) -> Option<T> {
        if let Some(found) = lookup(&self.catalog.borrow()) {
            return Some(found);
        }
        lookup(&*self.until(|catalog| lookup(catalog).is_some() || self.is_settled()).await)
    }

    pub(crate) fn withholds(&self, shown: &str) -> bool {
        self.servers().iter().any(|server| catalog::withholds(server, shown))
    }

    pub(crate) fn greet(&self, capabilities: Capabilities) {
        self.capabilities.send_if_modified(|known| known.is_none() && known.replace(capabilities).is_none());
    }

    /// What to tell a legacy server that its client can do, which it hears only once.
    pub(crate) async fn client_capabilities(&self) -> Capabilities {
        let mut known = self.capabilities.subscribe();
        let _ = timeout(GREETING_WAIT, known.wait_for(Option::is_some)).await;
        self.capabilities.borrow().unwrap_or(Capabilities::ANY_INPUT)
    }

    /// The servers' descriptions, and the instructions of those that are up.
    pub(crate) fn instructions(&self) -> Option<String> {
        let describe = |server: &Arc<Server>| {
            let offer = server.offer();
            let text = offer.instructions().or(server.config.description.as_deref())?;
            Some(format!("## {}\n{text}", server.config.name))
        };
        let sections: Vec<_> = self.servers().iter().filter_map(describe).collect();
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    fn is_settled(&self) -> bool {
        self.servers.lock().iter().all(|server| server.is_settled())
    }

    async fn until(&self, condition: impl Fn(&Catalog) -> bool) -> Arc<Catalog> {
        let _ = self.catalog.subscribe().wait_for(|catalog| condition(catalog)).await;
        self.catalog()
    }
}
