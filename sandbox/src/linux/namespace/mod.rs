//! The first process of the new namespaces. It builds the sandbox's view, then serves its network.
//!
//! When it exits, the kernel kills everything else in the PID namespace.

mod dns;
mod mounts;
mod network;
mod requests;

use std::os::fd::AsFd;
use std::{fs, io};

use nix::sys::signal::Signal::SIGCHLD;
use rustix::process::{Pid, Signal, getegid, geteuid, set_parent_process_death_signal};

pub(super) use mounts::splits_writable;
pub(super) use network::InnerNetwork;
pub(super) use requests::{DIAL_TIMEOUT, NetworkRequests};

use super::program::{STEP_TIMEOUT, SandboxLayers, StartProgress, fork_program, release_streams};
use super::signals::watch_signals;
use super::{Channel, Context, privileges, sys, tree};
use crate::{Launch, START_FAILED};

const NAMESPACES: i32 =
    libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | libc::CLONE_NEWNET;

/// Makes the first process wait twice: until its ids are mapped, and until the start has been reported.
pub(super) struct InitBarrier(Channel);

impl InitBarrier {
    pub(super) fn open(&self) {
        // If nobody waits, the process has ended, and the keeper learns that by other means.
        let _ = self.0.send(&(), None);
    }

    /// Once the barrier has been opened twice, the same channel carries these.
    pub(super) fn requests(&self) -> io::Result<NetworkRequests> {
        Ok(NetworkRequests(Channel(self.0.0.try_clone()?)))
    }

    fn pass(&self) -> io::Result<()> {
        self.0.wait(STEP_TIMEOUT)?;
        self.0.try_recv::<()>().map(drop)
    }
}

pub(super) fn start_init(
    launch: &Launch,
    layers: SandboxLayers,
    progress: Channel,
    control: &Channel,
) -> io::Result<(Pid, InitBarrier)> {
    let (ours, theirs) = Channel::pair()?;
    let init = sys::fork(NAMESPACES, move || {
        run(launch, layers, progress, &InitBarrier(theirs), control).unwrap_or(START_FAILED)
    })
    .context("cannot create them")?;
    map_ids(init).context("cannot map user ids")?;
    let barrier = InitBarrier(ours);
    barrier.open();
    Ok((init, barrier))
}

/// Ids mean the same inside as outside. Only root may map more than its own.
fn map_ids(init: Pid) -> io::Result<()> {
    let theirs = |file: &str| format!("/proc/{}/{file}", init.as_raw_pid());
    fs::write(theirs("setgroups"), "deny")?;
    for (map, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let identity = |line: &str| {
            let mut fields = line.split_whitespace();
            Some(format!("{0} {0} {1}\n", fields.next()?, fields.nth(1)?))
        };
        let all: String =
            fs::read_to_string(format!("/proc/self/{map}"))?.lines().filter_map(identity).collect();
        fs::write(theirs(map), all).or_else(|_| fs::write(theirs(map), format!("{own} {own} 1")))?;
    }
    Ok(())
}

fn run(
    launch: &Launch,
    layers: SandboxLayers,
    progress: Channel,
    barrier: &InitBarrier,
    control: &Channel,
) -> io::Result<i32> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    barrier.pass()?;
    if let Err(error) = mounts::detach_from_host().and_then(|()| network::raise_loopback()) {
        progress.send(&StartProgress::NoNamespaces(error.to_string()), None)?;
        return Err(error);
    }
    // Building the mounts holds every source open at once, which may pass the usual limit on open files.
    let mount =
        |network| privileges::with_many_files(|| mounts::build(layers.plan, &launch.cwd).map(|()| network));
    let mut network = InnerNetwork::open(&layers.confinement.network)
        .and_then(mount)
        .inspect_err(|error| drop(progress.send(&StartProgress::Failed(error.to_string()), None)))?;
    let program = fork_program(launch, Some(SandboxLayers { proxy: network.proxy(), ..layers }), progress)?;
    release_streams()?;
    privileges::allow_many_files()?;
    let signals = watch_signals(&[SIGCHLD])?;
    barrier.pass()?;
    loop {
        while signals.read_signal()?.is_some() {}
        if let Some(code) = tree::reap(program) {
            return Ok(code);
        }
        network.serve_until(Some(signals.as_fd()), &barrier.0, control)?;
    }
}
