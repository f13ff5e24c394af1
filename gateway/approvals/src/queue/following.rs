//! Keeps a request true to its files: once they change, a new request takes its place.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Queue, State, Task};
use crate::journal::Event;
use crate::{Pending, Preview, Refusal, Request, Ticket};

const MIN_PAUSE: Duration = Duration::from_secs(2);
/// A pause is also this many times as long as the last look took.
const PAUSE_FACTOR: u32 = 50;

impl Queue {
    pub(super) fn follow(&self, pending: &Arc<Pending>) -> Option<Task> {
        let look = pending.request.look()?.clone();
        let (shared, pending) = (Arc::downgrade(&self.shared), pending.clone());
        let task = tokio::spawn(async move {
            let mut pause = MIN_PAUSE;
            loop {
                tokio::time::sleep(pause).await;
                let (began, look) = (Instant::now(), look.clone());
                let looked = tokio::task::spawn_blocking(move || look.again()).await;
                let (Ok(preview), Some(shared)) = (looked, shared.upgrade()) else { return };
                Self { shared }.replace_if_changed(&pending, preview);
                pause = MIN_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
            }
        });
        Some(Task(task.abort_handle()))
    }

    /// Says whether `pending` was open and outdated.
    pub(super) fn replace_if_changed(&self, pending: &Pending, preview: Preview) -> bool {
        let mut state = self.state();
        let is_outdated =
            preview.digest != pending.request.digest() && state.entry(pending).is_some_and(|it| it.is_open());
        if is_outdated {
            // Whoever waits asks for itself if this fails, and is told why.
            let _ = self.replace(
                &mut state,
                pending,
                Request { preview: Some(preview), ..pending.request.clone() },
            );
        }
        is_outdated
    }

    /// An open request passes on its deadline, so that a file which keeps changing cannot keep it open.
    pub(super) fn replace(
        &self,
        state: &mut State,
        outdated: &Pending,
        request: Request,
    ) -> Result<Ticket, Refusal> {
        let open = state.entry(outdated).filter(|entry| entry.is_open());
        let timeout = open.map_or(self.shared.timeout, |entry| entry.deadline - Instant::now());
        self.close(state, outdated, Event::Withdrawn { why: "its files changed" });
        self.open_request(state, outdated.identity.clone(), request, Some(outdated.id), timeout)
    }
}
