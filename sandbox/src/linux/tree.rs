//! Finds, signals and reaps the keeper's descendants. As a subreaper, it never loses one.

use std::collections::HashMap;
use std::time::Duration;
use std::{fs, thread};

use nix::unistd::getsid;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};

#[derive(Clone, Copy)]
pub(super) struct Process {
    pub(super) pid: Pid,
    parent: Option<Pid>,
    /// A group or session has no id if it began outside this PID namespace, or with the kernel.
    pub(super) group: Option<Pid>,
    pub(super) session: Option<Pid>,
    /// The device number of its controlling terminal.
    pub(super) terminal: Option<u64>,
}

impl Process {
    pub(super) fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
        // The name comes first and may hold any byte, so fields count from its closing bracket.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut fields = fields.split_whitespace().skip(1);
        let mut id = || fields.next().map(parse_pid);
        let (parent, group, session) = (id()?, id()?, id()?);
        let terminal = fields.next()?.parse().ok().filter(|&number| number != 0);
        Some(Self { pid, parent, group, session, terminal })
    }
}

pub(super) fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&number| number > 0)?)
}

pub(super) fn descendants() -> Vec<Process> {
    let mut children: HashMap<Option<Pid>, Vec<Process>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(process) = entry.file_name().to_str().and_then(parse_pid).and_then(Process::read) {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let mut found = children.remove(&Some(getpid())).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&Some(process.pid)).unwrap_or_default());
        next += 1;
    }
    found
}

/// Whether a process or thread descends from the keeper; `None` if there is no such one.
pub(super) fn contains(pid: Pid) -> Option<bool> {
    const MAX_DEPTH: usize = 4096;
    let keeper = Some(getpid());
    let ancestry = std::iter::successors(Some(Process::read(pid)?), |process| Process::read(process.parent?));
    Some(ancestry.take(MAX_DEPTH).any(|process| process.parent == keeper))
}

pub(super) fn signal_all(signal: Signal) {
    for process in descendants() {
        let _ = kill_process(process.pid, signal);
    }
}

/// Reaps whatever has ended, and returns the exit code of `main` if it is among them.
pub(super) fn reap(main: Pid) -> Option<i32> {
    let mut code = None;
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
        if pid == main {
            code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
        }
    }
    code
}

/// Reaps whatever has ended, and tells whether any descendant is left.
pub(super) fn any_left() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            other => return !matches!(other, Err(Errno::CHILD)),
        }
    }
}

/// Kills every descendant. It gives up on one that cannot die, such as a program run through sudo.
pub(super) fn kill_all() {
    const ROUNDS: u64 = 100;
    // rustix's `getsid` cannot return 0.
    let own_session = getsid(None).ok().and_then(|session| Pid::from_raw(session.as_raw()));
    for round in 1..=ROUNDS {
        if !any_left() {
            return;
        }
        for process in descendants() {
            // Killing a whole group is atomic, so it catches a process that forks faster than we can list. That
            // is safe in a session that a descendant began, since only descendants can be in its groups.
            if let Some(group) = process.group.filter(|_| process.session != own_session) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            let _ = kill_process(process.pid, Signal::KILL);
        }
        thread::sleep(Duration::from_millis(round));
    }
}
