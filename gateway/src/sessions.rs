//! The folders under `<home>/sessions`: one for each run, removed once it has lain unused for `logs.keepDays`.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ic_audit::{SESSION_LOG_NAME, earlier_parts};
use jiff::civil::DateTime;

use crate::gateway::Gateway;

const TIME_FORMAT: &str = "%Y%m%d-%H%M%S";
const PRUNE_PAUSE: Duration = Duration::from_secs(60 * 60);

/// This run's folder, which is locked for as long as the run lasts.
pub(crate) struct SessionFolder {
    pub(crate) path: PathBuf,
    _in_use: File,
}

pub(crate) fn new_id() -> String {
    format!("{}-{:.8}", jiff::Timestamp::now().strftime(TIME_FORMAT), uuid::Uuid::new_v4().to_string())
}

/// `None` for a name that [`new_id`] did not make. IronCurtain keeps its sessions in the same place.
fn started(id: &str) -> Option<SystemTime> {
    let (time, random) = id.rsplit_once('-')?;
    hex::decode(random).ok().filter(|bytes| bytes.len() == 4)?;
    let time = DateTime::strptime(TIME_FORMAT, time).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()?.try_into().ok()
}

impl SessionFolder {
    pub(crate) fn create(path: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let in_use = File::open(&path)?;
        // Where folders cannot be locked, none is pruned either.
        let _ = in_use.try_lock();
        Ok(Self { path, _in_use: in_use })
    }
}

/// Prunes now and then every hour, off the gateway's thread.
pub(crate) fn keep_pruning(gateway: &Arc<Gateway>) {
    let gateway = Arc::downgrade(gateway);
    tokio::spawn(async move {
        while let Some(gateway) = gateway.upgrade() {
            let keep = gateway.loaded().settings.logs.keep;
            let (all, own) = (gateway.site.home.sessions(), gateway.folder.path.clone());
            drop(gateway);
            if let Some(cutoff) = keep.and_then(|keep| SystemTime::now().checked_sub(keep)) {
                tokio::task::spawn_blocking(move || prune(&all, &own, cutoff));
            }
            tokio::time::sleep(PRUNE_PAUSE).await;
        }
    });
}

/// What cannot be removed only takes up room, and is tried again next time.
fn prune(all: &Path, own: &Path, cutoff: SystemTime) {
    for entry in fs::read_dir(all).into_iter().flatten().flatten() {
        let is_old = entry.file_name().to_str().and_then(started).is_some_and(|time| time < cutoff);
        if is_old && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let _ = remove_if_unused(&entry.path(), cutoff);
        }
    }
    for part in earlier_parts(&own.join(SESSION_LOG_NAME)) {
        // Stopping at the first that stays leaves no hole in the chain.
        if !is_unchanged_since(&part, cutoff) || fs::remove_file(&part).is_err() {
            break;
        }
    }
}

/// A running gateway locks its folder, and a resumed agent locks its state inside an older one.
fn remove_if_unused(folder: &Path, cutoff: SystemTime) -> io::Result<()> {
    let lock = |path: &Path| File::open(path).and_then(|file| Ok(file.try_lock().map(|()| file)?));
    let mut held = vec![lock(folder)?];
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !is_unchanged_since(&entry.path(), cutoff) {
            return Ok(());
        }
        if entry.file_type()?.is_dir() {
            held.push(lock(&entry.path())?);
        }
    }
    fs::remove_dir_all(folder)
}

fn is_unchanged_since(path: &Path, cutoff: SystemTime) -> bool {
    path.symlink_metadata().and_then(|found| found.modified()).is_ok_and(|time| time < cutoff)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 60 * 60);

    fn write(path: &Path, age: Duration) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        File::create(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }

    #[test]
    fn only_our_own_old_and_unused_folders_are_removed() {
        let all = tempfile::tempdir().unwrap();
        let at = |name: &str| all.path().join(name);
        let (old, written_lately, running, resumed) = (
            "20200101-000000-0000000a",
            "20200101-000000-0000000b",
            "20200101-000000-0000000c",
            "20200101-000000-0000000d",
        );
        let (new, foreign) = (new_id(), "5d1c8a0e-52a1-4c0b-9a57-0f6f4e1b7c11");
        for name in [old, running, resumed, &new, foreign] {
            write(&at(name).join(SESSION_LOG_NAME), 3 * DAY);
        }
        write(&at(written_lately).join(SESSION_LOG_NAME), DAY);
        let gateway = SessionFolder::create(at(running)).unwrap();
        let agent = SessionFolder::create(at(resumed).join("agent")).unwrap();
        File::open(&agent.path).unwrap().set_modified(SystemTime::now() - 3 * DAY).unwrap();
        let left = || {
            prune(all.path(), &at(&new), SystemTime::now() - 2 * DAY);
            [old, written_lately, running, resumed, &new, foreign].map(|name| at(name).exists())
        };
        assert_eq!(left(), [false, true, true, true, true, true]);
        drop((gateway, agent));
        assert_eq!(left(), [false, true, false, false, true, true]);
    }

    #[test]
    fn a_long_run_loses_its_oldest_parts_and_none_from_the_middle() {
        let all = tempfile::tempdir().unwrap();
        let own = all.path().join(new_id());
        let names = ["audit-000001.jsonl", "audit-000002.jsonl", "audit-000003.jsonl", SESSION_LOG_NAME];
        for (name, days) in names.iter().zip([4, 1, 3, 3]) {
            write(&own.join(name), days * DAY);
        }
        prune(all.path(), &own, SystemTime::now() - 2 * DAY);
        assert_eq!(names.map(|name| own.join(name).exists()), [false, true, true, true]);
    }
}
