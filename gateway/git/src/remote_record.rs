//! Remembers which of a repository's remotes are the user's, and which appeared while a sandbox could add them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ic_base::files::{PRIVATE, replace_unsynced};
use ic_config::storage::{lock_folder, name_for, read_record};
use ic_config::{Home, Problem};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// Never read back. It tells a person which repository the file belongs to.
    repository: String,
    users: BTreeSet<String>,
    /// They stay here for as long as the repository has them, so that a later edit by the user clears none.
    doubtful: BTreeSet<String>,
}

/// Sorts the remotes that are new, and returns all that are the user's. `are_users` says whether the user can be
/// taken to have added the new ones. This blocks.
pub(crate) fn sort_remotes(
    home: &Home,
    repository: &Path,
    present: &BTreeSet<String>,
    are_users: impl FnOnce() -> bool,
) -> Result<BTreeSet<String>, Problem> {
    let folder = home.root().join("git");
    let path: PathBuf = folder.join(name_for(repository)).with_extension("json");
    if present.is_empty() && !path.exists() {
        return Ok(BTreeSet::new());
    }
    let _lock = lock_folder(&folder)?;
    let before = read_record(&path, VERSION, "check the repository's remotes, then delete this file")?;
    let mut record = before.clone().unwrap_or_else(|| Record {
        version: VERSION,
        repository: repository.to_string_lossy().into_owned(),
        users: BTreeSet::new(),
        doubtful: BTreeSet::new(),
    });
    record.users.retain(|url| present.contains(url));
    record.doubtful.retain(|url| present.contains(url));
    let new = &(present - &record.users) - &record.doubtful;
    if !new.is_empty() {
        if are_users() { &mut record.users } else { &mut record.doubtful }.extend(new);
    }
    if before.as_ref() != Some(&record) {
        let text = serde_json::to_vec_pretty(&record).map_err(std::io::Error::from);
        text.and_then(|text| replace_unsynced(&path, text, PRIVATE))
            .map_err(|error| Problem::cannot_write(&path, &error))?;
    }
    Ok(record.users)
}
