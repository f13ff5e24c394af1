//! The processes below this one, as `/proc` shows them. No other process is ever signalled.

use std::fs;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getpid};

use crate::wait::wait_for;

/// Keeps whatever a gateway leaves behind among our descendants, and kills them all when dropped.
pub(crate) struct OrphanReaper;

impl OrphanReaper {
    pub(crate) fn adopt_orphans() -> Result<Self> {
        nix::sys::prctl::set_child_subreaper(true)?;
        Ok(Self)
    }
}

impl Drop for OrphanReaper {
    fn drop(&mut self) {
        descendants().iter().for_each(|process| process.signal(Signal::SIGKILL));
    }
}

#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) id: Pid,
    pub(crate) parent: Pid,
    is_zombie: bool,
}

impl Process {
    fn read(id: i32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        let is_zombie = fields.next()? == "Z";
        Some(Self { id: Pid::from_raw(id), parent: Pid::from_raw(fields.next()?.parse().ok()?), is_zombie })
    }

    pub(crate) fn command_line(&self) -> String {
        fs::read_to_string(format!("/proc/{}/cmdline", self.id)).unwrap_or_default().replace('\0', " ")
    }

    /// It may have just ended.
    pub(crate) fn signal(&self, signal: Signal) {
        let _ = kill(self.id, signal);
    }
}

/// Parents first, and with the zombies.
pub(crate) fn descendants() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others: Vec<_> =
        entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect();
    let mut found: Vec<_> = others.extract_if(.., |process| process.parent == getpid()).collect();
    let mut visited = 0;
    while let Some(parent) = found.get(visited).map(|process| process.id) {
        found.extend(others.extract_if(.., |process| process.parent == parent));
        visited += 1;
    }
    found
}

/// The descendants that remain once the orphans that have ended are reaped, as `init` would.
fn remaining(gateway: Option<Pid>) -> Vec<Process> {
    let mut all = descendants();
    let is_ended_orphan = |it: &Process| it.is_zombie && it.parent == getpid() && Some(it.id) != gateway;
    all.retain(|process| !(is_ended_orphan(process) && waitpid(process.id, None).is_ok()));
    all
}

/// Call this once every gateway has been waited for.
pub(crate) async fn wait_until_none_is_left() -> Result<()> {
    wait_for("every process to end", async || Ok(remaining(None).is_empty().then_some(())))
        .await
        .with_context(|| {
            format!("left behind: {:?}", descendants().iter().map(Process::command_line).collect::<Vec<_>>())
        })
}

/// What one gateway holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ResourceUse {
    pub(crate) processes: usize,
    pub(crate) descriptors: usize,
    /// Resident memory, without the mapped program.
    pub(crate) memory_kib: u64,
}

impl ResourceUse {
    pub(crate) fn take(gateway: Pid) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{gateway}/status"))?;
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        Ok(Self {
            processes: remaining(Some(gateway)).len(),
            descriptors: fs::read_dir(format!("/proc/{gateway}/fd"))?.count(),
            memory_kib: memory.context("the gateway has ended")?.trim().parse()?,
        })
    }
}
