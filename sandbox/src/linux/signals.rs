//! Receives signals as data, with no handler.

use std::io;

use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use nix::sys::signalfd::{SfdFlags, SignalFd};

pub(super) const KEEPER_SIGNALS: [Signal; 5] = [SIGCHLD, SIGTERM, SIGHUP, SIGINT, SIGQUIT];

pub struct CaughtSignal {
    pub number: i32,
    /// A terminal signals the whole process group, so a program in the caller's group has already received it.
    pub from_terminal: bool,
}

/// Catches SIGINT, SIGQUIT, SIGTERM and SIGHUP. The iterator blocks until the next one arrives.
///
/// Call this before any other thread starts: a thread that already runs would still be killed by them.
pub fn catch_signals() -> io::Result<impl Iterator<Item = CaughtSignal> + Send> {
    let signals = open(&[SIGINT, SIGQUIT, SIGTERM, SIGHUP], SfdFlags::empty())?;
    Ok(signals.map(|signal| CaughtSignal {
        number: signal.ssi_signo.cast_signed(),
        from_terminal: signal.ssi_code == libc::SI_KERNEL,
    }))
}

/// A non-blocking descriptor that is readable while one of these signals is pending.
pub(super) fn watch_signals(signals: &[Signal]) -> io::Result<SignalFd> {
    open(signals, SfdFlags::SFD_NONBLOCK)
}

fn open(signals: &[Signal], flags: SfdFlags) -> io::Result<SignalFd> {
    let set: SigSet = signals.iter().copied().collect();
    set.thread_block()?;
    Ok(SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | flags)?)
}
