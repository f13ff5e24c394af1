//! The installs on disk. Each set of packages has a folder, and each install of it a folder inside that.
//!
//! A virtualenv cannot be moved, so an install is made in place, and counts only once `current.json`
//! names it. The next install removes whatever else a crash has left there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ic_base::files::{PRIVATE, create_private_folder, replace, try_lock};
use ic_config::Home;
use ic_confine::real_path;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// The folder for this version of the format.
const STORE: &str = "packages/v1";
const RECORD: &str = "current.json";

#[derive(Clone)]
pub(crate) struct PackageFolder(pub(crate) PathBuf);

/// It lies outside the install's folder, so no install script can write it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InstallRecord {
    pub(crate) id: Uuid,
    /// When an install was last tried.
    pub(crate) checked: Timestamp,
    /// The Node or Python that it was made for.
    pub(crate) interpreter: PathBuf,
}

/// An install, which no sweep removes while this lives.
pub(crate) struct Install {
    pub(crate) folder: PathBuf,
    pub(crate) record: InstallRecord,
    _in_use: File,
}

/// The right to change a package folder. The kernel releases it when its holder dies.
pub(crate) struct InstallLock<'a> {
    packages: &'a PackageFolder,
    _lock: File,
}

impl PackageFolder {
    /// `identity` is everything that decides what gets installed.
    pub(crate) fn new(home: &Home, name: &str, identity: &str) -> Self {
        let label: String =
            name.chars().filter(|it| it.is_ascii_alphanumeric() || *it == '-').take(48).collect();
        let digest = hex::encode(Sha256::digest(identity));
        Self(real_path(home.root()).join(STORE).join(format!("{label}-{digest:.24}")))
    }

    pub(crate) fn current(&self) -> Option<Install> {
        let record: InstallRecord = serde_json::from_slice(&fs::read(self.0.join(RECORD)).ok()?).ok()?;
        let folder = self.folder(record.id);
        let in_use = File::open(&folder).ok()?;
        in_use.try_lock_shared().ok()?;
        Some(Install { folder, record, _in_use: in_use }).filter(Install::is_intact)
    }

    /// Waits for other gateways. The caller bounds the wait.
    pub(crate) async fn lock(&self) -> io::Result<InstallLock<'_>> {
        create_private_folder(&self.0)?;
        let folder = File::open(&self.0)?;
        ic_base::files::lock(&folder, Duration::MAX).await?;
        Ok(InstallLock { packages: self, _lock: folder })
    }

    pub(crate) fn folder(&self, id: Uuid) -> PathBuf {
        self.0.join(id.simple().to_string())
    }
}

impl Install {
    pub(crate) fn is_intact(&self) -> bool {
        self.folder.is_dir() && self.record.interpreter.is_file()
    }
}

impl InstallLock<'_> {
    /// Makes `record`'s install the current one, once its files would survive a power cut.
    pub(crate) async fn commit(&self, record: &InstallRecord) -> io::Result<()> {
        let (packages, text) = (self.packages.0.clone(), serde_json::to_vec(record)?);
        let write = move || {
            nix::unistd::syncfs(File::open(&packages)?)?;
            replace(&packages.join(RECORD), text, PRIVATE)
        };
        tokio::task::spawn_blocking(write).await?
    }

    /// Removes every folder but the current install and those in use.
    pub(crate) async fn sweep(&self) {
        let _current = self.packages.current();
        // They are listed now, because the removal may outlive this lock and must not see the next install's folders.
        let entries = fs::read_dir(&self.packages.0).into_iter().flatten().flatten();
        let unused = |path: PathBuf| {
            let folder = try_lock(&path).ok().filter(|_| path.is_dir())?;
            Some((path, folder))
        };
        let unused: Vec<_> = entries.filter_map(|entry| unused(entry.path())).collect();
        let remove = move || unused.iter().for_each(|(path, _)| drop(fs::remove_dir_all(path)));
        let _ = tokio::task::spawn_blocking(remove).await;
    }
}

/// The cache, home and temporary folder of the step that fills `folder`.
pub(crate) fn scratch_for(folder: &Path) -> PathBuf {
    folder.with_extension("scratch")
}
