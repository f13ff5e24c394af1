//! Keeps what confined processes write in the workspace from steering the gateway, or the host, unseen.
//!
//! No tier earns a file an exemption: a mount that protects it vanishes when the host replaces the file.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use ic_approvals::{Outcome, Preview, Request, Ticket};
use ic_audit::{Kind, printable};
use ic_config::trust::{Change, HostFiles, Run, TrustStore};
use ic_config::{Problem, Source};
use nix::sys::signal::{Signal, raise};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::gateway::Gateway;
use crate::site::Site;

/// In a refusal. `ic-gateway trust` shows them all.
const MAX_DIFF_LINES: usize = 200;
const MAX_REPORTED_FILES: usize = 100;
/// How long the scan for files that the host executes may hold up the exit.
const SCAN_WAIT: Duration = Duration::from_secs(3);

/// Files that may not be loaded as they are.
#[derive(Debug, thiserror::Error)]
pub(crate) struct Untrusted(pub(crate) Vec<Change>);

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, change) in self.0.iter().enumerate() {
            write!(f, "{}{}", if index > 0 { "\n" } else { "" }, change.problem())?;
            let mut lines = change.diff.lines();
            lines.by_ref().take(MAX_DIFF_LINES).try_for_each(|line| write!(f, "\n  {line}"))?;
            if let more @ 1.. = lines.count() {
                write!(f, "\n  and {more} more lines, which `ic-gateway trust` shows")?;
            }
        }
        Ok(())
    }
}

/// Those of these contents that need `ic-gateway trust`.
pub(crate) fn untrusted(site: &Site, sources: &[Source]) -> Result<Vec<Change>, Problem> {
    let store = TrustStore::new(&site.home, &site.workspace);
    match site.only_decides {
        true if store.is_in_use() => Ok(store.untrusted(sources).unwrap_or_default()),
        true => Ok(Vec::new()),
        false => store.untrusted(sources),
    }
}

/// The time in which a gateway's confined processes can write its workspace.
pub(crate) struct Exposure {
    run: Mutex<Option<(Run, JoinHandle<HostFiles>)>>,
    /// Dropping it withdraws the questions of the last reload.
    asking: Mutex<Option<oneshot::Sender<()>>>,
}

impl Exposure {
    /// Call this before anything confined starts.
    pub(crate) fn begin(site: &Site) -> Result<Self> {
        let run = TrustStore::new(&site.home, &site.workspace).begin_run()?;
        spawn_blocking(run.flush());
        let host_files = spawn_blocking(run.scan());
        Ok(Self { run: Mutex::new(Some((run, host_files))), asking: Mutex::default() })
    }

    /// Reports what changed. Unless `all_ended`, the run stays open and later counts as a crash.
    pub(crate) async fn end(&self, gateway: &Gateway, all_ended: bool) {
        self.asking.lock().take();
        let Some((run, host_files)) = self.run.lock().take() else { return };
        if all_ended {
            finish(run);
        }
        let scan = async {
            let before = host_files.await?;
            spawn_blocking(move || before.compare()).await
        };
        let (changes, complete) = match tokio::time::timeout(SCAN_WAIT, scan).await {
            Ok(Ok(report)) => (report.changes, report.complete),
            _ => (Vec::new(), false),
        };
        let named = &changes[..changes.len().min(MAX_REPORTED_FILES)];
        if !changes.is_empty() {
            let list: String = named.iter().map(|change| format!("\n  {change}")).collect();
            let more = changes.len() - named.len();
            let more = if more > 0 { format!("\n  and {more} more") } else { String::new() };
            tracing::warn!(
                "files that run outside any sandbox changed in the workspace; review them:{list}{more}"
            );
        }
        if !complete {
            tracing::info!("the workspace is too big to check all of it for changed hooks and settings");
        }
        if !changes.is_empty() || !complete {
            let entry = json!({"event": "host-files", "changes": named, "count": changes.len(), "complete": complete});
            gateway.note(Kind::Session, &entry);
        }
    }

    /// Puts the changes that a reload left out before a person, in place of any earlier ones, and reloads
    /// once all are approved.
    pub(crate) fn ask(&self, gateway: &Gateway, changes: &[Change]) {
        let (asking, superseded) = oneshot::channel();
        *self.asking.lock() = Some(asking);
        let Some(queue) = gateway.approvals().filter(|_| !changes.is_empty()) else { return };
        let tickets: Result<Vec<_>, _> = changes.iter().map(|change| queue.ask(question(change))).collect();
        let mut tickets = match tickets {
            Ok(tickets) => tickets,
            Err(refusal) => return tracing::warn!("cannot ask about the change: {refusal}"),
        };
        for ticket in &tickets {
            tracing::info!("to load the change now, run `ic-gateway approvals approve {}`", ticket.id());
        }
        let store = TrustStore::new(&gateway.site.home, &gateway.site.workspace);
        let changes = changes.to_vec();
        tokio::spawn(async move {
            let answers =
                tickets.iter_mut().zip(&changes).map(|(ticket, change)| accept(&store, ticket, change));
            tokio::select! {
                biased;
                _ = superseded => {}
                accepted = try_join_all(answers) => {
                    // The signal runs every part of a reload, which reads and checks the files afresh.
                    if let Err(error) = accepted.and_then(|_| Ok(raise(Signal::SIGHUP)?)) {
                        tracing::warn!("{error}");
                    }
                }
            }
            tickets.into_iter().for_each(Ticket::cancel);
        });
    }
}

/// Ends a run whose processes have all ended, and warns of the files that it left untrusted.
pub(crate) fn finish(run: Run) {
    match run.finish() {
        Ok(changed) => {
            for path in changed {
                let path = path.to_string_lossy();
                tracing::warn!("{} has changed, and loads only after `ic-gateway trust`", printable(&path));
            }
        }
        Err(problem) => tracing::warn!("{problem}"),
    }
}

fn question(change: &Change) -> Request {
    let path = change.path().to_string_lossy().into_owned();
    Request {
        principal: "operator".into(),
        server: "ic-gateway".into(),
        method: "trust".into(),
        arguments: ic_mcp::raw(&json!({"file": path, "sha256": change.digest()})),
        reason:
            "This file changed while a confined server or agent could write it. Approve only your own edit."
                .into(),
        rule: "changed-gateway-file".into(),
        preview: Some(Preview::of_change(
            &path,
            Some(change.before.as_bytes()),
            Some(change.after.as_bytes()),
        )),
        ..Request::default()
    }
}

async fn accept(store: &TrustStore, ticket: &mut Ticket, change: &Change) -> Result<()> {
    let is_approved = matches!(ticket.wait().await, Outcome::Approved(_));
    let path = change.path().to_string_lossy();
    anyhow::ensure!(is_approved, "the change to {} was not approved, so it is not loaded", printable(&path));
    Ok(store.accept(change)?)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::confine::testing::{Scene, around};

    /// The report on a run that adds so many hooks, and whose first scan ends `delay` after the run.
    async fn report(hooks: usize, delay: Duration) -> Value {
        let scene = Scene::new();
        let gateway = scene.gateway();
        let run = TrustStore::new(&gateway.site.home, &gateway.site.workspace).begin_run().unwrap();
        let before = run.scan()();
        for number in 0..hooks {
            scene.write(&format!("workspace/.husky/{number}"), "true");
        }
        let scan = tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            before
        });
        Exposure { run: Mutex::new(Some((run, scan))), asking: Mutex::default() }.end(&gateway, true).await;
        let log = std::fs::read_to_string(gateway.audit_file.as_ref().unwrap()).unwrap();
        serde_json::from_str(log.lines().find(|line| line.contains("host-files")).unwrap()).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_report_names_100_files_and_counts_the_rest() {
        for hooks in [100, 101] {
            let report = report(hooks, Duration::ZERO).await;
            assert_eq!((report["changes"].as_array().unwrap().len(), &report["count"]), (100, &json!(hooks)));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_scan_has_3_seconds() {
        for (delay, in_time) in around(3) {
            assert_eq!(report(1, delay).await["complete"], in_time);
        }
    }

    #[test]
    fn a_refusal_shows_200_lines_of_a_diff() {
        let scene = Scene::new();
        let site = scene.site();
        let _run = TrustStore::new(&site.home, &site.workspace).begin_run().unwrap();
        let planted = Source::read(scene.write("workspace/servers.json", "{}")).unwrap();
        let mut refusal = Untrusted(untrusted(&site, &[planted]).unwrap());
        for (lines, ending) in [(200, "+line"), (201, "and 1 more lines, which `ic-gateway trust` shows")] {
            refusal.0[0].diff = "+line\n".repeat(lines);
            let shown = refusal.to_string();
            assert!(shown.matches("+line").count() == 200 && shown.ends_with(ending), "{shown}");
        }
    }
}
