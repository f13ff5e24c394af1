//! Adapters: data files that say how to configure and start an agent. A user's own are in `<home>/agents`.

pub(crate) mod format;
pub(crate) mod home;
pub(crate) mod render;
mod template;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ic_base::text::printable;
use ic_base::{Document, Format};
use ic_config::Home;

use self::format::Adapter;

const BUILT_IN: [(&str, &str); 3] = [
    ("claude-code", include_str!("../../adapters/claude-code.yaml")),
    ("codex", include_str!("../../adapters/codex.yaml")),
    ("goose", include_str!("../../adapters/goose.yaml")),
];
const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "toml"];

/// The agents that there are. A file is read only when it is asked for, so a bad one stops no other agent.
pub struct Adapters {
    folder: PathBuf,
    /// The user's files for each name, which replace a built-in adapter.
    files: BTreeMap<String, Vec<PathBuf>>,
}

impl Adapters {
    pub fn open(home: &Home) -> Self {
        let folder = home.root().join("agents");
        let mut files: BTreeMap<_, _> = BUILT_IN.map(|(name, _)| (name.to_owned(), Vec::new())).into();
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            let file_name = entry.file_name().to_string_lossy().to_lowercase();
            if let Some((name, extension)) = file_name.rsplit_once('.')
                && EXTENSIONS.contains(&extension)
                && name.starts_with(char::is_alphanumeric)
            {
                files.entry(name.to_owned()).or_default().push(entry.path());
            }
        }
        Self { folder, files }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn load(&self, name: &str) -> Result<Adapter> {
        let name = name.to_lowercase();
        match self.files.get(&name).map_or(&[][..], Vec::as_slice) {
            [file] => {
                let mut adapter = Adapter::read(&name, &Document::load(file)?)?;
                adapter.file = Some(file.clone());
                Ok(adapter)
            }
            [one, other, ..] => {
                bail!("{} and {} are for one agent; remove one", one.display(), other.display())
            }
            [] => {
                let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name).with_context(|| {
                    let known = Vec::from_iter(self.names()).join(", ");
                    let (name, known) = (printable(&name), printable(&known));
                    let file = self.folder.join(format!("{name}.yaml"));
                    format!("there is no agent `{name}`; choose one of {known}, or add {}", file.display())
                })?;
                Ok(Adapter::read(&name, &Document::parse(format!("{name}.yaml"), text, Format::Yaml)?)?)
            }
        }
    }
}
