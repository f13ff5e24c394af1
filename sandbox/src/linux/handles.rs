//! Refers to files by descriptor, so that a rename or a swapped link cannot change which file is meant.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fstat, openat2};

use crate::Expect;

/// Opens a resolved path without the right to read or write it. It fails if any part has since become a link.
pub(super) fn pin(path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// A short path that leads to exactly this file or folder while it stays open, whatever is renamed meanwhile.
/// Only this process can use it.
pub fn handle_path(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// The canonical path that an open file has now.
pub fn current_path(file: impl AsFd) -> io::Result<PathBuf> {
    fs::read_link(handle_path(&file))
}

impl Expect {
    /// Expects the very file that is at `path` now. It fails if any part of the path is a link, because the
    /// container engine follows links, and another sandbox could have planted one.
    pub fn same_file_as(path: &Path) -> io::Result<Self> {
        let file = fstat(pin(path)?)?;
        Ok(Self::Is { device: file.st_dev, inode: file.st_ino })
    }
}
