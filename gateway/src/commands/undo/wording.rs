//! What `diff` and `undo` both tell the user. Names come from the agent, so each is escaped.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ic_base::text::printable;
use ic_undo::{Change, ChangeKind, Record, Snapshot};

const MAX_NAMED: usize = 5;

pub(super) fn shown(name: impl AsRef<OsStr>) -> String {
    let chunks = name.as_ref().as_encoded_bytes().utf8_chunks();
    let text: String =
        chunks.map(|it| format!("{}{}", printable(it.valid()), it.invalid().escape_ascii())).collect();
    if text.is_empty() { ".".into() } else { text }
}

/// The first few, and how many more there are.
pub(super) fn some_of<'a>(paths: impl IntoIterator<Item = &'a Path>) -> String {
    let mut paths = paths.into_iter();
    let named = Vec::from_iter(paths.by_ref().take(MAX_NAMED).map(shown)).join(", ");
    match paths.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// One phrase for each `.git` that holds any of the paths. Objects and logs are named last.
pub(super) fn repositories<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<String> {
    let mut all = BTreeMap::<PathBuf, Vec<&Path>>::new();
    for path in paths {
        let Some(git) = path.ancestors().filter(|step| step.ends_with(".git")).last() else { continue };
        all.entry(git.to_owned()).or_default().extend(path.strip_prefix(git));
    }
    let phrase = |(git, mut files): (PathBuf, Vec<&Path>)| {
        files.sort_by_key(|file| file.starts_with("objects") || file.starts_with("logs"));
        format!("{}: {}", shown(git), some_of(files))
    };
    all.into_iter().map(phrase).collect()
}

/// Says what the snapshots cannot tell, or cannot bring back.
pub(super) fn note_limits(record: &Record, workspace: &Path, before: &Snapshot, unsaved: &[Change]) {
    if record.is_running {
        tracing::info!("this run is still going");
    } else if !record.has_end() {
        tracing::warn!("the end of this run was not recorded, so what you changed since counts as its work");
    }
    if before.has_outer_repository(workspace) {
        tracing::info!(
            "the repository is outside the workspace, so commits are not covered; see `git reflog`"
        );
    }
    let of_kind =
        |kind| some_of(unsaved.iter().filter(|change| change.kind == kind).map(|change| &*change.path));
    for (kind, how) in [(ChangeKind::Deleted, "deleted"), (ChangeKind::Modified, "modified")] {
        let names = of_kind(kind);
        if !names.is_empty() {
            tracing::warn!("{how}, and not in the snapshot: {names}");
        }
    }
    let added = of_kind(ChangeKind::Added);
    if !added.is_empty() {
        tracing::info!("new but ignored, so left alone: {added}");
    }
}
