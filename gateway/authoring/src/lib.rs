//! Helps to write a policy without running a server: deciding offline, replaying logs, suggesting rules and reporting.

mod offline;
mod openings;
mod place;
mod recording;
mod replayer;
mod report;
mod suggestion;

pub use crate::offline::{Offline, parse_call};
pub use crate::openings::{Opening, openings};
pub use crate::place::Place;
pub use crate::recording::{LogItem, LoggedCall, read_calls};
pub use crate::replayer::Replayer;
pub use crate::report::findings::{Finding, Level, Report};
pub use crate::report::print::Output;
pub use crate::suggestion::draft::Draft;
pub use crate::suggestion::yaml::render_yaml;
