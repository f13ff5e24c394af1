//! The child process that confines itself and then becomes the program.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::SigSet;
use rustix::process::{Pid, Signal, set_parent_process_death_signal, setsid};
use serde::{Deserialize, Serialize};

use super::filter::FilterOptions;
use super::plan::AccessPlan;
use super::{Channel, Context, privileges, ruleset, sys};
use crate::{Confinement, Launch, START_FAILED, Tier};

/// How long one step of a start may take.
pub(super) const STEP_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

/// What a starting child tells the keeper.
#[derive(Serialize, Deserialize)]
pub(super) enum StartProgress {
    /// Every layer is in force. The seccomp listener, if there is one, is attached to this message.
    Ready,
    NoNamespaces(String),
    Failed(String),
}

/// Everything that a child needs to confine itself.
#[derive(Clone, Copy)]
pub(super) struct SandboxLayers<'a> {
    pub(super) confinement: &'a Confinement,
    pub(super) plan: &'a AccessPlan,
    pub(super) filter: FilterOptions,
    pub(super) proxy: Option<SocketAddr>,
}

pub(super) fn fork_program(
    launch: &Launch,
    layers: Option<SandboxLayers>,
    progress: Channel,
) -> io::Result<Pid> {
    sys::fork(0, move || {
        let Err(error) = become_program(launch, layers, &progress);
        let _ = progress.send(&StartProgress::Failed(format!("{:.8192}", error.to_string())), None);
        START_FAILED
    })
    .context("cannot start a process")
}

fn become_program(
    launch: &Launch,
    layers: Option<SandboxLayers>,
    progress: &Channel,
) -> io::Result<Infallible> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if !launch.confinement.as_ref().is_some_and(|confinement| confinement.keep_terminal) {
        setsid()?;
    }
    SigSet::empty().thread_set_mask()?;
    std::env::set_current_dir(&launch.cwd).context(format_args!("cannot enter {}", launch.cwd.display()))?;

    let mut command = Command::new(&launch.program);
    command.args(&launch.args).env_clear().envs(launch.env.iter().cloned());
    let mut listener = None;
    if let Some(SandboxLayers { confinement, plan, filter, proxy }) = layers {
        if let Some(proxy) = proxy {
            command.envs(PROXY_VARIABLES.map(|name| (name, format!("http://{proxy}"))));
            if filter.tier == Tier::Landlock {
                command.env("NODE_USE_ENV_PROXY", "1");
                command.envs(confinement.workstation.iter().flat_map(|it| it.landlock_variables.clone()));
            }
        }
        privileges::drop_for_program().context("cannot drop privileges")?;
        ruleset::enforce(plan, filter.tier, filter.abi).context("cannot apply Landlock")?;
        // The keeper does not answer calls yet, so from here to `exec` we must make none that the filter hands to
        // it.
        listener = filter.install().context("cannot apply seccomp")?;
        privileges::lower_limits(&confinement.limits).context("cannot set resource limits")?;
    }
    progress.send(&StartProgress::Ready, listener.as_ref().map(AsFd::as_fd))?;
    let error = command.exec();
    let unreachable = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied);
    let hint = if layers.is_some() && unreachable {
        " (it or its interpreter is missing, hidden or not executable)"
    } else {
        ""
    };
    Err(error).context(format_args!("cannot run `{}`{hint}", launch.program.display()))
}

/// Leaves the standard streams to the program, so that its closing them is seen at the other end.
pub(super) fn release_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    Ok(nix::unistd::dup2_stderr(&null)?)
}
