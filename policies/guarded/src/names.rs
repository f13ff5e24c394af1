//! The names under which editors, agents and hook managers look for what to run. All are in lower case.

use std::ffi::OsStr;

/// Files that say what to run, in any folder.
pub(crate) const FILES: &[&str] = &[
    ".aider.conf.yml",
    ".claude.json",
    ".devcontainer.json",
    ".dir-locals.el",
    ".envrc",
    ".envrc.local",
    ".exrc",
    ".lazy.lua",
    ".lefthook-local.yaml",
    ".lefthook-local.yml",
    ".lefthook.json",
    ".lefthook.toml",
    ".lefthook.yaml",
    ".lefthook.yml",
    ".mcp.json",
    ".mise.local.toml",
    ".mise.toml",
    ".nvim.lua",
    ".nvimrc",
    ".overcommit.yml",
    ".pre-commit-config.yaml",
    ".pre-commit-config.yml",
    ".rtx.toml",
    "claude_desktop_config.json",
    "lefthook-local.json",
    "lefthook-local.toml",
    "lefthook-local.yaml",
    "lefthook-local.yml",
    "lefthook.json",
    "lefthook.toml",
    "lefthook.yaml",
    "lefthook.yml",
    "mcp-servers.json",
    "mcp.json",
    "mise.local.toml",
    "mise.toml",
    "opencode.json",
    "opencode.jsonc",
    "prek.toml",
];

/// Folders of such files, in any folder.
pub(crate) const FOLDERS: &[&str] = &[
    ".amazonq",
    ".claude",
    ".codex",
    ".continue",
    ".cursor",
    ".devcontainer",
    ".direnv",
    ".gemini",
    ".githooks",
    ".goose",
    ".helix",
    ".husky",
    ".idea",
    ".kilocode",
    ".kiro",
    ".lefthook",
    ".lefthook-local",
    ".mise",
    ".opencode",
    ".qwen",
    ".roo",
    ".vscode",
    ".windsurf",
    ".zed",
];

/// Such files and folders whose parent has other uses too.
pub(crate) const PAIRS: &[(&str, &str)] = &[
    (".clinerules", "hooks"),
    (".config", "lefthook.yml"),
    (".config", "mise"),
    (".github", "hooks"),
    ("mise", "conf.d"),
    ("mise", "config.toml"),
];

/// What a client's folder holds that is only read as prose, or that the client itself keeps up to date.
const NOTES: &[&str] = &[
    "agent-memory",
    "agent-memory-local",
    "agents.md",
    "claude.local.md",
    "claude.md",
    "gemini.md",
    "plans",
    "readme.md",
    "rules",
    "specs",
    "steering",
    "todos",
    ".gitignore",
];

/// The hooks that git runs.
const HOOK_STARTS: [&str; 4] = ["pre-", "post-", "p4-", "prepare-commit-msg"];
const HOOKS: [&str; 8] = [
    "applypatch-msg",
    "commit-msg",
    "fsmonitor-watchman",
    "proc-receive",
    "push-to-checkout",
    "reference-transaction",
    "sendemail-validate",
    "update",
];

/// A name as a file system that ignores letter case compares it. A container's workspace may be on one.
pub(crate) fn folded(name: &OsStr) -> String {
    let name = name.to_string_lossy();
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.to_uppercase().to_lowercase() }
}

/// Whether a folder of this name holds installed packages. They ship their authors' editor settings, which nothing here opens.
pub(crate) fn holds_packages(name: &str) -> bool {
    matches!(
        name,
        "node_modules"
            | "site-packages"
            | "dist-packages"
            | "bower_components"
            | "vendor"
            | "__pypackages__"
            | ".pnpm-store"
            | ".yarn"
            | ".venv"
            | ".tox"
            | ".terraform"
    )
}

pub(crate) fn is_git_hook(name: &str) -> bool {
    !name.contains('.') && (HOOKS.contains(&name) || HOOK_STARTS.iter().any(|start| name.starts_with(start)))
}

/// Whether a path below a folder of hooks may be run, by git or by a hook.
pub(crate) fn is_below_hooks(parts: &[&str]) -> bool {
    !matches!(parts, [name] if name.ends_with(".sample") || is_scratch(name)) && !parts.is_empty()
}

pub(crate) fn is_client_file(name: &str) -> bool {
    // mise also reads `mise.ENVIRONMENT.toml`.
    let is_mise = name.strip_prefix('.').unwrap_or(name).starts_with("mise.") && name.ends_with(".toml");
    is_mise || FILES.contains(&name)
}

pub(crate) fn is_client_folder(name: &str) -> bool {
    name.starts_with('.') && FOLDERS.contains(&name)
}

/// Whether the host runs what is at this path below a client's folder.
pub(crate) fn is_below_client(parts: &[&str]) -> bool {
    match parts {
        [] => false,
        // Each is a checkout of its own, to which the names apply anew.
        ["worktrees", ..] => false,
        [name] if is_scratch(name) => false,
        [first, ..] => !NOTES.contains(first),
    }
}

/// Whether a client runs the file at this path. A client's folder itself only leads to such files.
pub(crate) fn is_client_path(parts: &[&str]) -> bool {
    for (at, name) in parts.iter().enumerate() {
        let rest = &parts[at + 1..];
        if holds_packages(name) {
            return false;
        }
        let is_run = match rest.first() {
            None => is_client_file(name),
            Some(next) => {
                (is_client_folder(name) && is_below_client(rest)) || PAIRS.contains(&(*name, *next))
            }
        };
        if is_run {
            return true;
        }
    }
    false
}

/// Whether a client looks for files to run below this path.
pub(crate) fn leads_to_client(parts: &[&str]) -> bool {
    let is_named = |name: &&str| is_client_folder(name) || PAIRS.iter().any(|(parent, _)| parent == name);
    parts.last().is_some_and(is_named) && !parts.iter().any(|name| holds_packages(name))
}

/// What a program writes before it renames it into place, which is when the content is judged.
fn is_scratch(name: &str) -> bool {
    let is_serial = |tail: &str| tail.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'.');
    [".lock", ".swp", "~"].iter().any(|end| name.ends_with(end))
        || name.rsplit_once(".tmp").is_some_and(|(_, tail)| is_serial(tail))
}
