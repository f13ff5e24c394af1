//! Why a snapshot could not be taken or used.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error("git was not found outside the workspace; install it")]
    NoGit,
    #[error(
        "the workspace has more than {0} files that are not ignored; name a smaller one, or add to .gitignore"
    )]
    TooManyFiles(usize),
    #[error("the workspace was not listed within {0} s; name a smaller one, or add to .gitignore")]
    TooSlow(u64),
    #[error("run {id} has no snapshot, because {why}")]
    NoSnapshot { id: String, why: String },
    #[error("the snapshots in {} are damaged; remove that folder", .0.display())]
    Damaged(PathBuf),
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl UndoError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        |cause| Self::Io { path: path.to_owned(), cause }
    }
}
