//! Lists a workspace, and decides what is the user's work and what is build output. It reads no content.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ic_base::files::read_plain;
use rustix::fs::FileType;

use crate::error::UndoError;
use crate::folder::{Folder, Status};
use crate::ignore::{IgnoreRules, MAX_RULE_BYTES};
use crate::objects::Objects;
use crate::snapshot::{Entry, Kind, Reason, Snapshot};
use crate::tracked::{Tracked, git_folder};

const MAX_ENTRIES: usize = 500_000;
const MAX_DEPTH: usize = 128;
const MAX_TIME: Duration = Duration::from_secs(60);
/// An ignored file or folder within these is likely the user's own, as `.env` and `.idea` are, and is saved.
const MAX_SMALL_BYTES: u64 = 64 << 20;
const MAX_SMALL_ENTRIES: usize = 200;

/// These are output even if nothing ignores them, as is a folder that holds one of the markers.
const ALWAYS_OUTPUT: [&str; 2] = ["node_modules", "__pycache__"];
const OUTPUT_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// These are output if they are ignored, however small.
const OUTPUT_FOLDERS: [&str; 16] = [
    ".cache", ".gradle", ".next", ".nuxt", ".tox", ".turbo", ".venv", "_build", "bin", "build", "coverage",
    "dist", "obj", "out", "target", "venv",
];
const OUTPUT_ENDINGS: [&str; 9] = ["a", "class", "d", "log", "o", "obj", "pyc", "so", "tsbuildinfo"];

/// What is saved in a folder.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// All but what is ignored.
    Plain,
    /// What is small or tracked.
    Ignored,
    /// What is tracked.
    Output,
    /// Everything, since this is in a `.git`.
    Repository,
}

pub(crate) struct Scan<'a> {
    workspace: &'a Path,
    /// The snapshot from the start of the run. Each of its decisions stands.
    base: Option<&'a Snapshot>,
    /// The gateway's own files, by relative path.
    own: &'a [PathBuf],
    rules: IgnoreRules,
    tracked: Tracked<'a>,
    entries: Vec<(OsString, Entry)>,
    /// How many entries the base lacks.
    added: usize,
    started: Instant,
    /// The time of day at the start, in nanoseconds.
    now: i64,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(
        workspace: &'a Path,
        base: Option<&'a Snapshot>,
        own: &'a [PathBuf],
        objects: &'a Objects,
    ) -> Self {
        Self {
            workspace,
            base,
            own,
            rules: base.map_or_else(|| rules_above(workspace), |base| base.rules.clone()),
            tracked: Tracked::new(objects),
            entries: Vec::new(),
            added: 0,
            started: Instant::now(),
            now: jiff::Timestamp::now().as_nanosecond() as i64,
        }
    }

    /// Files and links have no content yet.
    pub(crate) fn run(mut self, root: &Folder) -> Result<Snapshot, UndoError> {
        let status = root.own_status().map_err(UndoError::at(self.workspace))?;
        self.note(PathBuf::new(), Kind::Folder { is_ignored: false }, &status);
        self.visit(root, Path::new(""), Scope::Plain, 0).map_err(UndoError::at(self.workspace))?;
        match self.base {
            None if self.added > MAX_ENTRIES => Err(UndoError::TooManyFiles(MAX_ENTRIES)),
            None if self.is_full() => Err(UndoError::TooSlow(MAX_TIME.as_secs())),
            // However much an agent adds, what was there before can be brought back.
            _ => Ok(Snapshot { entries: self.entries.into_iter().collect(), rules: self.rules }),
        }
    }

    fn is_full(&self) -> bool {
        self.added > MAX_ENTRIES || self.started.elapsed() > MAX_TIME
    }

    fn visit(&mut self, folder: &Folder, at: &Path, scope: Scope, depth: usize) -> io::Result<()> {
        if self.base.is_none() && scope != Scope::Repository {
            let place: PathBuf = self.workspace.iter().chain(at).collect();
            let is_top = folder.status(".git").is_ok();
            let mut text = if is_top { excluded_in(&place) } else { Vec::new() };
            text.extend(folder.read(".gitignore", MAX_RULE_BYTES as u64).unwrap_or_default());
            self.rules.add(&place, &text, is_top);
        }
        for name in folder.names()? {
            let name = name?;
            let path = at.join(&name);
            let known = self.base.and_then(|base| base.get(&path));
            match (known, self.base) {
                (None, None) if self.is_full() => break,
                (None, Some(_)) if self.is_full() => continue,
                _ => self.added += usize::from(known.is_none()),
            }
            let status = match folder.status(&name) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                status => status?,
            };
            let kind = match (known.and_then(Entry::left_out), status.file_type) {
                (Some(reason), _) => Kind::LeftOut(reason),
                _ if self.own.iter().any(|own| own.as_os_str() == path.as_os_str()) => {
                    Kind::LeftOut(Reason::Ignored)
                }
                (_, FileType::Directory) => self.enter(folder, &name, &path, scope, depth + 1),
                (_, FileType::RegularFile | FileType::Symlink) => {
                    match known.is_some() || self.keeps_file(&path, &status, scope) {
                        true if status.is_file() => Kind::File,
                        true => Kind::Link,
                        false => Kind::LeftOut(Reason::Ignored),
                    }
                }
                _ => Kind::LeftOut(Reason::Special),
            };
            self.note(path, kind, &status);
        }
        Ok(())
    }

    fn enter(&mut self, parent: &Folder, name: &OsStr, path: &Path, outer: Scope, depth: usize) -> Kind {
        let Some(folder) = parent.child(name).ok().filter(|_| depth <= MAX_DEPTH) else {
            let is_ignored = outer == Scope::Output || self.is_ignored(path, true, outer);
            let is_new = self.base.is_none_or(|base| base.get(path).is_none());
            return Kind::LeftOut(if is_ignored && is_new { Reason::Ignored } else { Reason::Unreadable });
        };
        let Some(scope) = self.scope_of(&folder, name, path, outer) else {
            return Kind::LeftOut(Reason::Ignored);
        };
        let listed = self.entries.len();
        if self.visit(&folder, path, scope, depth).is_err() {
            self.entries.truncate(listed);
            return Kind::LeftOut(Reason::Unreadable);
        }
        Kind::Folder { is_ignored: matches!(scope, Scope::Ignored | Scope::Output) }
    }

    /// `None` if the folder is left out.
    fn scope_of(&mut self, folder: &Folder, name: &OsStr, path: &Path, outer: Scope) -> Option<Scope> {
        let known = self.base.and_then(|base| base.get(path)).map(|entry| entry.kind);
        if outer == Scope::Repository || name == ".git" && (outer != Scope::Output || known.is_some()) {
            return Some(Scope::Repository);
        }
        if let Some(known) = known {
            return Some(if known == (Kind::Folder { is_ignored: true }) {
                Scope::Output
            } else {
                Scope::Plain
            });
        }
        let is_named = |names: &[&str]| names.iter().any(|known| name == *known);
        let is_output = outer == Scope::Output
            || is_named(&ALWAYS_OUTPUT)
            || OUTPUT_MARKERS.iter().any(|marker| folder.status(marker).is_ok()) && !self.is_tracked(path);
        if !is_output && !self.is_ignored(path, true, outer) {
            return Some(Scope::Plain);
        }
        if self.base.is_some() {
            return None;
        }
        if !is_output && !is_named(&OUTPUT_FOLDERS) {
            // A checkout is somebody's work, though the repository around it ignores it.
            if folder.status(".git").is_ok() {
                return Some(Scope::Plain);
            }
            if outer == Scope::Ignored
                || is_small(folder, &mut { MAX_SMALL_ENTRIES }, &mut { MAX_SMALL_BYTES })
            {
                return Some(Scope::Ignored);
            }
        }
        self.is_tracked(path).then_some(Scope::Output)
    }

    /// For a file or link that the base lacks.
    fn keeps_file(&mut self, path: &Path, status: &Status, scope: Scope) -> bool {
        if self.base.is_some() {
            return !self.is_ignored(path, false, scope);
        }
        let may_be_output = scope == Scope::Output
            || status.size > MAX_SMALL_BYTES
            || path.extension().is_some_and(|ending| OUTPUT_ENDINGS.iter().any(|known| ending == *known));
        !may_be_output || !self.is_ignored(path, false, scope) || self.is_tracked(path)
    }

    fn is_ignored(&self, path: &Path, is_folder: bool, scope: Scope) -> bool {
        match scope {
            Scope::Plain => self.rules.ignores(&self.workspace.join(path), is_folder),
            Scope::Ignored | Scope::Output => true,
            Scope::Repository => false,
        }
    }

    fn is_tracked(&mut self, path: &Path) -> bool {
        let path = self.workspace.join(path);
        self.rules.top_of(&path).is_some_and(|top| self.tracked.holds(top, &path))
    }

    fn note(&mut self, path: PathBuf, kind: Kind, status: &Status) {
        let is_watched =
            !status.is_folder() && (kind != Kind::LeftOut(Reason::Ignored) || status.size > MAX_SMALL_BYTES);
        let (size, stamp) = if is_watched { (status.size, stamp(status, self.now)) } else { (0, 0) };
        let entry = Entry { kind, mode: status.mode, owner: status.owner, size, stamp, content: None };
        self.entries.push((path.into_os_string(), entry));
    }
}

/// Zero for a file so new that a second change could fall in the same tick of the file system's clock.
fn stamp(status: &Status, now: i64) -> u64 {
    const MILLISECOND: i64 = 1_000_000;
    let tick = if status.changed % MILLISECOND == 0 { 2000 } else { 20 } * MILLISECOND;
    if status.changed > now - tick {
        return 0;
    }
    let parts = [status.changed as u64, status.modified as u64, status.inode, status.size];
    parts
        .iter()
        .fold(0, |mixed: u64, part| (mixed.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Counts down what the folder holds, and stops once either number runs out.
fn is_small(folder: &Folder, entries: &mut usize, bytes: &mut u64) -> bool {
    folder.names().into_iter().flatten().flatten().all(|name| {
        let Ok(status) = folder.status(&name) else { return true };
        let size = if status.is_file() { status.size } else { 0 };
        let Some(left) = entries.checked_sub(1).zip(bytes.checked_sub(size)) else { return false };
        (*entries, *bytes) = left;
        !status.is_folder() || folder.child(&name).is_ok_and(|child| is_small(&child, entries, bytes))
    })
}

/// The rules of the repository of which the workspace is a subfolder.
fn rules_above(workspace: &Path) -> IgnoreRules {
    let mut rules = IgnoreRules::default();
    let Some(top) = workspace.ancestors().find(|folder| folder.join(".git").exists()) else { return rules };
    let steps = || workspace.ancestors().take_while(|folder| folder.starts_with(top));
    for folder in steps().skip(1) {
        let mut text = if folder == top { excluded_in(top) } else { Vec::new() };
        text.extend(read_plain(&folder.join(".gitignore"), MAX_RULE_BYTES as u64).unwrap_or_default());
        rules.add(folder, &text, folder == top);
    }
    // A repository of dotfiles ignores everything in the home, and says nothing about a project there.
    if steps().any(|folder| rules.ignores(folder, true)) { IgnoreRules::default() } else { rules }
}

fn excluded_in(top: &Path) -> Vec<u8> {
    let text = read_plain(&git_folder(top).join("info/exclude"), MAX_RULE_BYTES as u64);
    [text.unwrap_or_default(), b"\n".to_vec()].concat()
}
