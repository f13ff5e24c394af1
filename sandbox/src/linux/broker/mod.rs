//! Answers the calls that the seccomp filter hands to the keeper.
//!
//! The caller can change its memory and its files while we look. So the keeper either acts itself, on
//! what it has already copied or opened, or lets the call go on where the kernel still confines it.

mod call;
mod contents;
mod drafts;
mod files;
mod git_folders;
mod guards;
mod metadata;
mod moves;
mod names;
mod processes;
mod request;
mod sockets;
mod staging;
mod stand_ins;
mod tether;
mod view;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::fs::Mode;
use rustix::io::Errno;

pub(super) use call::check_memory_access;
pub(super) use files::Guarding;
pub(super) use tether::Tether;
pub(super) use view::View;

use super::filter::calls;
use super::plan::Plan;
use super::{Channel, sys};
use crate::control::Notice;
use crate::{Answer, QuestionId, Tier};
use call::{Call, Reply};
use files::Files;
use guards::Halt;
use staging::Staging;

/// The same refusal is reported at most once in this time.
const REPEAT_INTERVAL: Duration = Duration::from_millis(200);
/// No event says that a file was closed for the last time, or that a waiting caller got a signal.
const LOOK_INTERVAL: Duration = Duration::from_millis(25);
const MAX_WAITING_CALLS: usize = 256;

pub(super) struct Broker<'a> {
    listener: Arc<sys::Listener>,
    /// No process is under the filter any more, so the listener would be ready for ever.
    finished: bool,
    /// The calls that need an answer from the gateway.
    waiting: Vec<Call>,
    last_look: Instant,
    desk: Desk<'a>,
}

/// What the handlers share.
struct Desk<'a> {
    plan: Rc<Plan>,
    tier: Tier,
    tether: Option<Tether>,
    staging: Staging,
    /// Only under a guard.
    files: Option<Files<'a>>,
    control: &'a Channel,
    last_blocked: Option<(String, Instant)>,
}

impl<'a> Broker<'a> {
    pub(super) fn new(
        listener: OwnedFd,
        plan: Plan,
        tier: Tier,
        tether: Option<Tether>,
        guarding: Option<Guarding>,
        control: &'a Channel,
    ) -> io::Result<Self> {
        // New files take the caller's mask instead.
        rustix::process::umask(Mode::empty());
        let (listener, plan) = (Arc::new(sys::Listener(listener)), Rc::new(plan));
        listener.wake_in_step();
        let files = guarding.map(|guarding| Files::new(guarding, plan.clone(), tier, control)).transpose()?;
        let desk =
            Desk { plan, tier, tether, staging: Staging::default(), files, control, last_blocked: None };
        Ok(Self { listener, finished: false, waiting: Vec::new(), last_look: Instant::now(), desk })
    }

    pub(super) fn watched(&self) -> Vec<BorrowedFd<'_>> {
        let tether = self.desk.tether.iter().flat_map(Tether::watched);
        std::iter::once(self.listener.0.as_fd()).chain(tether).filter(|_| !self.finished).collect()
    }

    /// How soon `serve` must be called even if nothing is ready.
    pub(super) fn next_look(&self) -> Option<Duration> {
        (!self.waiting.is_empty() || self.desk.has_drafts()).then_some(LOOK_INTERVAL)
    }

    /// `ready` is in the order of `watched`.
    pub(super) fn serve(&mut self, ready: &[PollFlags]) {
        if self.desk.settle_drafts(false) {
            self.retry();
        }
        if !self.waiting.is_empty() && self.last_look.elapsed() >= LOOK_INTERVAL {
            self.last_look = Instant::now();
            let interrupted = self.waiting.extract_if(.., |call| call.is_interrupted());
            interrupted.for_each(|call| call.reply(Err(Errno::INTR.into())));
        }
        let Some((listener, rest)) = ready.split_first() else { return };
        if let Some(tether) = &mut self.desk.tether {
            tether.serve(rest, self.desk.control);
        }
        if !listener.contains(PollFlags::IN) {
            self.finished = listener.contains(PollFlags::HUP);
        } else if let Ok(call) = Call::receive(&self.listener) {
            // It may have closed a draft since they were looked at.
            if self.desk.settle_drafts(false) {
                self.retry();
            }
            self.answer(call);
        }
    }

    pub(super) fn take_answer(&mut self, question: QuestionId, answer: Answer) {
        let Some(files) = &mut self.desk.files else { return };
        files.guards.take_answer(question, answer);
        self.desk.settle_drafts(true);
        self.retry();
        let something_waits = self.next_look().is_some();
        self.desk.files.iter_mut().for_each(|files| files.guards.forget_answers(something_waits));
    }

    pub(super) fn permit(&mut self, path: PathBuf) {
        if let Some(files) = &mut self.desk.files {
            files.guards.permitted.push(path);
        }
    }

    pub(super) fn revoke(&mut self, path: &Path) {
        let Some(files) = &mut self.desk.files else { return };
        if let Some(place) = files.guards.permitted.iter().position(|permitted| permitted == path) {
            files.guards.permitted.swap_remove(place);
        }
        if files.guards.is_on_the_way(path) {
            files.guards.look_again();
        }
    }

    pub(super) fn has_unsaved_files(&mut self) -> bool {
        self.desk.settle_drafts(false);
        self.desk.has_drafts()
    }

    fn retry(&mut self) {
        for call in std::mem::take(&mut self.waiting) {
            self.answer(call);
        }
    }

    fn answer(&mut self, call: Call) {
        let reply = match self.desk.answer(&call) {
            Ok(reply) => Ok(reply),
            Err(Halt::Asked) if self.waiting.len() < MAX_WAITING_CALLS => return self.waiting.push(call),
            Err(Halt::Asked) => Err(self.desk.block(format!("a call, as {MAX_WAITING_CALLS} wait already"))),
            Err(Halt::Refused(what)) => Err(self.desk.block(what)),
            Err(Halt::Failed(error)) => Err(error),
        };
        call.reply(reply);
    }
}

impl Desk<'_> {
    fn answer(&mut self, call: &Call) -> Result<Reply, Halt> {
        Ok(match call.number() {
            libc::SYS_socket => self.socket(call),
            libc::SYS_connect => self.connect(call),
            libc::SYS_bind => self.bind(call),
            libc::SYS_setpriority | libc::SYS_ioprio_set => processes::target_one(call.int(1)),
            libc::SYS_kill if call.int(0) <= 0 => processes::signal_group(call),
            number if calls::SIGNAL.contains(&number) || calls::ADJUST.contains(&number) => {
                processes::target_one(call.int(0))
            }
            number if number == libc::SYS_truncate || calls::METADATA.contains(&number) => {
                return self.change_metadata(call);
            }
            number if calls::STATUS.contains(&number) => {
                self.files.as_ref().map_or(Ok(Reply::Continue), |files| files.stand_ins.describe(call))
            }
            _ => return self.use_names(call),
        }?)
    }

    fn use_names(&mut self, call: &Call) -> Result<Reply, Halt> {
        let is_plain = self.files.is_some() && self.plan.approved.is_empty();
        match (if is_plain { Reply::Continue } else { self.change_names(call)? }, &mut self.files) {
            (Reply::Continue, Some(files)) => files.carry_out(call),
            (reply, _) => Ok(reply),
        }
    }

    fn has_drafts(&self) -> bool {
        self.files.as_ref().is_some_and(|files| !files.drafts.is_empty())
    }

    /// Says whether any draft has been dealt with. Those that wait are tried again only once `answered`.
    fn settle_drafts(&mut self, answered: bool) -> bool {
        let Some(files) = &mut self.files else { return false };
        let outcomes = files.drafts.settle(&mut files.guards, answered);
        let is_any = !outcomes.is_empty();
        for what in outcomes.into_iter().flatten() {
            self.block(what);
        }
        is_any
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
        Errno::ACCESS.into()
    }
}

impl Drop for Desk<'_> {
    fn drop(&mut self) {
        self.settle_drafts(false);
        let unsaved = self.files.iter().flat_map(|files| files.drafts.paths());
        for path in Vec::from_iter(unsaved).into_iter().chain(self.staging.abandon()) {
            self.block(format!("writing {}", path.display()));
        }
    }
}
