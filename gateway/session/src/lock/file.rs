//! Reads and writes the lock file.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ic_base::text::{escape_in_json, is_visible};
use ic_base::{Document, Format, Problem, Source};
use ic_config::trust::LOCK_FILE;
use serde::{Deserialize, Serialize};

use super::pins::Pins;
use crate::location::Location;

const VERSION: u32 = 1;
const REPAIR: &str = "restore it from git, or delete it and run `ic-gateway lock`";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    pub servers: BTreeMap<String, Arc<Pins>>,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: VERSION, servers: BTreeMap::new() }
    }
}

/// The lock file as it was read.
pub struct LockFile {
    /// Empty if there is no file, so that the trust store notices a deletion like any other change.
    pub source: Source,
    /// Taken before the file was read, so that a change during the read is noticed later.
    pub stamp: Option<Stamp>,
    exists: bool,
}

impl LockFile {
    /// Beside the config, if there is one.
    pub fn path(location: &Location) -> Option<PathBuf> {
        Some(location.absolute(location.options.config.as_ref()?).with_file_name(LOCK_FILE))
    }

    pub fn read(path: &Path) -> Result<Self, Problem> {
        let stamp = file_stamp(path);
        let source = Source::read_if_present(path)?;
        Ok(Self { stamp, exists: source.is_some(), source: source.unwrap_or_else(|| Source::new(path, "")) })
    }

    /// `None` if there is no file.
    pub fn parse(&self) -> Result<Option<Lock>, Problem> {
        if !self.exists {
            return Ok(None);
        }
        let damaged = |problem| Problem { fix: REPAIR.into(), ..problem };
        let document = Document::from_source(self.source.clone(), Format::Json).map_err(damaged)?;
        if document.value().is_null() {
            return Err(Problem::new(document.path(), "is empty", REPAIR));
        }
        if document.value().get("version").is_some_and(|version| *version != VERSION) {
            let cause = format!("this release reads only version {VERSION}");
            return Err(document.problem_at(&["version"], cause, "use the release that wrote it"));
        }
        let mut lock: Lock = document.deserialize().map_err(damaged)?;
        lock.servers.values_mut().for_each(|pins| Arc::make_mut(pins).normalise());
        Ok(Some(lock))
    }
}

impl Lock {
    /// The same pins always give the same text. Invisible characters are escaped, so a git diff shows them.
    pub fn render(&self) -> serde_json::Result<String> {
        let json = serde_json::to_string_pretty(self)?;
        Ok(escape_in_json(&json, |character| !is_visible(character)) + "\n")
    }
}

/// A file's inode, size and time of change. It differs after every change of the file.
pub type Stamp = (u64, u64, i64, i64);

pub fn file_stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
}
