//! What the code for every kind of call shares: the rules, the open resources, and the report of a refusal.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::files::FileBroker;
use super::loopback::Loopback;
use super::proxied::ProxiedSockets;
use super::staging::Staging;
use super::view::PinnedFile;
use crate::Tier;
use crate::messages::Notice;
use crate::os::Channel;
use crate::os::plan::AccessPlan;

/// The same refusal is reported at most once in this time.
const REPEAT_INTERVAL: Duration = Duration::from_millis(200);

/// Carries out or refuses one call at a time. Each kind of call has its methods in a file of its own.
pub(super) struct CallHandler<'a> {
    pub(super) plan: Rc<AccessPlan>,
    pub(super) tier: Tier,
    pub(super) kernel_confines_sockets: bool,
    pub(super) is_container: bool,
    pub(super) proxied: Option<ProxiedSockets>,
    pub(super) loopback: Option<Loopback>,
    /// The sockets that the keeper made and has not yet connected or bound, by inode, the latest first.
    pub(super) unused: VecDeque<(u64, OwnedFd)>,
    /// The files of the Unix sockets on which the program has listened, the latest first.
    pub(super) own_sockets: VecDeque<PinnedFile>,
    /// Each thread that connects a socket holds a clone.
    pub(super) connecting: Arc<()>,
    pub(super) staging: Staging,
    /// Only under a guard.
    pub(super) files: Option<FileBroker<'a>>,
    pub(super) control: &'a Channel,
    /// The latest refusal that was reported, and when.
    pub(super) last_blocked: Option<(String, Instant)>,
}

impl CallHandler<'_> {
    pub(super) fn has_drafts(&self) -> bool {
        self.files.as_ref().is_some_and(|files| !files.drafts.is_empty())
    }

    /// Saves or refuses the drafts that have been closed, and says whether there were any. A draft that waits for
    /// an answer is tried again only if `answered`.
    pub(super) fn settle_drafts(&mut self, answered: bool) -> bool {
        let Some(files) = &mut self.files else { return false };
        let outcomes = files.drafts.settle(&mut files.guards, answered);
        let is_any = !outcomes.is_empty();
        for what in outcomes.into_iter().flatten() {
            self.block(what);
        }
        is_any
    }

    /// Tells the gateway, unless it has fallen behind, and returns the error for the caller.
    pub(super) fn block(&mut self, what: String) -> io::Error {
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

impl Drop for CallHandler<'_> {
    fn drop(&mut self) {
        self.settle_drafts(false);
        let unsaved = self.files.iter().flat_map(|files| files.drafts.paths());
        for path in Vec::from_iter(unsaved).into_iter().chain(self.staging.abandon()) {
            self.block(format!("writing {}", path.display()));
        }
    }
}
