//! Which servers an analysis covers, and how much work it may do.

use std::cell::Cell;

use crate::{ServerFacts, ToolFacts};

pub(super) const MAX_PATH_TESTS: usize = 2_000;
/// A step is about one operation on a diagram.
const MAX_STEPS: usize = 40_000_000;

/// The servers to consider.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Any other name counts as a local server of which nothing is known.
    pub servers: Vec<Server>,
    /// If not empty, servers of other names are left out.
    pub only: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Server {
    pub facts: ServerFacts,
    /// Its tools, if they are known, as from a lock file.
    pub tools: Option<Vec<ToolFacts>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TooLarge {
    #[error("the analysis passed its limit of {MAX_STEPS} steps; narrow it with --server")]
    Steps,
    #[error("the rules name more than {MAX_PATH_TESTS} different folders and path globs")]
    Places,
    #[error("its rules combine in more ways than the analysis can hold")]
    Tool,
}

/// Counts work, and not time, so that a result does not depend on the machine.
#[derive(Debug, Default)]
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    pub(super) fn spend(&self, steps: usize) -> Result<(), TooLarge> {
        self.0.set(self.0.get().saturating_add(steps));
        if self.0.get() > MAX_STEPS { Err(TooLarge::Steps) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_analysis_has_40_million_steps() {
        let budget = Budget::default();
        assert_eq!([budget.spend(40_000_000), budget.spend(1)], [Ok(()), Err(TooLarge::Steps)]);
    }
}
