//! Picks the harmless keys out of the user's settings for an agent.

use std::path::{Path, PathBuf};

use ic_base::{Document, Format};
use ic_config::Environment;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::format::UsersFiles;
use super::originals::Originals;

/// By the file's path in the agent's home.
pub(super) struct UsersSettings(IndexMap<String, Document>);

impl UsersSettings {
    /// A file that cannot be used gives a warning.
    pub(super) fn read(user: &UsersFiles, originals: &Originals, environment: &Environment) -> Self {
        let read = |path: PathBuf| {
            let content = originals.locate(Path::new("/"), &path).and_then(|real| originals.read(&real));
            let content = content.inspect_err(|why| why.report(&path)).ok()?;
            let parsed = Document::parse(&path, &String::from_utf8_lossy(&content), Format::of(&path));
            parsed.inspect_err(|problem| tracing::warn!("the agent gets no settings from {problem}")).ok()
        };
        let files = user.settings.keys();
        Self(
            files
                .filter_map(|name| Some((name.clone(), read(user.original(name.as_ref(), environment))?)))
                .collect(),
        )
    }

    /// The text at a dotted key of any of the files.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        let at = Vec::from_iter(key.split('.'));
        self.0.values().find_map(|file| file.value_at(&at)?.as_str().filter(|text| !text.is_empty()))
    }

    /// The keys that the agent gets, for each file. The user is told of the others.
    pub(super) fn harmless(&self, user: &UsersFiles, originals: &Originals) -> IndexMap<String, Value> {
        let mut files = IndexMap::new();
        for (name, file) in &self.0 {
            let (Some(listed), Some(keys)) = (user.settings.get(name), file.value().as_object()) else {
                continue;
            };
            let mut picker = Picker { listed, originals, left: Vec::new() };
            let picked = picker.pick(keys, "");
            let is_told = |key: &String| {
                !user.unreported.iter().chain(&user.provider).chain(&user.model).any(|it| it == key)
            };
            picker.left.retain(is_told);
            if !picker.left.is_empty() {
                let (left, file) = (picker.left.join(", "), file.path().display());
                tracing::info!(
                    "the agent does not get these settings in {file}: {left:.500}; an adapter of your own can list them"
                );
            }
            files.extend((!picked.is_empty()).then(|| (name.clone(), picked.into())));
        }
        files
    }
}

struct Picker<'a> {
    listed: &'a [String],
    originals: &'a Originals,
    left: Vec<String>,
}

impl Picker<'_> {
    fn pick(&mut self, keys: &Map<String, Value>, prefix: &str) -> Map<String, Value> {
        let mut picked = Map::new();
        for (key, value) in keys {
            let (whole, below) = (format!("{prefix}{key}"), format!("{prefix}{key}."));
            if self.listed.contains(&whole) && !self.originals.holds_secret(&value.to_string()) {
                picked.insert(key.clone(), value.clone());
            } else if let Some(inner) =
                value.as_object().filter(|_| self.listed.iter().any(|it| it.starts_with(&below)))
            {
                let inner = self.pick(inner, &below);
                picked.extend((!inner.is_empty()).then(|| (key.clone(), inner.into())));
            } else {
                self.left.push(whole);
            }
        }
        picked
    }
}
