//! Which files of a git folder decide what git runs, and which folders git takes for its own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ic_base::files::read_plain;
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, MAX_FILE_BYTES};
use crate::git_config;
use crate::names::{folded, is_below_hooks, is_git_hook};

/// How the host reads a file, which says what a harmless change to it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FileKind {
    /// A script, or settings of which any may name one.
    Code,
    GitConfig,
    /// A `.git` file, which names the git folder.
    GitFile,
    CommonDir,
    RebaseTodo,
    MergeStrategy,
    /// A new `HEAD`, which makes git read the files that are already beside it.
    Head,
}

/// Below a git folder, the files other than hooks.
pub(crate) const FILES: [(&[&str], FileKind); 6] = [
    (&["config"], FileKind::GitConfig),
    (&["config.worktree"], FileKind::GitConfig),
    (&["commondir"], FileKind::CommonDir),
    (&["sequencer", "opts"], FileKind::GitConfig),
    (&["rebase-merge", "git-rebase-todo"], FileKind::RebaseTodo),
    (&["rebase-merge", "strategy"], FileKind::MergeStrategy),
];
/// Below a git folder, the folders that hold such files.
pub(crate) const FOLDERS: [&str; 5] = ["hooks", "rebase-merge", "sequencer", "modules", "worktrees"];

/// What git obeys in a folder once that has a `HEAD`, hooks apart.
pub fn files_beside_head() -> impl Iterator<Item = PathBuf> {
    FILES.iter().map(|(names, _)| names.iter().collect())
}

/// The git folder that a `.git` file names, with no link resolved.
pub fn named_git_folder(dot_git: &Path) -> Option<PathBuf> {
    let content = read_plain(dot_git, MAX_FILE_BYTES as u64).ok()?;
    Some(dot_git.parent()?.join(pointer(&content, "gitdir: ")?))
}

/// The work tree that a git folder takes for its own, with no link resolved.
pub fn work_tree_of(git_folder: &Path) -> Option<PathBuf> {
    let read = |name| read_plain(&git_folder.join(name), MAX_FILE_BYTES as u64).ok();
    if git_folder.parent()?.ends_with("worktrees") && !git_folder.ends_with(".git") {
        return git_folder.join(pointer(&read("gitdir")?, "")?).parent().map(Path::to_owned);
    }
    let settings = ["config", "config.worktree"].into_iter().filter_map(read);
    let mut settings = settings.filter_map(|config| git_config::parse(&config)).flatten();
    match settings.rfind(|setting| setting.name() == ("core", "worktree")) {
        Some(setting) => Some(git_folder.join(as_path(&setting.value?))),
        None => git_folder.parent().filter(|_| git_folder.ends_with(".git")).map(Path::to_owned),
    }
}

/// Recognises git folders by their names, by their contents, and by the links and settings that point at them.
pub(crate) struct GitLayout<'a> {
    pub disk: &'a Disk,
    pub is_pointed_at: &'a dyn Fn(&Path) -> bool,
}

impl GitLayout<'_> {
    /// `parts` are the last names of `path`, folded.
    pub(crate) fn kind(&self, path: &Path, parts: &[&str]) -> Option<FileKind> {
        let above = |levels: usize| path.ancestors().nth(levels);
        let is_hook = |at: usize| {
            let rest = &parts[at + 1..];
            // A submodule at `src/hooks` keeps its index in `.git/modules/src/hooks`.
            let is_sure =
                |folder: &Path| matches!(rest, [name] if is_git_hook(name)) || self.is_in_use(folder);
            is_below_hooks(rest)
                && above(rest.len() + 1).is_some_and(|it| self.is_git_folder(it) && is_sure(it))
        };
        if (0..parts.len()).any(|at| parts[at] == "hooks" && is_hook(at)) {
            return Some(FileKind::Code);
        }
        match *parts.last()? {
            ".git" => Some(FileKind::GitFile),
            "head" => self.would_awaken(above(1)?).then_some(FileKind::Head),
            _ => {
                let (names, kind) = FILES.iter().find(|(names, _)| parts.ends_with(names))?;
                self.is_git_folder(above(names.len())?).then_some(*kind)
            }
        }
    }

    pub(crate) fn leads_to(&self, path: &Path, parts: &[&str]) -> bool {
        let is_in_git = || path.parent().is_some_and(|parent| self.is_git_folder(parent));
        parts.last().is_some_and(|name| FOLDERS.contains(name) && is_in_git()) || self.is_named(path)
    }

    /// Git also requires `objects` and `refs`, but those are not checked here, because creating a folder needs no
    /// approval.
    pub(crate) fn is_git_folder(&self, folder: &Path) -> bool {
        self.is_named(folder) || (self.has_head(folder) && !self.is_data(folder))
    }

    fn is_named(&self, folder: &Path) -> bool {
        let is_kept_in =
            |store: &Path, name| has_name(store, name) && store.parent().is_some_and(|it| self.is_in_use(it));
        let is_kept = folder.parent().is_some_and(|parent| is_kept_in(parent, "worktrees"))
            || folder.ancestors().skip(1).any(|store| is_kept_in(store, "modules"));
        has_name(folder, ".git") || (self.is_pointed_at)(folder) || (is_kept && !self.is_data(folder))
    }

    fn is_in_use(&self, folder: &Path) -> bool {
        has_name(folder, ".git") || (self.is_pointed_at)(folder) || self.has_head(folder)
    }

    /// A branch may be called `config` or `hooks/x`, and `refs/remotes/origin` has a `HEAD`.
    fn is_data(&self, folder: &Path) -> bool {
        let is_store = |it: &Path| ["refs", "logs", "objects"].iter().any(|name| has_name(it, name));
        let is_in_store =
            folder.ancestors().any(|it| is_store(it) && it.parent().is_some_and(|it| self.is_in_use(it)));
        is_in_store && self.disk.kind(&folder.join("objects")).is_none()
    }

    fn has_head(&self, folder: &Path) -> bool {
        self.disk.kind(&folder.join("HEAD")).is_some_and(|kind| !kind.is_dir())
    }

    fn would_awaken(&self, folder: &Path) -> bool {
        let mut names = FILES.iter().map(|(names, _)| names[0]).chain(["hooks"]);
        !self.is_in_use(folder)
            && !self.is_data(folder)
            && names.any(|name| self.disk.kind(&folder.join(name)).is_some())
    }
}

fn has_name(path: &Path, name: &str) -> bool {
    path.file_name()
        .is_some_and(|own: &OsStr| own.eq_ignore_ascii_case(name) || (!own.is_ascii() && folded(own) == name))
}

/// The path in a `.git` file, or with an empty `prefix` in a `commondir`.
pub(crate) fn pointer<'a>(content: &'a [u8], prefix: &str) -> Option<&'a Path> {
    let mut path = content.strip_prefix(prefix.as_bytes())?;
    while let [rest @ .., b'\n' | b'\r'] = path {
        path = rest;
    }
    (!path.is_empty() && !path.contains(&0)).then(|| as_path(path))
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}
