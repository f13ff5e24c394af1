//! Everything that is particular to Linux. The rest of the crate uses only what is exported here.

mod bridge;
mod broker;
mod channel;
mod context;
mod entry;
mod filter;
mod gaps;
mod handles;
mod host_processes;
mod keeper;
mod libraries;
mod listeners;
mod name_services;
mod namespace;
mod plan;
mod privileges;
mod program;
mod ruleset;
mod signals;
mod start;
mod sys;
mod tree;

pub(crate) use bridge::instruct as instruct_bridge;
pub use channel::listen_for_bridge;
pub(crate) use channel::{Channel, in_memory, read_back};
pub use entry::run_if_keeper;
pub(crate) use entry::{PROBE_FLAG, keeper_command};
pub use handles::{current_path, handle_path};
pub use host_processes::{HostProcess, ListenerOwner, ProcessGroup};
pub use libraries::SharedLibraries;
pub use name_services::use_built_in_name_services;
pub use signals::{CaughtSignal, catch_signals};

use context::Context;
use handles::pin;
