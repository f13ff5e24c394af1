//! The names of files that hold a project's secrets.

use std::ffi::OsStr;
use std::path::Path;

/// A word of the name that marks a file which is meant to be shared.
const TEMPLATES: [&str; 12] = [
    "example", "examples", "sample", "samples", "template", "tmpl", "tpl", "dist", "default", "defaults",
    "schema", "j2",
];

/// Whether a file of this name is `.env`, `.env.*` or an editor's copy of one, and is not a template.
/// A folder of such a name is a virtualenv, which the caller has to tell apart.
pub fn is_env_file(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    // Emacs saves `#.env#`, and Vim `..env.swp`.
    let name = name
        .strip_prefix(b"#")
        .or(name.strip_prefix(b".").filter(|rest| rest.starts_with(b".")))
        .unwrap_or(name);
    let Some((stem, rest)) = name.split_at_checked(4) else { return false };
    if !stem.eq_ignore_ascii_case(b".env") {
        return false;
    }
    let rest = String::from_utf8_lossy(rest).to_ascii_lowercase();
    let rest = rest.trim_end_matches(['~', '#']);
    let is_template =
        rest.ends_with(".d.ts") || rest.split(['.', '-', '_']).any(|word| TEMPLATES.contains(&word));
    rest.is_empty() || (rest.starts_with('.') && !is_template)
}

/// Whether a path below a workspace lies among installed packages, whose `.env` files are published.
pub fn is_in_packages(path: &Path) -> bool {
    path.iter().any(|name| name == "node_modules" || name == "site-packages")
}
