//! What a legacy session shares with its event streams, which may outlive it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::replay::ReplayBuffer;

pub(super) struct SessionContext {
    pub(super) id: Uuid,
    pub(super) replay_buffer: Arc<ReplayBuffer>,
    pub(super) ended: CancellationToken,
    activity: Mutex<Activity>,
}

struct Activity {
    uses: usize,
    last: Instant,
}

/// Keeps a session from counting as idle.
pub(super) struct InUse(Arc<SessionContext>);

impl SessionContext {
    pub(super) fn new(replay_buffer: Arc<ReplayBuffer>, ended: CancellationToken) -> Arc<Self> {
        let activity = Mutex::new(Activity { uses: 0, last: Instant::now() });
        Arc::new(Self { id: Uuid::new_v4(), replay_buffer, ended, activity })
    }

    pub(super) fn in_use(self: &Arc<Self>) -> InUse {
        self.activity.lock().uses += 1;
        InUse(self.clone())
    }

    pub(super) fn idle_since(&self) -> Option<Instant> {
        let activity = self.activity.lock();
        (activity.uses == 0).then_some(activity.last)
    }

    /// Completes once the session has been idle for `limit`.
    pub(super) async fn expired(&self, limit: Duration) {
        loop {
            let due = self.idle_since().unwrap_or_else(Instant::now) + limit;
            if due <= Instant::now() {
                return;
            }
            tokio::time::sleep_until(due).await;
        }
    }
}

impl Drop for SessionContext {
    fn drop(&mut self) {
        self.replay_buffer.forget(self.id);
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        *activity = Activity { uses: activity.uses - 1, last: Instant::now() };
    }
}
