//! What the command may touch: srt's settings, less the gateway's home.

use std::fs::Permissions;
use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ic_config::{Home, SandboxConfig};
use ic_confine::real_path;
use ic_sandbox::{Confinement, Guard};
use tempfile::TempDir;

/// What srt keeps read-only in the current folder, because the host runs or obeys it.
const HOST_FILES: [&str; 15] = [
    ".bash_profile",
    ".bashrc",
    ".claude/agents",
    ".claude/commands",
    ".git/config",
    ".git/hooks",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshrc",
];

pub(super) fn of(config: SandboxConfig, settings: Option<PathBuf>, home: &Home, cwd: &Path) -> Confinement {
    let root = real_path(home.root());
    let outside_home = |path: &PathBuf| {
        let target = real_path(path);
        let is_sealed = target.starts_with(&root) && !target.starts_with(root.join("sandbox"));
        if is_sealed {
            tracing::warn!("{} is in the gateway's home, so it stays hidden", path.display());
        }
        !is_sealed
    };
    let host_files = HOST_FILES.iter().map(|name| cwd.join(name)).filter(|path| path.exists());
    Confinement {
        write: config.allow_write.into_iter().filter(outside_home).collect(),
        readable: config.allow_read.into_iter().filter(outside_home).collect(),
        read_only: config.deny_write.into_iter().chain(host_files).chain(settings).collect(),
        hidden: config.deny_read.into_iter().chain([root.clone()]).collect(),
        must_hide: vec![root.clone()],
        // It guards no names of its own, but makes the lists hold inside a writable folder.
        guard: Some(Guard::default()),
        keep_terminal: uses_terminal(),
        ..Confinement::default()
    }
}

pub(super) fn uses_terminal() -> bool {
    io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal()
}

pub(super) fn temporary_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("ic-sandbox-").permissions(Permissions::from_mode(0o700)).tempdir()
}
