//! Files in the workspace that the host runs outside any sandbox: git's hooks and config, clients' settings.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::fs::{self, DirEntry};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ic_documents::inert;
use serde::Serialize;

use super::git_config;
use super::ledger::{Time, changed_at};
use crate::Source;

/// A scan stops past either limit, and says so. Shallow folders come first.
const MAX_FOLDERS: usize = 20_000;
const MAX_ENTRIES: usize = 400_000;
/// A larger file, or one past the total, is compared by its change time.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: u64 = 32 << 20;

/// By the name of an entry in any folder: the files below it, where `*` is all of a folder's.
const CLIENT_FILES: [(&str, &[&str]); 9] = [
    (".mcp.json", &[]),
    (".envrc", &[]),
    (".claude", &["settings.json", "settings.local.json", "hooks/*"]),
    (".codex", &["config.toml"]),
    (".cursor", &["mcp.json", "hooks.json"]),
    (".gemini", &["settings.json"]),
    (".vscode", &["mcp.json", "settings.json", "tasks.json", "launch.json"]),
    (".githooks", &["*"]),
    (".husky", &["*"]),
];
const GIT_FILES: [&str; 5] =
    ["config", "config.worktree", "commondir", "hooks/*", "rebase-merge/git-rebase-todo"];
const GIT_DATA: [&str; 4] = ["objects", "refs", "logs", "lfs"];
/// Big and seldom entered by a person, so they get what is left of the limits.
const SCANNED_LAST: [&str; 5] = ["node_modules", "target", ".venv", "vendor", "__pycache__"];

/// The state of those files when a run began.
#[derive(Debug)]
pub struct HostFiles {
    workspace: PathBuf,
    started: Time,
    before: Scan,
}

#[derive(Debug, Serialize)]
pub struct HostReport {
    pub changes: Vec<HostChange>,
    /// False if the workspace was too big to scan to the end.
    pub complete: bool,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct HostChange {
    /// Relative to the workspace, and not yet safe for a terminal: `Display` is.
    pub path: String,
    pub kind: HostChangeKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HostChangeKind {
    Added,
    Changed,
    Removed,
}

impl fmt::Display for HostChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            HostChangeKind::Added => "added",
            HostChangeKind::Changed => "changed",
            HostChangeKind::Removed => "removed",
        };
        write!(f, "{kind} {}", inert(&self.path))
    }
}

impl HostFiles {
    /// Blocks while it scans. Servers may start meanwhile: what changes during the scan is reported too.
    pub(super) fn since(started: Time, workspace: &Path) -> Self {
        let mut before = Scan::of(workspace);
        before.files.retain(|_, file| file.changed_at < started);
        Self { workspace: workspace.to_owned(), started, before }
    }

    pub fn compare(&self) -> HostReport {
        let (before, after) = (&self.before, Scan::of(&self.workspace));
        let present = after.files.iter().filter_map(|(path, file)| match before.files.get(path) {
            Some(old) => (old.fingerprint != file.fingerprint).then_some((path, HostChangeKind::Changed)),
            // An old file that the first scan did not reach is not news.
            None => {
                (before.complete || file.changed_at >= self.started).then_some((path, HostChangeKind::Added))
            }
        });
        let removed = before.files.keys().filter(|path| !after.files.contains_key(*path) && !path.exists());
        let changes =
            present.chain(removed.map(|path| (path, HostChangeKind::Removed))).map(|(path, kind)| {
                HostChange {
                    path: path.strip_prefix(&self.workspace).unwrap_or(path).to_string_lossy().into(),
                    kind,
                }
            });
        HostReport { changes: changes.collect(), complete: before.complete && after.complete }
    }
}

#[derive(Debug, Default)]
struct Scan {
    files: BTreeMap<PathBuf, Watched>,
    complete: bool,
    entries: usize,
    bytes: u64,
}

#[derive(Debug)]
struct Watched {
    fingerprint: String,
    changed_at: Time,
}

impl Scan {
    fn of(workspace: &Path) -> Self {
        let mut scan = Self::default();
        let (mut first, mut last) = (VecDeque::from([workspace.to_owned()]), VecDeque::new());
        for _ in 0..MAX_FOLDERS {
            let is_late = first.is_empty();
            let Some(folder) = first.pop_front().or_else(|| last.pop_front()) else { break };
            for child in scan.visit(&folder) {
                let is_bulk = is_late || SCANNED_LAST.iter().any(|name| child.ends_with(name));
                if is_bulk { &mut last } else { &mut first }.push_back(child);
            }
        }
        scan.complete = first.is_empty() && last.is_empty() && scan.entries <= MAX_ENTRIES;
        scan
    }

    /// Notes the folder's watched files, and returns the folders to visit below it.
    fn visit(&mut self, folder: &Path) -> Vec<PathBuf> {
        let entries: Vec<_> = self.list(folder).into_iter().map(|entry| (entry.file_name(), entry)).collect();
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        // Git takes any folder of this shape for a repository, whatever it is called.
        let is_git = has("HEAD") && (has("commondir") || (has("objects") && has("refs")));
        if is_git {
            self.watch_below(folder, &GIT_FILES);
        }
        let mut children = Vec::new();
        for (name, entry) in &entries {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            match CLIENT_FILES.iter().find(|(watched, _)| name == watched) {
                Some((_, [])) => self.watch(entry.path()),
                Some((_, below)) => self.watch_below(&entry.path(), below),
                None if name == ".git" && is_folder => self.watch_below(&entry.path(), &GIT_FILES),
                None if name == ".git" => self.watch(entry.path()),
                None => {}
            }
            if is_folder && !(is_git && GIT_DATA.iter().any(|data| name == data)) {
                children.push(entry.path());
            }
        }
        children
    }

    fn list(&mut self, folder: &Path) -> Vec<DirEntry> {
        // One past the limit shows that there are more.
        let entries = fs::read_dir(folder).into_iter().flatten().take(MAX_ENTRIES + 1 - self.entries);
        let entries: Vec<_> = entries.flatten().collect();
        self.entries += entries.len();
        entries
    }

    fn watch_below(&mut self, folder: &Path, patterns: &[&str]) {
        for pattern in patterns {
            let Some(subfolder) = pattern.strip_suffix('*') else {
                self.watch(folder.join(pattern));
                continue;
            };
            for entry in self.list(&folder.join(subfolder)) {
                if !entry.file_name().as_encoded_bytes().ends_with(b".sample") {
                    self.watch(entry.path());
                }
            }
        }
    }

    fn watch(&mut self, path: PathBuf) {
        let Ok(own) = path.symlink_metadata() else { return };
        if own.is_dir() || self.files.contains_key(&path) {
            return;
        }
        let target = path.metadata().unwrap_or_else(|_| own.clone());
        let changed_at = changed_at(&own).max(changed_at(&target));
        let is_affordable = target.len() <= MAX_FILE_BYTES && self.bytes < MAX_TOTAL_BYTES;
        self.bytes += if is_affordable { target.len() } else { 0 };
        let content = match is_affordable.then(|| Source::read(&path).ok()).flatten() {
            Some(source) if path.ends_with("config") || path.ends_with("config.worktree") => {
                match git_config::notable_lines(source.content()) {
                    lines if lines.is_empty() => return,
                    lines => Source::new("", &lines).digest(),
                }
            }
            Some(source) => source.digest(),
            None if target.is_dir() => String::new(),
            None => changed_at.to_string(),
        };
        let fingerprint = format!("{content} {:o} {:?}", target.mode() & 0o111, path.read_link().ok());
        self.files.insert(path, Watched { fingerprint, changed_at });
    }
}
