//! One run of a server: its process or remote session, and the conversation with it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ic_confine::WritePermit;
use ic_launch::Sandbox;
use ic_mcp::server_edge::{Connection, Exchange, Failure, Greeting, Origin};
use ic_mcp::{LogLevel, Object};
use ic_policy::{ResolvedValue, Role};
use ic_session::{Authorised, Enforcement};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::timeout;

use crate::process::Process;
use crate::roots::Roots;

const SET_LEVEL_WAIT: Duration = Duration::from_secs(1);

/// Dropping it ends the server. Calls hold it, so those under way finish first.
pub struct Instance {
    /// Not visible outside this crate, so that a client's request gets here only as an [`Authorised`].
    pub(crate) connection: Arc<Connection>,
    pub greeting: Greeting,
    pub roots: Arc<Roots>,
    /// Notified when a modern server acknowledges a listen stream.
    pub(crate) acknowledged: Arc<Notify>,
    /// Set only on an instance for one call. It limits how many of those run at once.
    pub place: OnceLock<OwnedSemaphorePermit>,
    pub process: Option<Process>,
    /// The most talkative level that a legacy server has been set to.
    pub log_level: Mutex<Option<LogLevel>>,
}

impl Instance {
    pub fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    /// Such an instance ends with its call, so it must not start a task.
    pub fn is_for_one_call(&self) -> bool {
        self.place.get().is_some()
    }

    pub fn is_modern(&self) -> bool {
        self.greeting.revision.is_modern()
    }

    /// `None` for a remote server.
    pub fn enforced(&self) -> Option<&Enforcement> {
        self.process.as_ref().map(|process| &*process.enforced)
    }

    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.process.as_ref()?.sandbox.as_deref()
    }

    /// A call that was authorised to change a file which the host executes is not asked about a second time.
    pub fn permit(&self, values: &[ResolvedValue]) -> Option<WritePermit> {
        let changed = values.iter().filter(|value| matches!(value.role, Role::WritePath | Role::DeletePath));
        let keeper = self.process.as_ref()?.keeper.upgrade()?;
        Some(keeper.permit(changed.map(|value| value.value.clone().into()).collect()))
    }

    pub fn is_sandboxed(&self) -> bool {
        self.enforced().is_some_and(|enforced| enforced.is_confined())
    }

    /// Sends a call. `round` holds what a modern server asked to have added for a retry.
    pub fn send(&self, call: &Authorised, round: &Object, origin: Origin) -> Result<Exchange<'_>, Failure> {
        let mut params = call.params().borrowed();
        for (key, value) in round.iter() {
            params.set_raw(key, std::borrow::Cow::Borrowed(value));
        }
        self.connection.start(call.method(), params, origin)
    }

    /// Has a legacy server log at `level` or more. Each client then gets only the levels it asked for.
    pub async fn want_logs(&self, level: LogLevel) {
        if self.is_modern()
            || !self.greeting.offers("logging")
            || self.log_level.lock().is_some_and(|set| set <= level)
        {
            return;
        }
        *self.log_level.lock() = Some(level);
        let request = self.connection.request("logging/setLevel", Object::new().with("level", &level));
        let _ = timeout(SET_LEVEL_WAIT, request).await;
    }
}
