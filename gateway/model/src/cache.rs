//! Answers that passed their checks, kept by the hash of their question, so that no step is paid for twice.

use std::path::PathBuf;

use ic_base::{Source, files};
use serde_json::{Value, json};

const VERSION: u32 = 1;

pub(crate) struct Cache(pub PathBuf);

impl Cache {
    /// A damaged entry, or one of another version, counts as missing.
    pub(crate) fn get(&self, key: &str) -> Option<String> {
        let entry: Value = serde_json::from_str(Source::read(self.file(key)).ok()?.text()).ok()?;
        entry["answer"].as_str().filter(|_| entry["version"] == VERSION).map(str::to_owned)
    }

    pub(crate) fn put(&self, key: &str, answer: &str) {
        let entry = json!({"version": VERSION, "answer": answer}).to_string();
        if let Err(error) = files::replace_unsynced(&self.file(key), entry, files::PRIVATE) {
            tracing::warn!("cannot keep an answer in {}: {error}", self.0.display());
        }
    }

    pub(crate) fn forget(&self, key: &str) {
        let _ = std::fs::remove_file(self.file(key));
    }

    fn file(&self, key: &str) -> PathBuf {
        self.0.join(format!("{key}.json"))
    }
}
