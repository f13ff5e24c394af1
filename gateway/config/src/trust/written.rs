//! Asks the ledgers about a file that they do not remember, because programs change it as they work.

use std::path::Path;

use super::TrustStore;
use crate::storage::lock_folder;
use crate::{Problem, Source};

impl TrustStore {
    /// Whether the file was last changed or moved while a confined process could write it. Nothing is remembered.
    pub fn was_written_in_a_run(&self, path: &Path) -> Result<bool, Problem> {
        let source = Source::read(path)?;
        for (workspace, file) in self.workspaces_holding(path)? {
            let _lock = lock_folder(&self.folder)?;
            if !self.ledger(&workspace)?.admits(&file, &source) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
