//! What a policy permits, over all calls at once.
//!
//! The conditions of a policy split every kind of value into finitely many classes (`classes`). A call to
//! one tool is then a choice of classes, and its verdict a Boolean function of that choice (`model`), held
//! as a decision diagram (`logic`). Comparing two policies is comparing two such functions.
//!
//! The model may hold calls that do not exist, and never lacks one that does. So an empty difference is a
//! proof, and any other is reported only as a call that the engine has confirmed, or else as unknown.

mod check;
mod classes;
mod diff;
mod logic;
mod model;
mod names;
mod report;
mod servers;
mod targets;

use std::cell::Cell;

pub use check::{Example, Fault, Finding, check};
pub use diff::{Change, Diff, Unknown, diff};
pub use servers::{ServerNames, distinct_servers};

pub use crate::load::invariants::Invariant;
use crate::{ServerFacts, ToolFacts};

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
    #[error("the rules name more than {} different folders and path globs", classes::MAX_PATH_TESTS)]
    Places,
    #[error("its rules combine in more ways than the analysis can hold")]
    Tool,
}

/// Counts work, and not time, so that a result does not depend on the machine.
#[derive(Debug, Default)]
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    fn spend(&self, steps: usize) -> Result<(), TooLarge> {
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
