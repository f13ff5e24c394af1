//! Refuses to load a gateway file that a confined process may have changed, until the user accepts it.
//!
//! This holds in every tier, because a mount that protects a file vanishes when the host replaces the file.

use std::fmt;

use anyhow::Result;
use ic_base::text::printable;
use ic_config::trust::{Change, Run};
use ic_config::{Problem, Source};

use crate::location::Location;

/// How many lines of a diff a refusal shows. `ic-gateway trust` shows them all.
const MAX_DIFF_LINES: usize = 200;

/// Files that may not be loaded as they are.
#[derive(Debug, thiserror::Error)]
pub struct Untrusted(pub Vec<Change>);

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, change) in self.0.iter().enumerate() {
            write!(f, "{}{}", if index > 0 { "\n" } else { "" }, change.problem())?;
            let mut lines = change.diff.lines();
            lines.by_ref().take(MAX_DIFF_LINES).try_for_each(|line| write!(f, "\n  {line}"))?;
            if let more @ 1.. = lines.count() {
                write!(f, "\n  and {more} more lines, which `ic-gateway trust` shows")?;
            }
        }
        Ok(())
    }
}

/// The changes among `sources` that need `ic-gateway trust`.
pub fn untrusted(location: &Location, sources: &[Source]) -> Result<Vec<Change>, Problem> {
    let store = location.trust_store();
    match location.only_decides {
        true if store.is_in_use() => Ok(store.untrusted(sources).unwrap_or_default()),
        true => Ok(Vec::new()),
        false => store.untrusted(sources),
    }
}

/// Ends a run whose processes have all ended, and warns of the files that it left untrusted.
pub fn finish_run(run: Run) {
    match run.finish() {
        Ok(changed) => {
            for path in changed {
                let path = path.to_string_lossy();
                tracing::warn!("{} has changed, and loads only after `ic-gateway trust`", printable(&path));
            }
        }
        Err(problem) => tracing::warn!("{problem}"),
    }
}
