//! Carries out a plan.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::folder::Folder;
use crate::objects::ObjectReader;
use crate::plan::Plan;
use crate::snapshot::{Entry, Kind};

/// Goes on past a failure, and returns each.
pub(crate) fn restore(plan: &Plan, root: &Folder, reader: &mut ObjectReader) -> Vec<(PathBuf, io::Error)> {
    let mut failures = Vec::new();
    let mut attempt = |path: &Path, outcome: io::Result<()>| {
        failures.extend(outcome.err().map(|error| (path.to_owned(), error)));
    };
    let steps =
        || plan.steps.iter().map(|it| (&*it.path, plan.before.get(&it.path), plan.now.1.get(&it.path)));

    for (path, old, new) in steps().rev() {
        // A file or a link is replaced in one step, so it need not go first.
        if let Some(new) = new.filter(|new| old.is_none_or(|old| old.is_folder() != new.is_folder())) {
            attempt(path, beside(root, path, |folder, name| folder.remove(name, new.is_folder())));
        }
    }
    for (path, old, new) in steps() {
        if let Some(old) = old.filter(|old| !(old.is_folder() && new.is_some_and(Entry::is_folder))) {
            attempt(path, beside(root, path, |folder, name| put(folder, name, old, reader)));
        }
    }
    // Modes come last, because a folder may be read-only.
    for (path, old, _) in steps().rev() {
        if let Some(Entry { mode, owner, .. }) = old.copied().filter(Entry::is_folder) {
            let outcome = match path.parent() {
                Some(_) => root.descend(path).and_then(|folder| folder.set_own_mode(mode, owner)),
                None => root.set_own_mode(mode, owner),
            };
            attempt(path, outcome);
        }
    }
    failures
}

fn beside(root: &Folder, path: &Path, act: impl FnOnce(&Folder, &OsStr) -> io::Result<()>) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    act(&root.descend(parent)?, name)
}

/// A file gets the present time, so that a build notices it.
fn put(folder: &Folder, name: &OsStr, entry: &Entry, reader: &mut ObjectReader) -> io::Result<()> {
    match (entry.kind, entry.content) {
        (Kind::File, Some(id)) => {
            reader.with(id, |it| folder.put_file(name, it, entry.mode, Some(entry.owner)))
        }
        (Kind::Link, Some(id)) => folder.put_link(name, reader.read(id)?),
        _ => folder.make_folder(name),
    }
}
