//! `ic-gateway.lock`: what each server may tell a model about itself.

mod difference;
mod follow;
mod pins;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use difference::{Change, Difference, Part};
pub(crate) use follow::{Stamp, follow};
use ic_audit::printable;
use ic_base::{Document, Format, Problem, Source};
use ic_config::trust::LOCK_FILE;
pub(crate) use pins::Pins;
use serde::{Deserialize, Serialize};

use crate::site::Site;

const VERSION: u32 = 1;
const REPAIR: &str = "restore it from git, or delete it and run `ic-gateway lock`";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Lock {
    version: u32,
    pub(crate) servers: BTreeMap<String, Arc<Pins>>,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: VERSION, servers: BTreeMap::new() }
    }
}

/// The lock file as it was read.
pub(crate) struct LockFile {
    /// Empty if there is no file, so that the trust store notices a deletion like any other change.
    pub(crate) source: Source,
    /// From before it was read.
    pub(crate) stamp: Option<Stamp>,
    exists: bool,
}

impl LockFile {
    /// Beside the config, if there is one.
    pub(crate) fn path(site: &Site) -> Option<PathBuf> {
        Some(site.absolute(site.options.config.as_ref()?).with_file_name(LOCK_FILE))
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Problem> {
        let stamp = follow::stamp(path);
        let source = Source::read_if_present(path)?;
        Ok(Self { stamp, exists: source.is_some(), source: source.unwrap_or_else(|| Source::new(path, "")) })
    }

    /// `None` if there is no file.
    pub(crate) fn parse(&self) -> Result<Option<Lock>, Problem> {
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
    pub(crate) fn render(&self) -> serde_json::Result<String> {
        let json = serde_json::to_string_pretty(self)?;
        let mut text = String::with_capacity(json.len() + 1);
        for character in json.chars() {
            let mut buffer = [0; 4];
            let plain = &*character.encode_utf8(&mut buffer);
            if character == '\n' || printable(plain) == plain {
                text.push(character);
            } else {
                text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
        }
        Ok(text + "\n")
    }
}
