//! Ignore patterns for what git can list but not read, which would make `git add -A` fail as a whole.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// One pattern for each of `paths` that lies below `top`.
pub(crate) fn patterns_for<'a>(top: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let below = paths.into_iter().filter_map(|path| path.strip_prefix(top).ok());
    below.filter(|path| path.file_name().is_some()).map(|path| format!("/{}\n", escaped(path))).collect()
}

/// Patterns for all that lies below `top` and is not in one of the `shown` folders.
pub(crate) fn patterns_for_all_but(top: &Path, shown: &[PathBuf]) -> String {
    let is_within_shown = |path: &Path| shown.iter().any(|folder| path.starts_with(folder));
    let steps = shown.iter().flat_map(|folder| folder.ancestors().zip(folder.ancestors().skip(1)));
    let steps = steps.filter(|(_, parent)| parent.starts_with(top) && !is_within_shown(parent));
    let (open, parents): (BTreeSet<_>, BTreeSet<_>) = steps.unzip();
    let pattern = |path: &Path| escaped(&Path::new("/").join(path.strip_prefix(top).unwrap_or(path)));
    let closed = parents.into_iter().map(|parent| format!("{}/*\n", pattern(parent).trim_end_matches('/')));
    closed.chain(open.into_iter().map(|path| format!("!{}\n", pattern(path)))).collect()
}

/// As a pattern that matches this path alone.
pub(crate) fn escaped(path: &Path) -> String {
    let escape = |character| match character {
        '\\' | '*' | '?' | '[' | ' ' => format!("\\{character}"),
        '\n' => "?".into(),
        _ => character.into(),
    };
    path.to_string_lossy().chars().map(escape).collect()
}
