//! Reads, writes and locks the files in the gateway's home, and reports each failure as a [`Problem`].

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use ic_base::files;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Problem, Source};

/// The variable that moves the gateway's home folder.
pub const HOME_VARIABLE: &str = "IRONCURTAIN_HOME";
const LOCK_WAIT: Duration = Duration::from_secs(10);

pub fn create_private_folder(path: &Path) -> Result<(), Problem> {
    files::create_private_folder(path).map_err(|error| {
        let fix = format!("set {HOME_VARIABLE} to a folder that you may write");
        Problem::new(path, format!("cannot be created: {error}"), fix)
    })
}

/// Replaces the file in one step. A link stays a link, since people keep such files in a dotfiles repository.
pub fn replace_file(path: &Path, content: &str, mode: u32) -> Result<(), Problem> {
    files::replace(&files::canonical(path), content, mode)
        .map_err(|error| Problem::cannot_write(path, &error))
}

/// Creates `folder` and locks it until the result is dropped or the process ends.
pub fn lock_folder(folder: &Path) -> Result<File, Problem> {
    create_private_folder(folder)?;
    let locked =
        File::open(folder).and_then(|handle| files::lock_blocking(&handle, LOCK_WAIT).map(|()| handle));
    locked.map_err(|error| match error.kind() {
        ErrorKind::TimedOut => {
            Problem::new(folder, "is locked by another gateway", "resume or end that gateway")
        }
        _ => Problem::cannot_write(folder, &error),
    })
}

/// Reads one of our own JSON files, whose `version` must be `version`. `fix` is the advice if it is damaged.
pub fn read_record<T: DeserializeOwned>(path: &Path, version: u32, fix: &str) -> Result<Option<T>, Problem> {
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

/// A file name that stands for `path`.
pub fn name_for(path: &Path) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..12])
}
