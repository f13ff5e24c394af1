//! What setup would do, for a person or a script to look at before it happens.

use std::fmt;
use std::path::{Path, PathBuf};

use ic_base::inert;
use serde::{Serialize, Serializer};

use super::clients::{ClientKind, Location};
use super::journal::{self, Rewrite};
use crate::{Home, Problem};

#[derive(Debug, Default, Serialize)]
pub struct Plan {
    /// Each client file that lists a server.
    pub files: Vec<FilePlan>,
    /// Files that setup cannot read or edit, and leaves alone.
    #[serde(serialize_with = "as_text")]
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FilePlan {
    pub client: ClientKind,
    pub path: PathBuf,
    /// The name of the gateway's entry. `None` if the file will not have one.
    pub entry_name: Option<String>,
    /// Where the moved servers are kept.
    pub server_list: PathBuf,
    pub moved: Vec<Moved>,
    pub kept: Vec<Kept>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(super) location: Location,
    /// Whether the file already has the gateway's entry.
    #[serde(skip)]
    pub(super) is_set_up: bool,
    /// The client's file comes last, so it never points at a file that is not there yet.
    #[serde(skip)]
    pub(super) rewrites: Vec<Rewrite>,
}

/// A server that moves behind the gateway.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moved {
    pub name: String,
    /// Its command line or URL, with secrets hidden.
    pub launch: String,
    /// What its entry asks of the sandbox, if anything.
    pub sandbox: Option<String>,
    /// Folders in which it may read, write and delete without asking.
    pub allowed_folders: Vec<PathBuf>,
    /// The image that it becomes an `image` entry for.
    pub image: Option<String>,
    /// It stays a `docker run`, though it could become an `image` entry.
    pub could_be_image: bool,
    /// The keys that lead to its entry.
    #[serde(skip)]
    pub(super) at: Vec<String>,
}

/// A server that stays in the client's file.
#[derive(Debug, Serialize)]
pub struct Kept {
    pub name: String,
    pub reason: String,
}

impl FilePlan {
    pub fn has_changes(&self) -> bool {
        !self.moved.is_empty()
    }

    /// Makes the changes, unless a file has changed since the plan. Returns the client file's backup.
    pub fn apply(&self, home: &Home) -> Result<Option<PathBuf>, Problem> {
        let Some(entry_name) = self.entry_name.as_ref().filter(|_| self.has_changes()) else {
            return Ok(None);
        };
        journal::apply(home, self, entry_name).map(Some)
    }
}

impl fmt::Display for FilePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |path: &Path| inert(&path.to_string_lossy());
        writeln!(f, "{}: {}", self.client, shown(&self.path))?;
        for Moved { name, launch, sandbox, allowed_folders, image, .. } in &self.moved {
            writeln!(f, "  move   {}: {}", inert(name), inert(launch))?;
            if let Some(image) = image {
                writeln!(f, "         as `image: {}`, with no network but the gateway", inert(image))?;
            }
            if let Some(sandbox) = sandbox {
                writeln!(f, "         with its own setting `sandbox: {}`", inert(sandbox))?;
            }
            for folder in allowed_folders {
                writeln!(f, "  allow  {} to read, write and delete in {}", inert(name), shown(folder))?;
            }
        }
        for Kept { name, reason } in &self.kept {
            writeln!(f, "  keep   {}: {}", inert(name), inert(reason))?;
        }
        match &self.entry_name {
            Some(name) if self.has_changes() => {
                writeln!(
                    f,
                    "  write  the entry `{}`, which serves {}",
                    inert(name),
                    shown(&self.server_list)
                )?;
            }
            Some(name) => writeln!(f, "  done   the entry `{}` is in place", inert(name))?,
            None => {}
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "  note   {}", inert(note)))
    }
}

fn as_text<S: Serializer>(problems: &[Problem], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(problems.iter().map(ToString::to_string))
}
