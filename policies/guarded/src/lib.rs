//! The one definition of a secret file, and of a file that the host executes.
//!
//! The policy, the sandbox and the report at exit all ask here. Nothing in this crate starts a thread or a
//! process, and every read is bounded and cannot block, so it may be called while a system call waits.

mod disk;
mod env_file;
mod git_config;
mod git_layout;
mod git_settings;
mod harmless;
mod host_executed;
mod names;
mod routes;

pub use env_file::is_env_file;
pub use host_executed::HostExecuted;
