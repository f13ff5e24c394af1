//! Where a confined process has been able to write.

use std::path::Path;

use super::TrustStore;
use crate::storage::name_for;

impl TrustStore {
    /// The folders above `real` that are or were a workspace, the innermost first. `real` has no link before its name.
    pub fn workspaces_above<'a>(&self, real: &'a Path) -> Vec<&'a Path> {
        let is_known =
            |folder: &&Path| *folder == self.workspace || self.folder.join(name_for(folder)).exists();
        real.ancestors().skip(1).filter(is_known).collect()
    }
}
