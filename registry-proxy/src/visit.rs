//! One request of one sandbox to one registry.

use std::sync::Arc;

use ic_base::inert;
use ic_mitm::Origin;
use jiff::Timestamp;

use crate::answer::Client;
use crate::gate::{Sandbox, Shared};
use crate::refused::{Outcome, Refused};
use crate::rules::Judge;
use crate::source::Source;
use crate::{Decision, Ecosystem, Event, Rule, Step};

/// Work on less than this is over before another thread would have woken.
const MAX_INLINE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Visit {
    pub(crate) shared: Arc<Shared>,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) source: Arc<Source>,
    pub(crate) client: Client,
    /// The host that the sandbox was allowed to connect to, if the request came by a [`crate::Watcher`].
    pub(crate) admitted: Option<Origin>,
}

impl Visit {
    pub(crate) fn ecosystem(&self) -> Ecosystem {
        self.source.registry.ecosystem
    }

    /// An event that allows, with no reason yet.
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

    pub(crate) fn record(&self, event: &Event) -> Outcome<()> {
        let unrecorded =
            |cause| Refused::forbidden(Rule::Fault, format!("the audit log cannot be written: {cause}"));
        self.sandbox.host.record(event).map_err(|cause| unrecorded(cause).quiet())
    }

    /// Logs a refusal that the log does not have yet. The refusal stands whether or not that works.
    pub(crate) fn log(&self, about: Event, refused: Refused) -> Refused {
        if !refused.is_quiet {
            let _ = self.record(&refused.event(about));
        }
        refused.quiet()
    }

    /// Must come before [`Self::judge`], which would otherwise read the advisories on the gateway's thread.
    pub(crate) async fn prepare_rules(&self) -> Outcome<()> {
        if self.shared.rules.is_loaded() {
            return Ok(());
        }
        let (_alone, shared) = (self.shared.loading.lock().await, self.shared.clone());
        work(usize::MAX, move || drop(shared.rules.load_advisories())).await
    }

    pub(crate) fn judge(&self, package: &str) -> Outcome<Judge<'_>> {
        self.shared.rules.about(self.ecosystem(), package, Timestamp::now()).map_err(|problem| {
            let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
            let fault = format!("{}{line}: {}; {}", problem.file.display(), problem.cause, problem.fix);
            Refused::forbidden(Rule::Fault, format!("the OSV advisories cannot be read: {}", inert(&fault)))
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
pub(crate) async fn work<T: Send + 'static>(
    bytes: usize,
    job: impl FnOnce() -> T + Send + 'static,
) -> Outcome<T> {
    if bytes <= MAX_INLINE_BYTES {
        return Ok(job());
    }
    let failed = |_| Refused::forbidden(Rule::Fault, "the gateway failed while reading the metadata");
    tokio::task::spawn_blocking(job).await.map_err(failed)
}
