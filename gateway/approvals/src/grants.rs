//! Grants, and the file in home that keeps the lasting ones.
//!
//! No gateway caches the file, so a revocation holds in all of them as soon as it is written.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write as _};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{GrantId, Scope};

/// The most grants of each lifetime.
pub(crate) const MAX_GRANTS: usize = 256;
const VERSION: u32 = 1;
const LOCK_ATTEMPTS: u32 = 500;
const LOCK_PAUSE: Duration = Duration::from_millis(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lifetime {
    /// Until the gateway exits.
    Session,
    /// Until it is revoked.
    Always,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub id: GrantId,
    pub lifetime: Lifetime,
    pub granted_at: Timestamp,
    pub by: String,
    pub scope: Scope,
}

#[derive(Debug, thiserror::Error)]
pub enum GrantsError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}; it grants nothing until you repair or delete it", path.display())]
    Malformed { path: PathBuf, cause: serde_json::Error },
    #[error("{}: format version {found}, but this ic-gateway reads version {VERSION}", path.display())]
    Version { path: PathBuf, found: u32 },
}

#[derive(Serialize, Deserialize)]
struct Stored<G> {
    version: u32,
    grants: G,
}

pub(crate) struct GrantFile {
    home: PathBuf,
}

/// The file's grants, with other writers kept out until this is saved or dropped.
pub(crate) struct Edit<'a> {
    pub(crate) grants: Vec<Grant>,
    file: &'a GrantFile,
    _lock: File,
}

impl GrantFile {
    pub(crate) fn new(home: &Path) -> Self {
        Self { home: home.to_owned() }
    }

    fn path(&self) -> PathBuf {
        self.home.join("grants.json")
    }

    pub(crate) fn load(&self) -> Result<Vec<Grant>, GrantsError> {
        let path = self.path();
        let text = match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            Err(cause) => return Err(GrantsError::Io { path, cause }),
        };
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |cause| GrantsError::Malformed { path: self.path(), cause };
        match serde_json::from_str::<Stored<Option<serde::de::IgnoredAny>>>(text).map_err(malformed)?.version
        {
            VERSION => Ok(serde_json::from_str::<Stored<_>>(text).map_err(malformed)?.grants),
            found => Err(GrantsError::Version { path, found }),
        }
    }

    pub(crate) fn edit(&self) -> Result<Edit<'_>, GrantsError> {
        let path = self.home.join("grants.lock");
        let lock = lock(&path).map_err(|cause| GrantsError::Io { path, cause })?;
        Ok(Edit { grants: self.load()?, file: self, _lock: lock })
    }

    /// Removes a grant, after `record` has seen it. False if there is none of that id.
    pub(crate) fn revoke(&self, id: GrantId, record: impl FnOnce(&Grant)) -> Result<bool, GrantsError> {
        if !self.load()?.iter().any(|grant| grant.id == id) {
            return Ok(false);
        }
        let mut edit = self.edit()?;
        let Some(place) = edit.grants.iter().position(|grant| grant.id == id) else { return Ok(false) };
        record(&edit.grants.remove(place));
        edit.save().map(|()| true)
    }
}

impl Edit<'_> {
    /// Replaces the file in one step, so that a crash leaves the old grants or the new.
    pub(crate) fn save(self) -> Result<(), GrantsError> {
        let path = self.file.path();
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.file.home)?;
            file.write_all(&serde_json::to_vec_pretty(&Stored { version: VERSION, grants: &self.grants })?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(|cause| GrantsError::Io { path, cause })
    }
}

/// Waits a bounded time, so that a stopped process that holds the lock cannot hang a gateway.
fn lock(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).open(path)?;
    for _ in 0..LOCK_ATTEMPTS {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, "another process holds this lock"))
}
