//! Resolves paths without trusting links that a sandbox could have planted.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// A symbolic link that was followed.
pub(crate) struct Link {
    pub(crate) path: PathBuf,
    pub(crate) target: PathBuf,
}

/// Resolves an absolute path, whose tail may be missing. The error is the link that was not followed.
pub(super) fn resolve(path: &Path, trusted: impl Fn(&Path) -> bool) -> Result<(PathBuf, Vec<Link>), PathBuf> {
    let (mut resolved, mut rest, mut links) = (PathBuf::new(), path.to_owned(), Vec::new());
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else { return Ok((resolved, links)) };
        let mut tail = components.as_path().to_owned();
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            name => resolved.push(name),
        }
        if let Ok(target) = fs::read_link(&resolved) {
            if links.len() == MAX_LINKS || !trusted(&resolved) {
                return Err(resolved);
            }
            tail = target.join(tail);
            links.push(Link { path: resolved.clone(), target });
            resolved.pop();
        }
        rest = tail;
    }
}
