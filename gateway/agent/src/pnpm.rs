//! Lets the user's pnpm and the sandbox's share one `node_modules`, though each has a store of its own.
//!
//! pnpm refuses a `node_modules` whose record names another store. So the record names the sandbox's store while a job
//! runs, and the user's afterwards.

use std::collections::VecDeque;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ic_base::files::read_start;
use ic_base::text::printable;
use ic_base::{Document, Format};
use ic_confine::{CONTAINER_HOME, UsersPrograms};
use ic_session::Location;
use ic_undo::{Access, Folder};
use serde_json::{Value, json};

use crate::tool_versions::write_in_home;

const RECORD: &str = ".modules.yaml";
/// In a home.
const STORE: &str = ".local/share/pnpm/store";
const MAX_FILE_BYTES: u64 = 16 << 20;
/// How far below the workspace, and in how many folders, projects are looked for.
const MAX_PROJECT_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 1000;

pub(crate) struct PnpmRecords {
    location: Location,
    store_inside: PathBuf,
    /// The user's records as they were.
    originals: Vec<Record>,
}

struct Record {
    /// The `node_modules`, relative to the workspace.
    folder: PathBuf,
    text: Vec<u8>,
    value: Value,
    /// It ends in the version of its layout, such as `v10`.
    store: PathBuf,
}

impl PnpmRecords {
    /// `None` if the user has no pnpm. `home` is the private one, which the job sees at `home_inside`.
    pub(crate) fn lend(location: Location, home: &Path, home_inside: &Path) -> Option<Self> {
        let records = find_records(&location.workspace);
        if records.is_empty() && UsersPrograms::of_user(&location, Vec::new()).find("pnpm").is_none() {
            return None;
        }
        let mut this = Self { location, store_inside: home_inside.join(STORE), originals: Vec::new() };
        // Left to itself, pnpm may put its store in the workspace. Version 11 reads only the second file.
        let store = this.store_inside.to_string_lossy();
        let settings = write_in_home(home, ".config/pnpm/rc", &format!("store-dir={}\n", json!(store)))
            .and_then(|()| {
                write_in_home(home, ".config/pnpm/config.yaml", &format!("storeDir: {}\n", json!(store)))
            });
        warn_if_failed(settings, "pnpm inside may refuse", Path::new("node_modules"));

        for record in records {
            let is_users = !this.is_a_sandboxes(&record.store);
            if is_users && record.store.starts_with(&this.location.workspace) {
                continue;
            }
            let lent = this.write(&record, &record.naming(&this.store_inside));
            warn_if_failed(lent, "pnpm inside will refuse", &record.folder);
            this.originals.extend(is_users.then_some(record));
        }
        Some(this)
    }

    pub(crate) fn give_back(self) {
        let records = find_records(&self.location.workspace);
        for record in records.iter().filter(|record| record.store.starts_with(&self.store_inside)) {
            let text = match self.originals.iter().find(|original| original.folder == record.folder) {
                Some(original) if original.naming(&self.store_inside) == record.text => original.text.clone(),
                Some(original) => record.naming(original.store.parent().unwrap_or(&original.store)),
                None => record.naming(&users_store(&self.location)),
            };
            warn_if_failed(self.write(record, &text), "your pnpm will refuse", &record.folder);
        }
    }

    /// A gateway that was killed leaves such a record.
    fn is_a_sandboxes(&self, store: &Path) -> bool {
        store.starts_with(self.location.home.root()) || store.starts_with(CONTAINER_HOME)
    }

    fn open(&self, record: &Record) -> io::Result<Folder> {
        Folder::open(&self.location.workspace, Access::AsItIs)?.descend(&record.folder)
    }

    fn write(&self, record: &Record, text: &[u8]) -> io::Result<()> {
        let modules = self.open(record)?;
        let status = modules.status(RECORD)?;
        modules.put_file(RECORD, text, status.mode, Some(status.owner))
    }
}

impl Record {
    fn read(modules: &Folder, folder: PathBuf) -> Option<Self> {
        let text = modules.read(RECORD, MAX_FILE_BYTES).ok()?;
        let as_yaml =
            || Some(Document::parse(RECORD, str::from_utf8(&text).ok()?, Format::Yaml).ok()?.value().clone());
        let value: Value = serde_json::from_slice(&text).ok().or_else(as_yaml)?;
        Some(Self { folder, store: value.get("storeDir")?.as_str()?.into(), text, value })
    }

    /// The text with another store. JSON is also YAML, so every version of pnpm reads it.
    fn naming(&self, store: &Path) -> Vec<u8> {
        let mut value = self.value.clone();
        value["storeDir"] = store.join(self.store.file_name().unwrap_or_default()).to_string_lossy().into();
        format!("{value:#}").into_bytes()
    }
}

fn find_records(workspace: &Path) -> Vec<Record> {
    let Ok(root) = Folder::open(workspace, Access::AsItIs) else { return Vec::new() };
    let (mut records, mut waiting) = (Vec::new(), VecDeque::from([PathBuf::new()]));
    for _ in 0..MAX_FOLDERS {
        let Some(project) = waiting.pop_front() else { break };
        let modules = project.join("node_modules");
        records.extend(root.descend(&modules).ok().and_then(|folder| Record::read(&folder, modules)));
        if project.iter().count() < MAX_PROJECT_DEPTH {
            let entries = workspace.join(&project).read_dir().into_iter().flatten().flatten();
            let names =
                entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.file_name());
            let names = names.filter(|name| name != "node_modules" && name != ".git");
            waiting
                .extend(names.map(|name| project.join(name)).take(MAX_FOLDERS.saturating_sub(waiting.len())));
        }
    }
    records
}

/// The store that the user's pnpm picks for this workspace. pnpm itself is not asked, since it would obey the workspace.
fn users_store(location: &Location) -> PathBuf {
    let (environment, workspace) = (&location.environment, &location.workspace);
    let named = |variable| environment.get(variable).map(PathBuf::from);
    let config =
        named("XDG_CONFIG_HOME").unwrap_or_else(|| environment.user_home.join(".config")).join("pnpm");
    let in_file = |file: PathBuf| {
        let text = String::from_utf8(read_start(&file, MAX_FILE_BYTES).ok()?).ok()?;
        let mut settings = text.lines().filter_map(|line| line.split_once(['=', ':']));
        let (_, value) = settings.rfind(|(key, _)| matches!(key.trim(), "store-dir" | "storeDir"))?;
        Some(PathBuf::from(value.trim().trim_matches(['"', '\''])))
    };
    let variables =
        ["pnpm_config_store_dir", "PNPM_CONFIG_STORE_DIR", "npm_config_store_dir", "NPM_CONFIG_STORE_DIR"];
    let files = [environment.user_home.join(".npmrc"), config.join("rc"), config.join("config.yaml")];
    if let Some(chosen) =
        variables.into_iter().find_map(named).or_else(|| files.into_iter().find_map(in_file))
    {
        return environment.absolute(chosen, workspace);
    }
    let usual = named("PNPM_HOME").or(named("XDG_DATA_HOME").map(|data| data.join("pnpm")));
    let usual = usual.map_or_else(|| environment.user_home.join(STORE), |home| home.join("store"));
    // Hard links do not cross file systems, so on another one pnpm keeps a store as high up as it may write.
    let device = |path: &Path| path.ancestors().find_map(|it| it.metadata().ok()).map(|found| found.dev());
    let is_fit = |folder: &&Path| {
        device(folder) == device(workspace)
            && nix::unistd::access(*folder, nix::unistd::AccessFlags::W_OK).is_ok()
    };
    let top =
        workspace.ancestors().skip(1).filter(is_fit).last().filter(|_| device(&usual) != device(workspace));
    top.map_or(usual, |top| top.join(".pnpm-store"))
}

fn warn_if_failed(outcome: io::Result<()>, consequence: &str, folder: &Path) {
    if let Err(error) = outcome {
        tracing::warn!("{consequence} {}: {error}", printable(&folder.to_string_lossy()));
    }
}
