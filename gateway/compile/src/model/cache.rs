//! Answers that passed their checks, kept by the hash of their question, so that no step is paid for twice.

use std::io::{self, Write};
use std::path::PathBuf;

use ic_base::Source;
use serde_json::{Value, json};

const VERSION: u32 = 1;

pub(super) struct Cache(pub PathBuf);

impl Cache {
    /// A damaged entry, or one of another version, is as good as none.
    pub(super) fn get(&self, key: &str) -> Option<String> {
        let entry: Value = serde_json::from_str(Source::read(self.file(key)).ok()?.text()).ok()?;
        entry["answer"].as_str().filter(|_| entry["version"] == VERSION).map(str::to_owned)
    }

    pub(super) fn put(&self, key: &str, answer: &str) {
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(json!({"version": VERSION, "answer": answer}).to_string().as_bytes())?;
            Ok(file.persist(self.file(key)).map(drop)?)
        };
        if let Err(error) = write() {
            tracing::warn!("cannot keep an answer in {}: {error}", self.0.display());
        }
    }

    pub(super) fn forget(&self, key: &str) {
        let _ = std::fs::remove_file(self.file(key));
    }

    fn file(&self, key: &str) -> PathBuf {
        self.0.join(format!("{key}.json"))
    }
}
