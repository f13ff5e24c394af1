//! Brings an accepted lock file into force in a running gateway.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ic_audit::Kind;
use ic_base::Problem;
use ic_config::trust::TrustStore;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Lock, LockFile};
use crate::gateway::Gateway;

const POLL_PAUSE: Duration = Duration::from_millis(500);
/// A file that waits for `trust` is read again and again, but takes at most one part in this many of a core.
const REST_FACTOR: u32 = 20;

/// Tells one state of a file from the next.
pub(crate) type Stamp = (u64, u64, i64, i64);

pub(super) fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
}

/// A file that goes missing lifts no pin: git replaces a file by deleting it first, and so might an agent.
pub(crate) fn follow(gateway: &Arc<Gateway>) {
    if let Some(path) = LockFile::path(&gateway.site) {
        let store = TrustStore::new(&gateway.site.home, &gateway.site.workspace);
        tokio::spawn(poll(Arc::downgrade(gateway), path, store, gateway.loaded().lock_stamp));
    }
}

async fn poll(gateway: Weak<Gateway>, path: PathBuf, store: TrustStore, mut settled: Option<Stamp>) {
    let (mut warned, mut pause) = (None, POLL_PAUSE);
    loop {
        sleep(std::mem::replace(&mut pause, POLL_PAUSE)).await;
        let Some(gateway) = gateway.upgrade() else { return };
        let stamp = stamp(&path);
        if stamp.is_none() || stamp == settled {
            continue;
        }
        let (began, loaded, path, store) = (Instant::now(), gateway.loaded(), path.clone(), store.clone());
        let Ok(read) = tokio::task::spawn_blocking(move || read_trusted(&path, &store)).await else { return };
        match read {
            Ok(Some((lock, digest))) => {
                settled = stamp;
                if loaded.replace_lock(Some(Arc::new(lock.clone()))).is_none_or(|before| *before != lock) {
                    gateway.note(Kind::Session, &json!({"event": "lock", "lockDigest": digest}));
                    tracing::info!("the lock file has changed, and is now in force");
                    gateway.tenants().iter().for_each(|tenant| tenant.roster.apply_lock());
                }
            }
            Ok(None) => {}
            Err(problem) => {
                pause = POLL_PAUSE.max(began.elapsed() * REST_FACTOR);
                if warned.replace(problem.clone()).as_ref() != Some(&problem) {
                    tracing::warn!("the earlier pins stay in force: {problem}");
                    gateway.note(Kind::Session, &json!({"event": "lock-refused", "detail": problem.cause}));
                }
            }
        }
    }
}

fn read_trusted(path: &Path, store: &TrustStore) -> Result<Option<(Lock, String)>, Problem> {
    let file = LockFile::read(path)?;
    let Some(lock) = file.parse()? else { return Ok(None) };
    match store.untrusted(std::slice::from_ref(&file.source))?.first() {
        Some(change) => Err(change.problem()),
        None => Ok(Some((lock, file.source.digest()))),
    }
}
