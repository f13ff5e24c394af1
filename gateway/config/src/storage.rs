//! Writes that survive a crash, and a lock between gateways.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::home::create_private_folder;
use crate::{Problem, Source};

pub(crate) const PRIVATE: u32 = 0o600;
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// Replaces the file in one step, so that a reader or a crash finds either the old or the new content.
/// A link stays a link, since people keep such files in a dotfiles repository.
pub(crate) fn replace_file(path: &Path, content: &str, mode: u32) -> Result<(), Problem> {
    replace(path, content, mode, File::sync_data)
}

/// The same without waiting for the disk, so only a power cut can lose or damage the file.
pub(crate) fn replace_file_unsynced(path: &Path, content: &str) -> Result<(), Problem> {
    replace(path, content, PRIVATE, |_| Ok(()))
}

fn replace(path: &Path, content: &str, mode: u32, sync: fn(&File) -> io::Result<()>) -> Result<(), Problem> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
        file.write_all(content.as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        sync(file.as_file())?;
        file.persist(&target).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| cannot_write(path, &error))
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Problem {
    Problem::new(path, format!("cannot be written: {error}"), "check its folder's permissions and free space")
}

/// Creates `folder` and locks it until the result is dropped or the process ends.
pub(crate) fn lock_folder(folder: &Path) -> Result<File, Problem> {
    create_private_folder(folder)?;
    let handle = File::open(folder).map_err(|error| cannot_write(folder, &error))?;
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match handle.try_lock() {
            Ok(()) => return Ok(handle),
            Err(TryLockError::Error(error)) => return Err(cannot_write(folder, &error)),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                thread::sleep(Duration::from_millis(2))
            }
            Err(TryLockError::WouldBlock) => {
                return Err(Problem::new(
                    folder,
                    "is locked by another gateway",
                    "resume or end that gateway",
                ));
            }
        }
    }
}

/// Reads one of our own JSON files, whose `version` must be `version`. `fix` is for a damaged one.
pub(crate) fn read_record<T: DeserializeOwned>(
    path: &Path,
    version: u32,
    fix: &str,
) -> Result<Option<T>, Problem> {
    let Some(source) = Source::read_if_present(path)? else { return Ok(None) };
    let damaged = |error| Problem::new(path, format!("is damaged: {error}"), fix);
    let record: Value = serde_json::from_str(source.text()).map_err(damaged)?;
    if record.get("version").is_some_and(|found| *found != version) {
        return Err(Problem::new(
            path,
            "was written by another version of ic-gateway",
            "use the newest version",
        ));
    }
    serde_json::from_value(record).map(Some).map_err(damaged)
}

pub(crate) fn write_record(path: &Path, record: &impl serde::Serialize) -> Result<(), Problem> {
    let text = serde_json::to_string_pretty(record).map_err(|error| cannot_write(path, &error.into()))?;
    replace_file(path, &text, PRIVATE)
}

/// A file name that stands for `path`.
pub(crate) fn name_for(path: &Path) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..12])
}
