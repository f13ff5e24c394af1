//! Where Codex keeps a ChatGPT login.

use std::path::PathBuf;

use crate::Environment;

impl Environment {
    pub fn codex_login(&self) -> PathBuf {
        self.folder("CODEX_HOME", "~/.codex").join("auth.json")
    }
}
