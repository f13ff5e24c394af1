//! One running gateway: its configuration, its logs, and a tenant for each principal.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use ic_approvals::Queue;
use ic_audit::{AuditLog, Destination, Kind, Redactor, SESSION_LOG_NAME, printable};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::sync::watch;

use crate::confine::egress::Egress;
use crate::exit::usage;
use crate::loading::Loaded;
use crate::options::ApprovalMode;
use crate::session_log::SessionLog;
use crate::sessions::{self, SessionFolder};
use crate::site::Site;
use crate::status;
use crate::tenant::{Peer, Tenant};
use crate::trust::{Exposure, Untrusted};

/// Long enough for a server to be asked, then told, then made to stop.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Gateway {
    pub(crate) site: Site,
    pub(crate) session: String,
    pub(crate) folder: SessionFolder,
    pub(crate) audit: Arc<AuditLog>,
    /// `None` when the log goes to stdout.
    pub(crate) audit_file: Option<PathBuf>,
    pub(crate) session_log: SessionLog,
    pub(crate) remote: ic_remote::Context,
    /// Whether the last [`Self::note`] was written.
    recording: AtomicBool,
    /// Set before any tenant starts, if an agent uses the proxy.
    pub(crate) agent_egress: OnceLock<Egress>,
    approvals: OnceLock<Queue>,
    exposure: Exposure,
    loaded: Mutex<Arc<Loaded>>,
    tenants: Mutex<BTreeMap<String, Arc<Tenant>>>,
    /// Each live server process or remote session holds a receiver.
    processes: watch::Sender<()>,
}

impl Gateway {
    /// Loads everything and opens the logs. No server starts until a tenant is asked for.
    pub(crate) fn start(site: Site) -> Result<Arc<Self>> {
        if site.options.config.is_none() && site.options.command.is_empty() && !site.options.has_agent {
            return Err(usage("no servers: pass --config FILE or `-- COMMAND...`, or try `ic-gateway demo`"));
        }
        let loaded = Loaded::read(&site)?;
        Self::start_with(site, loaded)
    }

    /// For a command that has more to check between the loading and the first file that is made.
    pub(crate) fn start_with(site: Site, loaded: Loaded) -> Result<Arc<Self>> {
        let session = sessions::new_id();
        let path = site.home.sessions().join(&session);
        let unwritable =
            |error| usage(format!("cannot write in {}: {error}; set IRONCURTAIN_HOME", path.display()));
        let folder = SessionFolder::create(path.clone()).map_err(unwritable)?;
        let session_log = SessionLog::create(&path).map_err(unwritable)?;
        let destination = match site.audit_file() {
            Some(file) => Destination::Shared(file),
            None if site.options.audits_to_stdout() => Destination::Stdout,
            None => Destination::Private(path.join(SESSION_LOG_NAME)),
        };
        let audit_file = match &destination {
            Destination::Shared(file) | Destination::Private(file) => Some(file.clone()),
            Destination::Stdout => None,
        };
        let opening = json!({
            "sessionId": session,
            "gatewayVersion": env!("CARGO_PKG_VERSION"),
            "workspace": site.workspace.to_string_lossy(),
            "policy": loaded.policy.name(),
            "policyDigest": loaded.policy.digest(),
        });
        let redactor = Redactor::new(loaded.settings.audit_redaction, loaded.secret_values());
        let audit =
            AuditLog::open_sealed(destination, &opening, redactor, site.home.root()).map_err(|error| {
                usage(format!("{error}; no call runs unrecorded, so fix this or change --audit-log"))
            })?;
        tracing::info!(
            "policy {}, workspace {}, audit log {}",
            loaded.policy.name(),
            site.workspace.display(),
            audit_file.as_ref().map_or("on stdout".into(), |file| file.to_string_lossy()),
        );
        let gateway = Arc::new(Self {
            remote: site.remote_context(),
            exposure: Exposure::begin(&site)?,
            site,
            session,
            folder,
            recording: AtomicBool::new(true),
            agent_egress: OnceLock::new(),
            approvals: OnceLock::new(),
            audit: Arc::new(audit.in_parts_of(loaded.settings.logs.rotate_bytes)),
            audit_file,
            session_log,
            loaded: Mutex::new(Arc::new(loaded)),
            tenants: Mutex::default(),
            processes: watch::Sender::new(()),
        });
        if gateway.site.options.approvals == ApprovalMode::Ask {
            gateway.open_approvals();
        }
        crate::lock::follow(&gateway);
        sessions::keep_pruning(&gateway);
        Ok(gateway)
    }

    fn open_approvals(self: &Arc<Self>) {
        let (site, settings, this) = (&self.site, &self.loaded().settings, Arc::downgrade(self));
        let opened = Queue::open(ic_approvals::Options {
            home: site.home.root().to_owned(),
            user_home: Some(site.environment.user_home.clone()),
            timeout: settings.escalation_timeout,
            notifier: settings
                .approvals
                .notify
                .then(|| ic_approvals::find_notifier(&site.workspace))
                .flatten(),
            audit: self.audit.clone(),
            status: Box::new(move || {
                this.upgrade().map(|gateway| status::of_gateway(&gateway)).unwrap_or_default()
            }),
        });
        match opened {
            Ok(queue) => drop(self.approvals.set(queue)),
            Err(error) => tracing::warn!("nobody can be asked, so every escalation is refused: {error}"),
        }
    }

    /// `None` if nobody is to be asked.
    pub(crate) fn approvals(&self) -> Option<&Queue> {
        self.approvals.get()
    }

    pub(crate) fn loaded(&self) -> Arc<Loaded> {
        self.loaded.lock().clone()
    }

    /// The principal's own servers and policy, started on first use.
    pub(crate) fn tenant(self: &Arc<Self>, principal: &str, peer: Peer) -> Arc<Tenant> {
        let mut tenants = self.tenants.lock();
        if let Some(tenant) = tenants.get(principal) {
            return tenant.clone();
        }
        let tenant = Tenant::start(self.clone(), principal, peer);
        tenants.insert(principal.to_owned(), tenant.clone());
        tenant
    }

    /// Stops the servers of a principal that may call no more.
    pub(crate) fn dismiss(&self, principal: &str) {
        let tenant = self.tenants.lock().remove(principal);
        tenant.inspect(|tenant| tenant.stop());
    }

    pub(crate) fn tenants(&self) -> Vec<Arc<Tenant>> {
        self.tenants.lock().values().cloned().collect()
    }

    /// Reads every file again. If any is bad, all that was in force stays so.
    pub(crate) fn reload(&self) {
        let loaded = match Loaded::read(&self.site) {
            Ok(loaded) => Arc::new(loaded),
            Err(error) => {
                tracing::error!("not reloaded, so the previous policy and servers stay in force: {error:#}");
                self.exposure.ask(self, error.downcast_ref().map_or(&[], |Untrusted(changes)| changes));
                return self
                    .note(Kind::Session, &json!({"event": "reload-failed", "detail": error.to_string()}));
            }
        };
        self.exposure.ask(self, loaded.skipped_dotenv.as_slice());
        self.audit.redactor().add_secrets(loaded.secret_values());
        *self.loaded.lock() = loaded.clone();
        for tenant in self.tenants() {
            tenant.roster.apply(&loaded);
        }
        let (name, digest) = (loaded.policy.name(), loaded.policy.digest());
        self.note(Kind::Session, &json!({"event": "reload", "policy": name, "policyDigest": digest}));
        tracing::info!("reloaded; policy {name}");
    }

    /// Stops every server, waits for their processes to end, and closes the log.
    pub(crate) async fn shut_down(&self) {
        for tenant in self.tenants() {
            tenant.stop();
        }
        // Calls that were just cancelled write their last line when the runtime drops them.
        tokio::task::yield_now().await;
        let all_ended = tokio::time::timeout(SHUTDOWN_WAIT, self.processes.closed()).await.is_ok();
        self.exposure.end(self, all_ended).await;
        if let Err(error) = self.audit.close() {
            tracing::error!("{error}");
        }
    }

    /// Holds up [`Self::shut_down`] until it is dropped.
    pub(crate) fn track_process(&self) -> watch::Receiver<()> {
        self.processes.subscribe()
    }

    /// Records something that has already happened, and so cannot be refused for want of a log.
    pub(crate) fn note(&self, kind: Kind, fields: &impl Serialize) {
        let written = self.audit.note(kind, fields).inspect_err(|error| tracing::error!("{error}"));
        self.recording.store(written.is_ok(), Relaxed);
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.recording.load(Relaxed)
    }

    /// Text from a server or an agent, fit for a terminal or a log.
    pub(crate) fn sanitise(&self, text: &str) -> String {
        printable(&self.audit.redactor().mask_text(text)).into_owned()
    }
}
