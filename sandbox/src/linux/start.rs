//! Starts the program.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::SigSet;
use rustix::process::{Pid, Signal, set_parent_process_death_signal, setsid};

use super::{Channel, Context, sys};
use crate::{Enforced, Launch, START_FAILED};

pub(super) struct Running {
    pub(super) child: Pid,
}

pub(super) fn start(launch: &Launch) -> io::Result<(Running, Enforced)> {
    if launch.confinement.is_some() {
        return Err(io::Error::other("this build cannot confine a program"));
    }
    let (ours, theirs) = Channel::pair()?;
    let child = sys::fork(0, || {
        let Err(error) = execute(launch);
        let _ = theirs.send(&error.to_string(), None);
        START_FAILED
    })?;
    drop(theirs);
    ours.wait(Duration::from_secs(30))?;
    match ours.try_recv::<String>()? {
        Some((reason, _)) => Err(io::Error::other(reason)),
        None => Ok((Running { child }, Enforced::default())),
    }
}

fn execute(launch: &Launch) -> io::Result<std::convert::Infallible> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    setsid()?;
    SigSet::empty().thread_set_mask()?;
    std::env::set_current_dir(&launch.cwd).context(format_args!("cannot enter {}", launch.cwd.display()))?;
    let error = Command::new(&launch.program).args(&launch.args).envs(launch.env.iter().cloned()).exec();
    Err(error).context(format_args!("cannot run `{}`", launch.program.display()))
}
