//! Starts a program under a keeper.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::{Confinement, Control, os};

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

impl Launch {
    /// The keeper's command, and the channel to it.
    ///
    /// Set only its standard streams, spawn it once, then drop it: until then [`Control`] cannot see
    /// the keeper end. Stop the keeper through `Control`, since killing it may orphan descendants. It
    /// exits with the program's code, 128 plus its signal, or [`START_FAILED`](crate::START_FAILED).
    pub fn prepare(&self) -> io::Result<(Command, Control)> {
        let (command, channel) = os::keeper_command(self)?;
        Ok((command, Control::new(channel)))
    }

    /// Spawns the keeper. The first event tells whether the program started.
    pub fn spawn(&self, stdin: Stdio, stdout: Stdio, stderr: Stdio) -> io::Result<(Child, Control)> {
        let (mut command, control) = self.prepare()?;
        Ok((command.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?, control))
    }
}
