//! Reads a file whose name an agent controls.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::OFlag;

/// Only a regular file of at most `limit` bytes is read. The open cannot block, whatever is at that name.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let found = std::fs::symlink_metadata(path)?;
    if !found.is_file() || found.len() > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    let mut content = Vec::new();
    File::options()
        .read(true)
        .custom_flags(flags.bits())
        .open(path)?
        .take(limit)
        .read_to_end(&mut content)?;
    Ok(content)
}
