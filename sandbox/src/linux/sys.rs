//! Safe wrappers for the process calls that no library offers safely.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{c_int, c_long, c_ulong};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Pid;

pub(super) fn check(result: impl Into<c_long>) -> io::Result<c_long> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Lets the command's process inherit `descriptor`, which no other child will.
pub(super) fn pass_descriptor(command: &mut Command, descriptor: OwnedFd) {
    // SAFETY: the hook makes one `fcntl` call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&descriptor, FdFlags::empty())?)) };
}

/// Takes the descriptor that `pass_descriptor` left. Call it once, before anything is opened.
pub(super) fn adopt_descriptor(number: RawFd) -> io::Result<OwnedFd> {
    if number <= 2 {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // SAFETY: `F_SETFD` takes no pointer, and fails on a number that is not open.
    check(unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) })?;
    // SAFETY: it is open, and as `main` has only just begun, nothing else in this process owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}

/// Closes all but the standard streams and `keep`. Call it before anything else is opened.
pub(super) fn close_inherited(keep: &OwnedFd) -> io::Result<()> {
    let open: Vec<RawFd> = std::fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for number in open.into_iter().filter(|&number| number > 2 && number != keep.as_raw_fd()) {
        // SAFETY: no value owns these: they were inherited, or were the listing's own and are closed.
        unsafe { libc::close(number) };
    }
    Ok(())
}

/// Runs `child` in a copy of this process, in the given new namespaces, and exits with its result.
///
/// Only a keeper and its copies call this, and they never start a thread.
pub(super) fn fork(namespaces: c_int, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    let (flags, null): (c_ulong, c_ulong) = ((namespaces | libc::SIGCHLD) as c_ulong, 0);
    // SAFETY: with no stack and no sharing flag this is `fork`. There is one thread, so no lock is held
    // and the copy may go on to allocate.
    let pid = check(unsafe { libc::syscall(libc::SYS_clone, flags, null, null, null, null) })?;
    Pid::from_raw(pid as i32).map_or_else(
        || {
            // A panic must not unwind into the copy of the parent's frames.
            let code = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
            // SAFETY: `_exit` has no precondition.
            unsafe { libc::_exit(code.unwrap_or(crate::START_FAILED)) }
        },
        Ok,
    )
}
