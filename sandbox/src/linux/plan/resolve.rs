//! Resolves paths without trusting links that a sandbox could have planted.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// A symbolic link that was followed.
pub(in crate::os) struct Link {
    pub(in crate::os) path: PathBuf,
    pub(in crate::os) target: PathBuf,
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

/// Opens a resolved path as a mere location. It fails if any part has since become a link.
pub(in crate::os) fn pin(path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// A path that leads to exactly this open file, whatever has been renamed since.
pub(in crate::os) fn handle_path(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}
