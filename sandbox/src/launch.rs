//! The description of a program to run under a keeper.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Confinement;

/// The keeper's exit code when the program never started.
pub const START_FAILED: i32 = 125;

/// A program to run. It has no `Debug`, because `env` may hold secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    /// A path, or a name to look up in the `PATH` of `env`.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// The whole environment: nothing is inherited.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    /// `None` runs the program unconfined, but still under a keeper.
    pub confinement: Option<Confinement>,
}
