//! File operations that need care: atomic writes, locks with a deadline, and reads that cannot hang.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// The mode of a file that only its owner may read and write.
pub const PRIVATE: u32 = 0o600;

const LOCK_PAUSE: Duration = Duration::from_millis(2);

/// The path with its links resolved, or the path as given if that fails.
pub fn canonical(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().to_owned())
}

/// Creates the folder and its missing parents with mode 0700. A folder that exists keeps its mode.
pub fn create_private_folder(path: impl AsRef<Path>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces the file in one step, so that a reader or a crash finds either the old content or the new.
///
/// A link at `path` is replaced, not followed. Pass [`canonical`] of the path to write through it.
pub fn replace(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    let draft = draft(path, content.as_ref(), mode)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

/// Like [`replace`], but does not wait for the disk, so a power cut can lose or damage the file.
pub fn replace_unsynced(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    Ok(draft(path, content.as_ref(), mode)?.persist(path).map(drop)?)
}

/// Creates a private file in one step, unless it exists. If several processes try, the first one wins.
pub fn create_if_absent(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let draft = draft(path, content.as_ref(), PRIVATE)?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

fn draft(path: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    Ok(draft)
}

/// Reads a regular file of at most `limit` bytes. A link, a pipe or a larger file is `InvalidData`.
pub fn read_plain(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let found = fs::symlink_metadata(path)?;
    if !found.is_file() || found.len() > limit {
        return Err(ErrorKind::InvalidData.into());
    }
    read_without_waiting(path, limit, libc::O_NOFOLLOW)
}

/// Reads up to `limit` bytes from the start of a regular file. Links are followed.
pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read_without_waiting(path, limit, 0)
}

/// The file may have been swapped for a pipe since it was checked, and opening a pipe waits for a writer.
fn read_without_waiting(path: &Path, limit: u64, flags: i32) -> io::Result<Vec<u8>> {
    let flags = flags | libc::O_NONBLOCK | libc::O_NOCTTY;
    let mut content = Vec::new();
    File::options().read(true).custom_flags(flags).open(path)?.take(limit).read_to_end(&mut content)?;
    Ok(content)
}

/// Opens a file or folder and locks it until the result is dropped. A lock held elsewhere is `WouldBlock`.
pub fn try_lock(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    file.try_lock()?;
    Ok(file)
}

/// Locks `file` exclusively, or fails with `TimedOut` after `wait`. This blocks the calling thread.
pub fn lock_blocking(file: &File, wait: Duration) -> io::Result<()> {
    let start = Instant::now();
    while !attempt_lock(file, start.elapsed() >= wait)? {
        std::thread::sleep(LOCK_PAUSE);
    }
    Ok(())
}

/// Like [`lock_blocking`], but lets other tasks run. With `Duration::MAX`, the caller bounds the wait.
pub async fn lock(file: &File, wait: Duration) -> io::Result<()> {
    let start = tokio::time::Instant::now();
    while !attempt_lock(file, start.elapsed() >= wait)? {
        tokio::time::sleep(LOCK_PAUSE * 10).await;
    }
    Ok(())
}

fn attempt_lock(file: &File, is_last_attempt: bool) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) if is_last_attempt => {
            Err(io::Error::new(ErrorKind::TimedOut, "another process holds this lock"))
        }
        Err(TryLockError::WouldBlock) => Ok(false),
    }
}

/// Removes each folder in `parent` that `is_candidate` picks and that no process holds with [`try_lock`].
pub fn remove_unlocked_folders(parent: &Path, is_candidate: impl Fn(&Path) -> bool) {
    for path in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        // The lock is shared, so that another process that checks the folder does not take it for in use.
        if is_candidate(&path) && File::open(&path).is_ok_and(|folder| folder.try_lock_shared().is_ok()) {
            let _ = fs::remove_dir_all(path);
        }
    }
}
