//! The locks that Claude Code takes around its login: a folder that exists, and is touched, while it is held.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};

/// Longer than a lock on the login's file takes to go stale.
const WAIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) struct FolderLock(PathBuf);

impl FolderLock {
    /// A lock that has not been touched for `stale` belongs to a dead program, and is taken over.
    pub(super) async fn take(path: PathBuf, stale: Duration) -> io::Result<Self> {
        let deadline = Instant::now() + WAIT;
        loop {
            if path.metadata().and_then(|it| it.modified()).is_ok_and(|at| at + stale < SystemTime::now()) {
                let _ = fs::remove_dir(&path);
            }
            match fs::create_dir(&path) {
                Ok(()) => return Ok(Self(path)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists && Instant::now() < deadline => {
                    sleep(POLL).await;
                }
                Err(error) => {
                    return Err(io::Error::new(error.kind(), format!("{}: {error}", path.display())));
                }
            }
        }
    }

    /// Keeps `locks` from going stale until `work` is done.
    pub(super) async fn hold<T>(locks: &[Self], work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            if let Ok(done) = tokio::time::timeout(HEARTBEAT, &mut work).await {
                return done;
            }
            for Self(path) in locks {
                let _ = File::open(path).and_then(|folder| folder.set_modified(SystemTime::now()));
            }
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
