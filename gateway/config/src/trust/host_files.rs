//! Files in the workspace that the host runs outside any sandbox: git's hooks and config, clients' settings.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::fs::{self, DirEntry};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ic_base::text::printable;
use ic_guarded::HostExecuted;
use serde::Serialize;

use super::ledger::{Time, changed_at};

/// A scan stops past either limit, and says so. Shallow folders come first.
const MAX_FOLDERS: usize = 20_000;
const MAX_ENTRIES: usize = 400_000;
/// A file past this total, or over 1 MiB, is compared by its change time.
const MAX_TOTAL_BYTES: usize = 32 << 20;

const GIT_DATA: [&str; 4] = ["objects", "refs", "logs", "lfs"];
/// These folders are large and people seldom work in them, so they are scanned last.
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
    /// Relative to the workspace. It is not escaped, so print it through `Display`.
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
        write!(f, "{kind} {}", printable(&self.path))
    }
}

impl HostFiles {
    /// Blocks while it scans. Servers may start meanwhile: what changes during the scan is reported too.
    pub(super) fn since(started: Time, workspace: &Path) -> Self {
        let mut before = Scan::of(workspace, &HostExecuted::new(workspace));
        before.files.retain(|_, file| file.changed_at < started);
        Self { workspace: workspace.to_owned(), started, before }
    }

    pub fn compare(&self) -> HostReport {
        let host = HostExecuted::new(&self.workspace);
        let (before, after) = (&self.before, Scan::of(&self.workspace, &host));
        let present = after.files.iter().filter_map(|(path, file)| {
            let old = before.files.get(path);
            // An unchanged file that the first scan did not reach was not added.
            let is_news = old.is_some() || before.complete || file.changed_at >= self.started;
            let kind = if old.is_some() { HostChangeKind::Changed } else { HostChangeKind::Added };
            (is_news && !is_harmless(&host, path, old, Some(file))).then_some((path, kind))
        });
        let removed = before.files.iter().filter(|(path, old)| {
            path.symlink_metadata().is_err() && !is_harmless(&host, path, Some(old), None)
        });
        let removed = removed.map(|(path, _)| path);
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

fn is_harmless(
    host: &HostExecuted,
    path: &Path,
    old: Option<&WatchedFile>,
    new: Option<&WatchedFile>,
) -> bool {
    if let (Some(old), Some(new)) = (old, new) {
        if (old.is_executable, &old.link) != (new.is_executable, &new.link) {
            return false;
        }
        if old.changed_at == new.changed_at && old.content == new.content {
            return true;
        }
    }
    let [old, new] = [old, new].map(|file| file.map(|file| file.content.as_deref()));
    old != Some(None) && new != Some(None) && host.is_harmless(path, old.flatten(), new.flatten())
}

#[derive(Debug, Default)]
struct Scan {
    files: BTreeMap<PathBuf, WatchedFile>,
    complete: bool,
    entries: usize,
    bytes: usize,
}

#[derive(Debug)]
struct WatchedFile {
    /// Read through a link. `None` if it is too large, or no regular file.
    content: Option<Vec<u8>>,
    is_executable: bool,
    link: Option<PathBuf>,
    changed_at: Time,
}

impl Scan {
    fn of(workspace: &Path, host: &HostExecuted) -> Self {
        let mut scan = Self::default();
        let (mut first, mut last) = (VecDeque::from([workspace.to_owned()]), VecDeque::new());
        for _ in 0..MAX_FOLDERS {
            let is_late = first.is_empty();
            let Some(folder) = first.pop_front().or_else(|| last.pop_front()) else { break };
            for child in scan.visit(&folder, host) {
                let is_bulk = is_late || SCANNED_LAST.iter().any(|name| child.ends_with(name));
                if is_bulk { &mut last } else { &mut first }.push_back(child);
            }
        }
        scan.complete = first.is_empty() && last.is_empty() && scan.entries <= MAX_ENTRIES;
        scan
    }

    /// Notes the folder's watched files, and returns the folders to visit below it.
    fn visit(&mut self, folder: &Path, host: &HostExecuted) -> Vec<PathBuf> {
        let entries: Vec<_> = self.list(folder).into_iter().map(|entry| (entry.file_name(), entry)).collect();
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let is_git = has("HEAD") && (has("commondir") || (has("objects") && has("refs")));
        let mut children = Vec::new();
        for (name, entry) in &entries {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if kind.is_dir() {
                children.extend((!is_git || !GIT_DATA.iter().any(|data| name == data)).then_some(path));
            } else if host.covers(&path) || (kind.is_symlink() && host.leads_to(&path)) {
                self.watch(path, host);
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

    fn watch(&mut self, path: PathBuf, host: &HostExecuted) {
        let Ok(own) = path.symlink_metadata() else { return };
        let content = (self.bytes < MAX_TOTAL_BYTES).then(|| host.read(&path)).flatten();
        self.bytes += content.as_ref().map_or(0, Vec::len);
        let target = path.metadata().ok().filter(|target| !target.is_dir()).unwrap_or_else(|| own.clone());
        let (is_executable, link) = (target.mode() & 0o111 != 0, path.read_link().ok());
        let changed_at = changed_at(&own).max(changed_at(&target));
        self.files.insert(path, WatchedFile { content, is_executable, link, changed_at });
    }
}
