//! Asks the ledgers about a file that they do not remember, because programs change it as they work.

use std::path::Path;

use super::{Time, changed_at};
use crate::Problem;
use crate::storage::lock_folder;
use crate::trust::TrustStore;

impl TrustStore {
    /// Whether the file was last changed while a confined process could write it. A missing file counts as changed.
    ///
    /// The folders above it do not count, since git changes its own folder with nearly every command.
    pub fn was_written_in_a_run(&self, path: &Path) -> Result<bool, Problem> {
        let (Ok(name), Ok(file)) = (path.symlink_metadata(), path.metadata()) else { return Ok(true) };
        let times = [changed_at(&name), changed_at(&file)];
        for workspace in self.workspaces_holding(path)?.keys() {
            let _lock = lock_folder(&self.folder)?;
            let record = self.ledger(workspace)?.record;
            let live = record.running.into_values().map(|start| (start, Time::MAX));
            let mut runs = record.past_runs.into_iter().chain(live);
            if runs.any(|(start, end)| times.iter().any(|time| (start..=end).contains(time))) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
