//! The installs on disk. Each set of packages has a shelf, and each install of it a folder there.
//!
//! A virtualenv cannot be moved, so an install is made in place, and counts only once `current.json`
//! names it. Whatever else a crash leaves on the shelf is swept by the next install.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ic_config::Home;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::confine::real;

/// The folder for this version of the format.
const STORE: &str = "packages/v1";
const RECORD: &str = "current.json";
const LOCK_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Shelf(pub(super) PathBuf);

/// It lies outside the install's folder, so no install script can write it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) id: Uuid,
    /// When an install was last tried.
    pub(super) checked: Timestamp,
    /// The Node or Python that it was made for.
    pub(super) interpreter: PathBuf,
}

/// An install, which no sweep removes while this lives.
pub(super) struct Install {
    pub(super) folder: PathBuf,
    pub(super) record: Record,
    _in_use: File,
}

/// The right to change a shelf. The kernel releases it when its holder dies.
pub(super) struct Turn<'a> {
    shelf: &'a Shelf,
    _lock: File,
}

impl Shelf {
    /// `identity` is everything that decides what gets installed.
    pub(super) fn new(home: &Home, name: &str, identity: &str) -> Self {
        let label: String =
            name.chars().filter(|it| it.is_ascii_alphanumeric() || *it == '-').take(48).collect();
        let digest = hex::encode(Sha256::digest(identity));
        Self(real(home.root()).join(STORE).join(format!("{label}-{digest:.24}")))
    }

    pub(super) fn current(&self) -> Option<Install> {
        let record: Record = serde_json::from_slice(&fs::read(self.0.join(RECORD)).ok()?).ok()?;
        let folder = self.folder(record.id);
        let in_use = File::open(&folder).ok()?;
        in_use.try_lock_shared().ok()?;
        Some(Install { folder, record, _in_use: in_use }).filter(Install::is_intact)
    }

    /// Waits for other gateways. The caller bounds the wait.
    pub(super) async fn take_turn(&self) -> io::Result<Turn<'_>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let lock = File::open(&self.0)?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Turn { shelf: self, _lock: lock }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    pub(super) fn folder(&self, id: Uuid) -> PathBuf {
        self.0.join(id.simple().to_string())
    }
}

impl Install {
    pub(super) fn is_intact(&self) -> bool {
        self.folder.is_dir() && self.record.interpreter.is_file()
    }
}

impl Turn<'_> {
    /// Makes `record`'s install the current one, once its files would survive a power cut.
    pub(super) async fn commit(&self, record: &Record) -> io::Result<()> {
        let (shelf, text) = (self.shelf.0.clone(), serde_json::to_vec(record)?);
        let write = move || {
            let mut file = tempfile::NamedTempFile::new_in(&shelf)?;
            io::Write::write_all(&mut file, &text)?;
            nix::unistd::syncfs(&file)?;
            Ok(file)
        };
        let file = tokio::task::spawn_blocking::<_, io::Result<_>>(write).await??;
        file.persist(self.shelf.0.join(RECORD)).map(drop).map_err(io::Error::from)
    }

    /// Removes every folder but the current install and those in use.
    pub(super) async fn sweep(&self) {
        let _current = self.shelf.current();
        // Listed now: the removal may outlive this turn, and must not see the next one's folders.
        let entries = fs::read_dir(&self.shelf.0).into_iter().flatten().flatten();
        let unused = |path: PathBuf| {
            let folder =
                File::open(&path).ok().filter(|folder| path.is_dir() && folder.try_lock().is_ok())?;
            Some((path, folder))
        };
        let unused: Vec<_> = entries.filter_map(|entry| unused(entry.path())).collect();
        let remove = move || unused.iter().for_each(|(path, _)| drop(fs::remove_dir_all(path)));
        let _ = tokio::task::spawn_blocking(remove).await;
    }
}

/// The cache, home and temporary folder of the step that fills `folder`.
pub(super) fn scratch_for(folder: &Path) -> PathBuf {
    folder.with_extension("scratch")
}
