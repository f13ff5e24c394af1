//! Catches the signals that are meant for the command, and tells a terminal's from a process's.

use anyhow::Result;
use nix::libc::SI_KERNEL;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::sync::mpsc;

pub(super) struct Caught {
    pub(super) number: i32,
    /// A terminal signals the whole process group, so a command that shares it already has this one.
    pub(super) from_terminal: bool,
}

/// Call this before any other thread starts, since only later ones inherit the blocking.
pub(super) fn catch() -> Result<mpsc::Receiver<Caught>> {
    let set: SigSet =
        [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP].into_iter().collect();
    set.thread_block()?;
    let signals = SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC)?;
    let (sender, receiver) = mpsc::channel(8);
    std::thread::Builder::new().spawn(move || {
        while let Ok(Some(signal)) = signals.read_signal() {
            let number = signal.ssi_signo.cast_signed();
            if sender.blocking_send(Caught { number, from_terminal: signal.ssi_code == SI_KERNEL }).is_err() {
                break;
            }
        }
    })?;
    Ok(receiver)
}
