//! What `--resume` goes back to: the agent's home, and beside it a record that the agent cannot reach.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use ic_base::{Document, inert};
use serde::{Deserialize, Serialize};

use super::{Args, Runtime};
use crate::gateway::Gateway;
use crate::site::Site;

const VERSION: u64 = 1;
/// Inside the folder of the run that began it, whose name is the id.
const FOLDER: &str = "agent";
const RECORD: &str = "record.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    version: u64,
    pub(super) agent: String,
    workspace: String,
    /// The paths in an agent's state are those of one runtime.
    pub(super) runtime: Runtime,
    /// From `--model`.
    pub(super) model: Option<String>,
    /// From `--image`.
    pub(super) image: Option<String>,
}

pub(super) struct State {
    pub(super) id: String,
    pub(super) record: Record,
    folder: PathBuf,
    _in_use: File,
}

impl Record {
    pub(super) fn new(site: &Site, agent: &str, runtime: Runtime, args: &Args) -> Self {
        let (model, image) = (args.model.clone(), args.image.clone());
        let workspace = site.workspace.to_string_lossy().into_owned();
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

    fn is_for(&self, site: &Site) -> bool {
        self.workspace == site.workspace.to_string_lossy()
    }
}

impl State {
    pub(super) fn create(gateway: &Gateway, record: Record) -> Result<Self> {
        let folder = folder_of(&gateway.site, &gateway.session);
        let text = serde_json::to_string_pretty(&record)?;
        (DirBuilder::new().mode(0o700).create(&folder))
            .and_then(|()| std::fs::write(folder.join(RECORD), text))
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        Self::lock(gateway.session.clone(), record, folder)
    }

    pub(super) fn resume(site: &Site, id: &str) -> Result<Self> {
        let id = if id == "last" { last(site)? } else { id.to_owned() };
        let folder = folder_of(site, &id);
        let is_name = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let Some(record) = is_name.then(|| Record::read(&folder)).transpose()?.flatten() else {
            bail!("there is no run `{}` to resume; give the id that `start` printed, or `last`", inert(&id));
        };
        if !record.is_for(site) {
            bail!("run {id} was in another workspace; pass --workspace {}", inert(&record.workspace));
        }
        Self::lock(id, record, folder)
    }

    fn lock(id: String, record: Record, folder: PathBuf) -> Result<Self> {
        let in_use = File::open(&folder)?;
        if let Err(TryLockError::WouldBlock) = in_use.try_lock() {
            bail!("run {id} is still going; end it first, or leave out --resume");
        }
        Ok(Self { id, record, folder, _in_use: in_use })
    }

    /// Refuses flags that contradict the record.
    pub(super) fn check(&self, agent: Option<&str>, runtime: Runtime) -> Result<()> {
        let (id, record) = (&self.id, &self.record);
        if agent.is_some_and(|agent| agent.to_lowercase() != record.agent) {
            bail!("run {id} was of `{}`; leave out --agent or --resume", inert(&record.agent));
        }
        if runtime != Runtime::Auto && runtime != record.runtime {
            let recorded = record.runtime.to_possible_value().context("the runtime has no name")?;
            bail!("run {id} used the {} runtime; leave out --runtime or --resume", recorded.get_name());
        }
        Ok(())
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn discard(self) {
        // It follows no link. What cannot be removed only takes up room.
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

fn folder_of(site: &Site, id: &str) -> PathBuf {
    site.home.sessions().join(id).join(FOLDER)
}

/// The run in this workspace that was last started, resumed or ended. Each of those changes its folder.
fn last(site: &Site) -> Result<String> {
    let entries = std::fs::read_dir(site.home.sessions()).into_iter().flatten().flatten();
    let used = |id: String| -> Option<(SystemTime, String)> {
        let folder = folder_of(site, &id);
        Record::read(&folder).ok()?.filter(|record| record.is_for(site))?;
        Some((folder.metadata().ok()?.modified().ok()?, id))
    };
    let newest = entries.filter_map(|entry| used(entry.file_name().into_string().ok()?)).max();
    newest.map(|(_, id)| id).context("no run in this workspace can be resumed; leave out --resume")
}
