//! What the guard must know about git's folders: a `HEAD` file turns a folder into a repository, and git prunes the
//! record of each work tree that it cannot see.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ic_guarded::{files_beside_head, work_tree_of};
use rustix::fs::{AtFlags, OFlags, statat};

use super::call::FolderEntry;
use super::guards::{FileGuard, NotCarriedOut};
use super::view::without_links;
use crate::{Change, Content};

pub(super) fn is_head(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case("HEAD")
}

/// Whether this folder holds settings or hooks that git would use if it also held a `HEAD`.
pub(super) fn holds_settings(folder: &OwnedFd) -> bool {
    let mut names = files_beside_head().chain(["hooks".into()]);
    names.any(|name| statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok())
}

/// Passes if a `HEAD` may appear at `entry`. From then on the files beside it are guarded, so they are first
/// written anew: the program may hold them open, or have other names for them.
pub(super) fn check_new_head(entry: &FolderEntry, guards: &mut FileGuard) -> Result<(), NotCarriedOut> {
    if !is_head(&entry.name) || !guards.is_executed(&entry.path) {
        return Ok(());
    }
    for file in files_beside_head() {
        let way = Path::new(".").join(file.parent().unwrap_or(&file));
        let folder = without_links(&entry.folder, way.as_os_str().as_bytes(), OFlags::DIRECTORY);
        let (Ok(folder), Some(name)) = (folder, file.file_name()) else { continue };
        let beside = FolderEntry::new(folder, name)?;
        if let Some(Content::File { bytes, .. }) = beside.content()? {
            beside.replace(&bytes[..], None)?;
        }
    }
    let after = Some(Content::File { bytes: Vec::new(), executable: false });
    guards.check_change(Change { path: entry.path.clone(), before: None, after })
}

/// Refuses to remove a file from git's record of a work tree that lies out of the program's sight. The record holds
/// that tree's `HEAD` and all that is staged in it.
pub(super) fn check_work_tree_record(path: &Path, guards: &FileGuard) -> Result<(), NotCarriedOut> {
    let is_record = |folder: &&Path| folder.parent().is_some_and(|store| store.ends_with("worktrees"));
    let record = path.ancestors().skip(1).find(is_record);
    let record = record.filter(|_| path.extension().is_none_or(|it| it != "lock") && guards.is_inside(path));
    match record.and_then(work_tree_of) {
        Some(tree) if guards.may_be_hidden(&tree) => Err(NotCarriedOut::Refused(format!(
            "removing git's record of the work tree {}, which is outside; to allow it, name that folder in --allow-write",
            tree.display()
        ))),
        _ => Ok(()),
    }
}
