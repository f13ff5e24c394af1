//! Everything that is particular to Linux. The rest of the crate uses only what is exported here.

mod bridge;
mod broker;
mod channel;
mod filter;
mod gaps;
mod keeper;
mod namespace;
mod plan;
mod privileges;
mod ruleset;
mod start;
mod sys;
mod tree;

use std::fmt::Display;
use std::io;

pub(crate) use bridge::instruct as instruct_bridge;
pub(crate) use channel::{Channel, in_memory, read_back};
pub use keeper::run_if_keeper;
pub(crate) use keeper::{PROBE_FLAG, keeper_command};

/// Names the step that an error came from.
trait Context<T> {
    fn context(self, step: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, step: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("{step}: {error}"))
        })
    }
}
