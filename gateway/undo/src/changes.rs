//! What differs between two snapshots.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::snapshot::{Entry, Reason, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Relative to the workspace.
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// A folder that came or went with things in it, which have changes of their own.
    pub is_implied: bool,
}

#[derive(Default)]
pub struct Changes {
    /// In order, so a folder comes before what is in it.
    pub saved: Vec<Change>,
    /// Changes to what was left out, which cannot be undone.
    pub unsaved: Vec<Change>,
}

/// Files, links and empty folders, outside any `.git`.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub added: usize,
    pub modified: usize,
    pub deleted: usize,
    /// Whether a `.git` changed in more than its index, which even `git status` rewrites.
    pub repository: bool,
    /// Files and folders that were not saved, and have been changed or deleted.
    #[serde(default)]
    pub lost: usize,
}

impl Changes {
    pub(crate) fn between(before: &Snapshot, after: &Snapshot) -> Self {
        let mut changes = Self::default();
        let kept = before.entries.iter().map(|(path, old)| (path, Some(old), after.get(path)));
        let added = after.entries.iter().filter(|(path, _)| before.get(path).is_none());
        for (path, old, new) in kept.chain(added.map(|(path, new)| (path, None, Some(new)))) {
            let path = Path::new(path);
            let (kind, holder) = match (old, new) {
                (None, _) => (ChangeKind::Added, Some(after)),
                (_, None) => (ChangeKind::Deleted, Some(before)),
                _ => (ChangeKind::Modified, None),
            };
            let list = match (old.and_then(Entry::left_out), new.and_then(Entry::left_out), old.zip(new)) {
                (Some(Reason::Special), ..) | (None, Some(Reason::Special), None) => continue,
                (Some(_), _, Some((old, new))) if is_untouched(old, new) => continue,
                (Some(_), ..) | (None, Some(Reason::Ignored), None) => &mut changes.unsaved,
                _ if Entry::same(old, new) || old.is_none() && is_new_object(before, path) => continue,
                _ => &mut changes.saved,
            };
            let is_implied = holder.is_some_and(|snapshot| snapshot.below(path).next().is_some());
            list.push(Change { path: path.to_owned(), kind, is_implied });
        }
        for list in [&mut changes.saved, &mut changes.unsaved] {
            list.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        }
        changes
    }

    pub fn counts(&self) -> Counts {
        let lost = self.unsaved.iter().filter(|change| change.kind != ChangeKind::Added).count();
        let mut counts = Counts { lost, ..Counts::default() };
        for Change { path, kind, .. } in self.saved.iter().filter(|change| !change.is_implied) {
            match kind {
                _ if is_in_repository(path) => counts.repository |= !is_index(path),
                ChangeKind::Added => counts.added += 1,
                ChangeKind::Modified => counts.modified += 1,
                ChangeKind::Deleted => counts.deleted += 1,
            }
        }
        counts
    }
}

impl Counts {
    pub fn any(&self) -> bool {
        *self != Self::default()
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.added + self.modified + self.deleted;
        write!(f, "{total} file{} changed", if total == 1 { "" } else { "s" })?;
        let parts = [(self.added, "added"), (self.modified, "modified"), (self.deleted, "deleted")];
        let parts: Vec<_> =
            parts.iter().filter(|it| it.0 > 0).map(|(count, how)| format!("{count} {how}")).collect();
        if total > 0 {
            write!(f, " ({})", parts.join(", "))?;
        }
        f.write_str(if self.repository { ", and the repository" } else { "" })?;
        if self.lost > 0 {
            write!(f, ", and {} that no snapshot holds", self.lost)?;
        }
        Ok(())
    }
}

/// Whether a relative path is a `.git`, or in one.
pub fn is_in_repository(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

pub(crate) fn is_index(path: &Path) -> bool {
    path.ends_with("index") && is_in_repository(path) && !path.iter().any(|name| name == "refs")
}

fn is_untouched(old: &Entry, new: &Entry) -> bool {
    old.size == new.size && (old.stamp == new.stamp || old.stamp == 0 || new.stamp == 0)
}

/// An object that was added to a repository is never removed. It harms nothing, and a later commit of the user's or
/// a pack that was too large to save may depend on it.
fn is_new_object(before: &Snapshot, path: &Path) -> bool {
    let holds_objects = |name: &OsStr| name == "pack" || name.len() == 2;
    let is_in_store = |step: &Path| {
        let store = step.parent().filter(|store| store.ends_with("objects") && is_in_repository(store));
        step.file_name().is_some_and(holds_objects) && store.is_some_and(|store| before.get(store).is_some())
    };
    path.ancestors().any(is_in_store)
}
