//! Reads what a script or a virtualenv says it needs. The caller decides whether to believe it.

use std::path::{Path, PathBuf};

use ic_base::files::read_start;

/// A script, its interpreter, that one's interpreter, and so on.
pub(super) const MAX_INTERPRETERS: usize = 6;
const MAX_POINTER_BYTES: u64 = 4096;

/// The Python that a virtualenv says it was made from.
pub(super) fn base_python(virtualenv: &Path) -> Option<PathBuf> {
    let settings = head_of(&virtualenv.join("pyvenv.cfg"), MAX_POINTER_BYTES)?;
    let home = settings.lines().find_map(|line| line.strip_prefix("home")?.trim().strip_prefix('='))?;
    Some(Path::new(home.trim()).join("python3")).filter(|base| base.is_absolute())
}

/// The path after `#!`, or the name that `env` is to look up.
pub(super) fn interpreter_of(script: &Path) -> Option<String> {
    let head = head_of(script, MAX_POINTER_BYTES)?;
    let mut lines = head.strip_prefix("#!")?.lines();
    let mut words = lines.next()?.split_whitespace();
    let first = words.next()?;
    // pip and uv start a Python whose path is long or has a space from a second line.
    if let Some(line) = lines.next().and_then(|line| line.strip_prefix("'''exec' ")) {
        return shlex::split(line)?.into_iter().next();
    }
    let name = if first.ends_with("/env") {
        words.find(|it| !it.starts_with('-') && !it.contains('='))?
    } else {
        first
    };
    Some(name.to_owned())
}

/// The text at the start of a file. `None` if it is empty, or is not a regular file.
pub fn head_of(path: &Path, max_bytes: u64) -> Option<String> {
    let head = read_start(path, max_bytes).ok().filter(|head| !head.is_empty())?;
    Some(String::from_utf8_lossy(&head).into_owned())
}
