//! One sandbox's access to one registry, and the state that it shares with others.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ic_base::text::printable;
use ic_mitm::{Dialer, Origin};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::answer::Client;
use crate::cache::Cache;
use crate::refused::{Outcome, Refused};
use crate::rules::PackageRules;
use crate::source::RegistrySource;
use crate::{Decision, Ecosystem, Event, Host, Rule, Rules, Step};

/// Reading fewer bytes than this takes less time than waking another thread.
const MAX_INLINE_BYTES: usize = 64 << 10;

/// A registry's place in the list, and a package's name there.
pub(crate) type PackageKey = (usize, String);

/// What all the sandboxes of one gateway share.
pub(crate) struct GatewayState {
    pub(crate) rules: Arc<Rules>,
    /// Locked while the advisories are read.
    pub(crate) loading: tokio::sync::Mutex<()>,
    pub(crate) cache: Cache,
    /// A permit for each byte of metadata that may be held.
    pub(crate) room: Arc<Semaphore>,
    pub(crate) sources: Vec<Arc<RegistrySource>>,
    /// The index for the next source that a sandbox adopts.
    pub(crate) next_index: AtomicUsize,
    pub(crate) dialer: Dialer,
}

/// What all the requests of one sandbox share.
pub(crate) struct SandboxState {
    pub(crate) host: Arc<dyn Host>,
    /// The held versions that the log has been told of. It is locked while more are written.
    pub(crate) reported: tokio::sync::Mutex<HashSet<(PackageKey, String, Rule)>>,
    /// For each package, the versions or files that a person has let through.
    pub(crate) approved: Mutex<HashMap<PackageKey, HashSet<String>>>,
    pub(crate) transfers: Arc<Semaphore>,
    pub(crate) listings: Semaphore,
}

/// Made for each request: the sandbox that asks, and one registry that may answer.
#[derive(Clone)]
pub(crate) struct RegistryAccess {
    pub(crate) shared: Arc<GatewayState>,
    pub(crate) sandbox: Arc<SandboxState>,
    pub(crate) source: Arc<RegistrySource>,
    pub(crate) client: Client,
    /// The host that the sandbox was allowed to connect to, if the request came by a `Watcher`.
    pub(crate) admitted: Option<Origin>,
}

impl RegistryAccess {
    pub(crate) fn ecosystem(&self) -> Ecosystem {
        self.source.registry.ecosystem
    }

    /// A new event with the decision `allow` and no reason yet.
    pub(crate) fn event(&self, step: Step, package: Option<&str>) -> Event {
        Event {
            ecosystem: self.ecosystem(),
            origin: self.source.registry.origin.to_string(),
            step,
            package: package.map(Into::into),
            version: None,
            file: None,
            decision: Decision::Allow,
            rule: Rule::Passed,
            reason: String::new(),
            until: None,
        }
    }

    /// Writes `event` to the audit log. The caller acts only if this succeeds.
    pub(crate) async fn record(&self, event: &Event) -> Outcome<()> {
        let unrecorded =
            |cause| Refused::forbidden(Rule::Fault, format!("the audit log cannot be written: {cause}"));
        self.sandbox.host.record(event).await.map_err(|cause| unrecorded(cause).quiet())
    }

    /// Logs a refusal that the log does not have yet. The refusal stands whether or not that works.
    pub(crate) async fn log(&self, about: Event, refused: Refused) -> Refused {
        if !refused.is_quiet {
            let _ = self.record(&refused.event(about)).await;
        }
        refused.quiet()
    }

    /// Reads the advisories on another thread. Call it before [`Self::judge`], which would otherwise block to read
    /// them.
    pub(crate) async fn prepare_rules(&self) -> Outcome<()> {
        if self.shared.rules.is_loaded() {
            return Ok(());
        }
        let (_alone, shared) = (self.shared.loading.lock().await, self.shared.clone());
        off_thread(usize::MAX, move || drop(shared.rules.load_advisories())).await
    }

    pub(crate) fn judge(&self, package: &str) -> Outcome<PackageRules<'_>> {
        self.shared.rules.about(self.ecosystem(), package, Timestamp::now()).map_err(|problem| {
            let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
            let fault = format!("{}{line}: {}; {}", problem.file.display(), problem.cause, problem.fix);
            Refused::forbidden(
                Rule::Fault,
                format!("the OSV advisories cannot be read: {}", printable(&fault)),
            )
        })
    }

    /// Refuses a package of which no version could pass, so that the registry need not be asked.
    pub(crate) fn admit(&self, package: &str) -> Outcome<()> {
        match self.judge(package)?.whole_package() {
            Some(hold) if !(hold.can_be_approved() && self.has_approval_in(package)) => Err(hold.into()),
            _ => Ok(()),
        }
    }
}

/// Runs `job`, which reads about `bytes`, where it cannot stall the gateway's one thread.
pub(crate) async fn off_thread<T: Send + 'static>(
    bytes: usize,
    job: impl FnOnce() -> T + Send + 'static,
) -> Outcome<T> {
    if bytes <= MAX_INLINE_BYTES {
        return Ok(job());
    }
    let failed = |_| Refused::forbidden(Rule::Fault, "the gateway failed while reading the metadata");
    tokio::task::spawn_blocking(job).await.map_err(failed)
}
