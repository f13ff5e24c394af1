//! Answers the calls that the seccomp filter hands to the keeper.
//!
//! The caller can change its memory and its files while we look. So the keeper either acts itself, on
//! what it has already copied or opened, or lets the call go on where the kernel still confines it.

mod call;
mod metadata;
mod names;
mod processes;
mod sockets;
mod staging;
mod tether;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::fs::Mode;

pub(super) use tether::Tether;

use super::filter::calls;
use super::plan::Plan;
use super::{Channel, sys};
use crate::Tier;
use crate::control::Notice;
use call::{Call, Reply};
use staging::Staging;

/// The same refusal is reported at most once in this time.
const REPEAT_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Broker<'a> {
    listener: sys::Listener,
    /// No process is under the filter any more, so the listener would be ready for ever.
    finished: bool,
    desk: Desk<'a>,
}

/// What the handlers share.
struct Desk<'a> {
    plan: Plan,
    tier: Tier,
    tether: Option<Tether>,
    staging: Staging,
    control: &'a Channel,
    last_blocked: Option<(String, Instant)>,
}

impl<'a> Broker<'a> {
    pub(super) fn new(
        listener: OwnedFd,
        plan: Plan,
        tier: Tier,
        tether: Option<Tether>,
        control: &'a Channel,
    ) -> Self {
        // New files take the caller's mask instead.
        rustix::process::umask(Mode::empty());
        let desk = Desk { plan, tier, tether, staging: Staging::default(), control, last_blocked: None };
        Self { listener: sys::Listener(listener), finished: false, desk }
    }

    pub(super) fn watched(&self) -> Vec<BorrowedFd<'_>> {
        let tether = self.desk.tether.iter().flat_map(Tether::watched);
        std::iter::once(self.listener.0.as_fd()).chain(tether).filter(|_| !self.finished).collect()
    }

    /// `ready` is in the order of `watched`.
    pub(super) fn serve(&mut self, ready: &[PollFlags]) {
        let Some((listener, rest)) = ready.split_first() else { return };
        if let Some(tether) = &mut self.desk.tether {
            tether.serve(rest, self.desk.control);
        }
        if !listener.contains(PollFlags::IN) {
            self.finished = listener.contains(PollFlags::HUP);
        } else if let Ok(call) = Call::receive(&self.listener) {
            let reply = self.desk.answer(&call);
            call.reply(reply);
        }
    }
}

impl Desk<'_> {
    fn answer(&mut self, call: &Call) -> io::Result<Reply> {
        match call.number() {
            libc::SYS_socket => self.socket(call),
            libc::SYS_connect => self.connect(call),
            libc::SYS_bind => self.bind(call),
            libc::SYS_setpriority | libc::SYS_ioprio_set => processes::target_one(call.int(1)),
            libc::SYS_kill if call.int(0) <= 0 => processes::signal_group(call),
            number if calls::SIGNAL.contains(&number) || calls::ADJUST.contains(&number) => {
                processes::target_one(call.int(0))
            }
            number if number == libc::SYS_truncate || calls::METADATA.contains(&number) => {
                self.change_metadata(call)
            }
            _ => self.change_names(call),
        }
    }

    /// Tells the gateway, unless it has fallen behind, and returns the error for the caller.
    fn block(&mut self, what: String) -> io::Error {
        if !self
            .last_blocked
            .as_ref()
            .is_some_and(|(last, at)| *last == what && at.elapsed() < REPEAT_INTERVAL)
        {
            let _ = self.control.try_send(&Notice::Blocked(what.clone()));
            self.last_blocked = Some((what, Instant::now()));
        }
        rustix::io::Errno::ACCESS.into()
    }
}

impl Drop for Desk<'_> {
    fn drop(&mut self) {
        for path in self.staging.abandon() {
            self.block(format!("writing {}", path.display()));
        }
    }
}
