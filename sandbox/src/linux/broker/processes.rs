//! Keeps signals and scheduling changes inside the tree, where no namespace does.

use std::io;

use rustix::io::Errno;
use rustix::process::Pid;

use super::call::{Reply, SystemCall};
use crate::os::tree::{self, Process};

/// The target is in a register, so the caller cannot change it after the check.
pub(super) fn target_one(target: i32) -> io::Result<Reply> {
    match Pid::from_raw(target.max(0)).and_then(tree::contains) {
        Some(true) => Ok(Reply::Continue),
        Some(false) => Err(Errno::PERM.into()),
        None => Err(Errno::SRCH.into()),
    }
}

/// A group may have members outside the tree, so the keeper signals those inside one by one.
pub(super) fn signal_group(call: &SystemCall) -> io::Result<Reply> {
    let caller = Pid::from_raw(call.caller());
    let group = match call.int(0) {
        -1 => None,
        0 => Some(caller.and_then(Process::read).ok_or(Errno::SRCH)?.group),
        negative => Some(Some(negative.checked_neg().and_then(Pid::from_raw).ok_or(Errno::SRCH)?)),
    };
    let signal = (call.int(1) != 0).then(|| nix::sys::signal::Signal::try_from(call.int(1))).transpose()?;
    let mut result = Err(Errno::SRCH.into());
    for process in tree::descendants() {
        let is_target = group.map_or(Some(process.pid) != caller, |group| process.group == group);
        if is_target
            && nix::sys::signal::kill(nix::unistd::Pid::from_raw(process.pid.as_raw_pid()), signal).is_ok()
        {
            result = Ok(Reply::Done);
        }
    }
    result
}
