//! What `--resume` goes back to: the agent's home, and beside it a record that the agent cannot reach.

use std::fs::{File, TryLockError};

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use ic_base::Document;
use ic_base::files::{PRIVATE, create_private_folder, replace_unsynced};
use ic_base::text::printable;
use ic_session::{Location, Session};
use serde::{Deserialize, Serialize};

use crate::start_options::{Runtime, StartOptions};

const VERSION: u64 = 1;
/// Inside the folder of the run that began it, whose name is the id.
const FOLDER: &str = "agent";
const RECORD: &str = "record.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct RunRecord {
    version: u64,
    pub(crate) agent: String,
    workspace: String,
    /// The paths in an agent's state are those of one runtime.
    pub(crate) runtime: Runtime,
    /// From `--model`.
    pub(crate) model: Option<String>,
    /// From `--image`.
    pub(crate) image: Option<String>,
}

pub(crate) struct SavedRun {
    pub(crate) id: String,
    pub(crate) record: RunRecord,
    folder: PathBuf,
    _in_use: File,
}

impl RunRecord {
    pub(crate) fn new(location: &Location, agent: &str, runtime: Runtime, args: &StartOptions) -> Self {
        let (model, image) = (args.model.clone(), args.image.clone());
        let workspace = location.workspace.to_string_lossy().into_owned();
        Self { version: VERSION, agent: agent.to_owned(), workspace, runtime, model, image }
    }

    fn read(folder: &Path) -> Result<Option<Self>> {
        let Some(document) = Document::load_if_present(folder.join(RECORD))? else { return Ok(None) };
        if document.value_at(&["version"]).is_some_and(|version| *version != VERSION) {
            let cause = "was written by another version of ic-gateway";
            return Err(document.problem_at(&["version"], cause, "use the newest version").into());
        }
        Ok(Some(document.deserialize()?))
    }

    fn is_for(&self, location: &Location) -> bool {
        self.workspace == location.workspace.to_string_lossy()
    }
}

impl SavedRun {
    pub(crate) fn create(session: &Session, record: RunRecord) -> Result<Self> {
        let folder = folder_of(&session.location, &session.id);
        let text = serde_json::to_string_pretty(&record)?;
        create_private_folder(&folder)
            .and_then(|()| replace_unsynced(&folder.join(RECORD), text, PRIVATE))
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        Self::lock(session.id.clone(), record, folder)
    }

    pub(crate) fn resume(location: &Location, id: &str) -> Result<Self> {
        let id = if id == "last" { last(location)? } else { id.to_owned() };
        let folder = folder_of(location, &id);
        let is_name = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let Some(record) = is_name.then(|| RunRecord::read(&folder)).transpose()?.flatten() else {
            bail!(
                "there is no run `{}` to resume; give the id that `start` printed, or `last`",
                printable(&id)
            );
        };
        if !record.is_for(location) {
            bail!("run {id} was in another workspace; pass --workspace {}", printable(&record.workspace));
        }
        Self::lock(id, record, folder)
    }

    fn lock(id: String, record: RunRecord, folder: PathBuf) -> Result<Self> {
        let in_use = File::open(&folder)?;
        if let Err(TryLockError::WouldBlock) = in_use.try_lock() {
            bail!("run {id} is still going; end it first, or leave out --resume");
        }
        Ok(Self { id, record, folder, _in_use: in_use })
    }

    /// Refuses flags that contradict the record.
    pub(crate) fn check(&self, agent: Option<&str>, runtime: Runtime) -> Result<()> {
        let (id, record) = (&self.id, &self.record);
        if agent.is_some_and(|agent| agent.to_lowercase() != record.agent) {
            bail!("run {id} was of `{}`; leave out --agent or --resume", printable(&record.agent));
        }
        if runtime != Runtime::Auto && runtime != record.runtime {
            bail!("run {id} used the {} runtime; leave out --runtime or --resume", record.runtime.name());
        }
        Ok(())
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn discard(self) {
        // It follows no link. What cannot be removed only takes up room.
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

fn folder_of(location: &Location, id: &str) -> PathBuf {
    location.home.sessions().join(id).join(FOLDER)
}

/// The run in this workspace that was last started, resumed or ended. Each of those changes its folder.
fn last(location: &Location) -> Result<String> {
    let entries = std::fs::read_dir(location.home.sessions()).into_iter().flatten().flatten();
    let used = |id: String| -> Option<(SystemTime, String)> {
        let folder = folder_of(location, &id);
        RunRecord::read(&folder).ok()?.filter(|record| record.is_for(location))?;
        Some((folder.metadata().ok()?.modified().ok()?, id))
    };
    let newest = entries.filter_map(|entry| used(entry.file_name().into_string().ok()?)).max();
    newest.map(|(_, id)| id).context("no run in this workspace can be resumed; leave out --resume")
}
