//! Brings an accepted lock file into force in a running gateway.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ic_base::Problem;
use ic_config::trust::TrustStore;
use ic_session::{Lock, LockFile, Session, SessionEvent, Stamp, file_stamp};
use tokio::time::{Instant, sleep};

use crate::tenant::Tenants;

const POLL_PAUSE: Duration = Duration::from_millis(500);
/// A file that waits for `trust` is read again and again, with pauses this many times as long as a reading.
const REST_FACTOR: u32 = 20;

/// If the file goes missing, the pins stay in force: git deletes a file to replace it, and an agent might too.
pub(crate) fn follow_lock_file(session: &Arc<Session>, tenants: &Arc<Tenants>) {
    if let Some(path) = LockFile::path(&session.location) {
        let store = session.location.trust_store();
        tokio::spawn(poll(
            Arc::downgrade(session),
            Arc::downgrade(tenants),
            path,
            store,
            session.configuration().lock_stamp,
        ));
    }
}

async fn poll(
    session: Weak<Session>,
    tenants: Weak<Tenants>,
    path: PathBuf,
    store: TrustStore,
    mut settled: Option<Stamp>,
) {
    let (mut warned, mut pause) = (None, POLL_PAUSE);
    loop {
        sleep(std::mem::replace(&mut pause, POLL_PAUSE)).await;
        let Some((session, tenants)) = session.upgrade().zip(tenants.upgrade()) else { return };
        let stamp = file_stamp(&path);
        if stamp.is_none() || stamp == settled {
            continue;
        }
        let (began, configuration, path, store) =
            (Instant::now(), session.configuration(), path.clone(), store.clone());
        let Ok(read) = tokio::task::spawn_blocking(move || read_trusted(&path, &store)).await else { return };
        match read {
            Ok(Some((lock, digest))) => {
                settled = stamp;
                if configuration
                    .replace_lock(Some(Arc::new(lock.clone())))
                    .is_none_or(|before| *before != lock)
                {
                    session.note(&SessionEvent::Lock { lock_digest: &digest });
                    tracing::info!("the lock file has changed, and is now in force");
                    tenants.all().iter().for_each(|tenant| tenant.roster.apply_lock());
                }
            }
            Ok(None) => {}
            Err(problem) => {
                pause = POLL_PAUSE.max(began.elapsed() * REST_FACTOR);
                if warned.replace(problem.clone()).as_ref() != Some(&problem) {
                    tracing::warn!("the earlier pins stay in force: {problem}");
                    session.note(&SessionEvent::LockRefused { detail: &problem.cause });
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
