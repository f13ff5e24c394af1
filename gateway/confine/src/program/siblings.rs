//! The modules that a script with no project around it imports from its own folder.

use std::path::{Path, PathBuf};

/// The endings of each language's source files.
const LANGUAGES: [&[&str]; 3] = [&["py"], &["js", "mjs", "cjs", "ts", "mts"], &["rb"]];
const MAX_SIBLINGS: usize = 256;

/// Source files in the script's language, and Python packages. The folder may be `~/Downloads`, so
/// nothing else in it is opened, and no link is followed.
pub(crate) fn modules_beside(script: &Path) -> Vec<PathBuf> {
    let is_in = |language: &[&str], file: &Path| {
        file.extension().is_some_and(|ending| language.iter().any(|known| ending == *known))
    };
    let language = LANGUAGES.into_iter().find(|language| is_in(language, script));
    let Some((language, folder)) = language.zip(script.parent()) else { return Vec::new() };
    let is_module = |path: &PathBuf| {
        let is_package = || language.contains(&"py") && path.join("__init__.py").is_file();
        (is_in(language, path) && path.is_file() || is_package()) && !path.is_symlink()
    };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(is_module).take(MAX_SIBLINGS).collect()
}
