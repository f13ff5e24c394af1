//! Separates the everyday lines of a git config from those that may name a program.

/// What `init`, `clone`, `remote add` and `push -u` write. Git has too many keys that run a program to
/// list those instead.
const EVERYDAY: [(&str, &[&str]); 5] = [
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "bare",
            "logallrefupdates",
            "ignorecase",
            "symlinks",
            "autocrlf",
        ],
    ),
    ("remote", &["url", "pushurl", "fetch"]),
    ("branch", &["remote", "merge", "rebase", "vscode-merge-base"]),
    ("submodule", &["url", "active"]),
    ("user", &["name", "email"]),
];

/// Every line that is not plainly harmless, with its section. Empty for an ordinary repository.
pub(super) fn notable_lines(config: &str) -> String {
    // A continued line can make any later line mean something else.
    if config.lines().any(|line| line.trim_end().ends_with('\\')) {
        return config.to_owned();
    }
    let mut notable = String::new();
    let mut header = "";
    for line in config.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
    {
        let is_harmless = if line.starts_with('[') {
            header = line;
            line.find(']') == Some(line.len() - 1)
        } else {
            is_everyday(header, line)
        };
        if !is_harmless {
            notable.extend([header, line, "\n"]);
        }
    }
    notable
}

fn is_everyday(header: &str, line: &str) -> bool {
    let section = header.trim_start_matches('[').split([' ', ']']).next().unwrap_or_default();
    let (key, value) = line.split_once('=').unwrap_or((line, ""));
    let is_listed = EVERYDAY.iter().any(|(name, keys)| *name == section && keys.contains(&key.trim()));
    // `transport::address` runs a helper, and quotes could break up the colons.
    is_listed && header.matches('[').count() == 1 && !value.contains("::") && !value.contains('"')
}
