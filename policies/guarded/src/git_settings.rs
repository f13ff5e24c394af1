//! The git settings that cannot make git run a program. Those that can are too many to list, so all others count as
//! such.

use crate::git_config::Setting;

/// Sections in which no key names a program.
const PLAIN_SECTIONS: &[&str] = &[
    "advice",
    "apply",
    "author",
    "checkout",
    "color",
    "column",
    "committer",
    "feature",
    "grep",
    "index",
    "log",
    "pack",
    "pretty",
    "rerere",
    "stash",
    "status",
    "user",
    "versionsort",
    "worktree",
];

/// By section, the keys that are harmless with any value.
const PLAIN_KEYS: &[(&str, &str)] = &[
    ("blame", "ignorerevsfile date"),
    (
        "branch",
        "merge rebase description autosetupmerge autosetuprebase sort vscode-merge-base gh-merge-base \
         github-pr-owner-number github-pr-base-branch",
    ),
    ("commit", "gpgsign verbose cleanup status"),
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks autocrlf safecrlf eol \
         precomposeunicode sparsecheckout sparsecheckoutcone quotepath longpaths untrackedcache preloadindex \
         commitgraph multipackindex abbrev whitespace compression trustctime checkstat splitindex",
    ),
    ("diff", "algorithm renames renamelimit colormoved context mnemonicprefix noprefix submodule"),
    ("extensions", "objectformat refstorage worktreeconfig relativeworktrees"),
    ("fetch", "prune prunetags parallel recursesubmodules writecommitgraph"),
    ("gc", "auto autodetach autopacklimit"),
    ("http", "postbuffer version lowspeedlimit lowspeedtime"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion access locksverify fetchinclude fetchexclude concurrenttransfers"),
    ("maintenance", "auto strategy"),
    ("merge", "ff conflictstyle log renames renamelimit autostash"),
    // What an interrupted `cherry-pick` or `revert` keeps in `sequencer/opts`.
    (
        "options",
        "no-commit edit signoff record-origin allow-ff mainline allow-empty allow-empty-message \
         keep-redundant-commits drop-redundant-commits allow-rerere-auto default-msg-cleanup strategy-option",
    ),
    ("pull", "rebase ff autostash"),
    ("push", "default autosetupremote followtags recursesubmodules useforceifincludes"),
    ("rebase", "autostash autosquash updaterefs stat"),
    (
        "remote",
        "fetch push tagopt prune prunetags mirror promisor partialclonefilter skipdefaultupdate followremotehead \
         gh-resolved glab-resolved",
    ),
    ("submodule", "active branch ignore shallow recurse fetchrecursesubmodules fetchjobs"),
    ("tag", "gpgsign sort"),
];

/// What `git lfs install` writes.
const LFS_FILTERS: [&str; 5] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs smudge --skip -- %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
];

pub(crate) fn is_everyday(setting: &Setting) -> bool {
    let value = String::from_utf8_lossy(setting.value.as_deref().unwrap_or(b"true"));
    match setting.name() {
        ("remote", "url" | "pushurl" | "pushdefault")
        | ("branch", "remote" | "pushremote")
        | ("submodule", "url") => is_plain_url(&value),
        ("submodule", "update") => matches!(&*value, "checkout" | "rebase" | "merge" | "none"),
        ("core", "fsmonitor") => matches!(&*value, "true" | "false"),
        ("filter", "clean" | "smudge" | "process") => LFS_FILTERS.contains(&&*value),
        ("filter", "required") => true,
        // The file that this names is copied into a sandbox.
        ("core", "excludesfile") => !value.starts_with(['/', '~']),
        ("options", "strategy") => is_built_in_strategy(&value),
        (section, key) => {
            PLAIN_SECTIONS.contains(&section)
                || PLAIN_KEYS
                    .iter()
                    .any(|(name, keys)| *name == section && keys.split(' ').any(|plain| plain == key))
        }
    }
}

/// Any other name is run as the program `git-merge-NAME`.
pub(crate) fn is_built_in_strategy(name: &str) -> bool {
    matches!(name, "ort" | "recursive" | "resolve" | "octopus" | "ours" | "subtree")
}

/// Whether the value is a command line, whose words may name scripts.
pub(crate) fn is_command(setting: &Setting) -> bool {
    matches!(
        setting.name(),
        ("core", "fsmonitor" | "sshcommand" | "pager" | "editor" | "askpass")
            | ("filter", "clean" | "smudge" | "process")
            | ("diff", "textconv" | "command" | "external")
            | ("merge", "driver")
            | ("credential", "helper")
            | ("gpg", "program")
            | ("hook", "command")
            | ("sequence", "editor")
            | ("alias" | "pager", _)
    )
}

/// `NAME::address` and an unknown `NAME://` run the program `git-remote-NAME`.
fn is_plain_url(url: &str) -> bool {
    let is_scheme = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.');
    let rest = url.trim_start_matches(is_scheme);
    let scheme = &url[..url.len() - rest.len()];
    let is_built_in = matches!(scheme, "https" | "http" | "ssh" | "git" | "file" | "git+ssh" | "ssh+git");
    let runs_helper = rest.starts_with("::") || (rest.starts_with("://") && !is_built_in);
    !runs_helper && !url.starts_with('-') && !url.contains(char::is_control)
}
