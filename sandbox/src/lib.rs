//! Runs a program under a keeper process that confines its whole tree and ends it.
//!
//! The keeper is the calling executable, run again, so `main` must call [`run_if_keeper`] first.

mod confinement;
mod contained;
mod control;
mod guard;
mod launch;
mod name_services;
mod report;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "linux/mod.rs"]
mod os;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("ic-sandbox supports Linux on x86-64 and aarch64; another system needs its own `os` module");

pub use confinement::{Access, Approved, Confinement, Limits, Network, Tier};
pub use contained::{BRIDGE_FLAG, Contained, Expect};
pub use control::{Control, Destination, Event, FileEvent};
pub use guard::{Answer, Change, Content, Guard, GuardedFolder, MAX_GUARDED_BYTES, Question, QuestionId};
pub use launch::Launch;
pub use name_services::use_built_in_name_services;
pub use os::run_if_keeper;
pub use report::{Enforced, Support, TierSupport, probe, try_tier};

/// The keeper's exit code when the program never started.
pub const START_FAILED: i32 = 125;
