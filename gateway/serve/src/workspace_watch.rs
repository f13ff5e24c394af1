//! Watches the workspace while confined processes can write it: asks about changed gateway files on a reload,
//! and reports changed files that the host executes at the end.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::{join, try_join_all};
use ic_approvals::{Preview, Request, Ticket};
use ic_base::files::canonical;
use ic_base::text::printable;

use ic_config::trust::{Change, HostFiles, Run};
use ic_session::{Configuration, Location, Session, SessionEvent, Unapproved, WithdrawOnDrop, finish_run};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio::task::{JoinHandle, spawn_blocking};

const MAX_REPORTED_FILES: usize = 100;
/// How long the scan for files that the host executes may hold up the exit.
const SCAN_WAIT: Duration = Duration::from_secs(3);

/// Lives for as long as confined processes can write the workspace.
pub(crate) struct WorkspaceWatch {
    run: Mutex<Option<(Run, JoinHandle<HostFiles>)>>,
    /// One for each further folder that a server may write.
    granted: Mutex<BTreeMap<PathBuf, Run>>,
    /// Dropping it withdraws the questions of the last reload.
    asking: Mutex<Option<oneshot::Sender<()>>>,
}

impl WorkspaceWatch {
    /// Call this before anything confined starts.
    pub(crate) fn begin(location: &Location) -> Result<Self> {
        let run = location.trust_store().begin_run()?;
        spawn_blocking(run.flush());
        let host_files = spawn_blocking(run.scan());
        Ok(Self {
            run: Mutex::new(Some((run, host_files))),
            granted: Mutex::default(),
            asking: Mutex::default(),
        })
    }

    /// From now on, a gateway file in a folder that these servers may write needs `trust` after a change.
    /// Call this before they start. It waits for other gateways' locks.
    pub(crate) fn include_grants(&self, location: &Location, configuration: &Configuration) -> Result<()> {
        let is_further = |path: &PathBuf| path.is_dir() && !path.starts_with(&location.workspace);
        for folder in configuration.write_grants().into_iter().map(canonical).filter(is_further) {
            // The lock is not held meanwhile, because the exit takes it too.
            let is_new = !self.granted.lock().contains_key(&folder);
            if is_new {
                let run = ic_config::trust::TrustStore::new(&location.home, &folder).begin_run()?;
                spawn_blocking(run.flush());
                self.granted.lock().insert(folder, run);
            }
        }
        Ok(())
    }

    /// Reports what changed. Unless `all_ended`, the run stays open and later counts as a crash.
    pub(crate) async fn end(&self, session: &Session, all_ended: bool) {
        self.asking.lock().take();
        let Some((run, host_files)) = self.run.lock().take() else { return };
        if all_ended {
            std::mem::take(&mut *self.granted.lock()).into_values().chain([run]).for_each(finish_run);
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
            session.note(&SessionEvent::HostFiles { changes: named, count: changes.len(), complete });
        }
    }

    /// Asks a person about the changes that a reload left out, in place of any earlier ones.
    /// Once all are approved, `reload` is notified.
    pub(crate) fn ask(&self, session: &Arc<Session>, changes: &[Change], reload: Arc<Notify>) {
        let (asking, superseded) = oneshot::channel();
        let earlier = self.asking.lock().replace(asking);
        if changes.is_empty() || session.approver.queue().is_none() {
            return;
        }
        let (session, changes) = (session.clone(), changes.to_vec());
        tokio::spawn(async move {
            let answers = try_join_all(changes.into_iter().map(|change| accept(&session, change)));
            // The earlier questions are withdrawn second, so that one which is asked again keeps its id.
            let answers = join(answers, async { drop(earlier) });
            tokio::select! {
                biased;
                _ = superseded => {}
                (accepted, ()) = answers => match accepted {
                    Ok(_) => reload.notify_one(),
                    Err(error) => tracing::warn!("{error}"),
                },
            }
        });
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
        ..Request::new(ic_approvals::Kind::Trust)
    }
}

async fn accept(session: &Session, change: Change) -> Result<()> {
    let wait = |ticket: Ticket| async move {
        tracing::info!("to load the change now, run `ic-gateway approvals approve {}`", ticket.id());
        Some(WithdrawOnDrop::new(ticket).ticket()?.wait().await)
    };
    match session.approver.ask(question(&change).into(), wait).await {
        Ok(_) => {}
        Err(Unapproved::NotQueued(refusal)) => bail!("cannot ask about the change: {refusal}"),
        Err(_) => {
            let path = change.path().to_string_lossy();
            bail!("the change to {} was not approved, so it is not loaded", printable(&path))
        }
    }
    let store = session.location.trust_store();
    Ok(spawn_blocking(move || store.accept(&change)).await??)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use ic_config::Source;
    use ic_session::{Untrusted, untrusted};
    use ic_testing::{Scene, around};
    use serde_json::json;

    /// The report on a run that adds so many hooks, and whose first scan ends `delay` after the run.
    async fn report(hooks: usize, delay: Duration) -> Value {
        let scene = Scene::new();
        let session = scene.session();
        let run = session.location.trust_store().begin_run().unwrap();
        let before = run.scan()();
        for number in 0..hooks {
            scene.write(&format!("workspace/.husky/{number}"), "true");
        }
        let scan = tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            before
        });
        WorkspaceWatch {
            run: Mutex::new(Some((run, scan))),
            granted: Mutex::default(),
            asking: Mutex::default(),
        }
        .end(&session, true)
        .await;
        let log = std::fs::read_to_string(session.audit_file.as_ref().unwrap()).unwrap();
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
        let location = scene.location();
        let _run = location.trust_store().begin_run().unwrap();
        let planted = Source::read(scene.write("workspace/servers.json", "{}")).unwrap();
        let mut refusal = Untrusted(untrusted(&location, &[planted]).unwrap());
        for (lines, ending) in [(200, "+line"), (201, "and 1 more lines, which `ic-gateway trust` shows")] {
            refusal.0[0].diff = "+line\n".repeat(lines);
            let shown = refusal.to_string();
            assert!(shown.matches("+line").count() == 200 && shown.ends_with(ending), "{shown}");
        }
    }
}
