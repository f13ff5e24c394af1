//! A temporary folder with a short path, since a Unix socket's path may have only 107 bytes.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ic_base::files::{canonical, create_private_folder, remove_unlocked_folders};
use tempfile::TempDir;

const PREFIX: &str = "ic-run-";
const TEMPORARY: &str = "tmp";
const SHARED_MEMORY: &str = "shm";

/// It is removed when dropped. The sandbox can write the folders in it, but not it.
pub(crate) struct Scratch {
    folder: TempDir,
    /// Tells other gateways that it is in use.
    _lock: File,
}

impl Scratch {
    /// `fallback` is used on a machine whose `/tmp` cannot be written.
    pub(crate) fn create(fallback: &Path) -> io::Result<Self> {
        let (shared, mut builder) = (canonical("/tmp"), tempfile::Builder::new());
        builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(&shared).or_else(|_| builder.tempdir_in(fallback))?;
        let lock = File::open(folder.path())?;
        // A failure is safe to ignore: on a file system without locks, nothing is swept either.
        let _ = lock.try_lock();
        let user = lock.metadata()?.uid();
        let scratch = Self { folder, _lock: lock };
        scratch.folders().iter().try_for_each(create_private_folder)?;
        // Those of gateways that were killed. One that is still empty may be about to be locked.
        let is_left = move |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
                && path.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
                && path.join(SHARED_MEMORY).exists()
        };
        tokio::task::spawn_blocking(move || remove_unlocked_folders(&shared, is_left));
        Ok(scratch)
    }

    /// The folder for `TMPDIR`, and the one that can stand for `/dev/shm`.
    pub(crate) fn folders(&self) -> [PathBuf; 2] {
        [TEMPORARY, SHARED_MEMORY].map(|name| self.folder.path().join(name))
    }
}
