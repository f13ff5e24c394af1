//! One run of a server: its process or remote session, and the conversation with it.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use ic_config::Transport;
use ic_mcp::server_edge::{Connection, Exchange, Failure, Greeting, Inlet, Origin, Unsolicited};
use ic_mcp::wire::Request;
use ic_mcp::{Capabilities, ListKind, LogLevel, Object, Reply, Revision, RpcError};
use ic_policy::{ResolvedValue, Role};
use ic_sandbox::Approved;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc};
use tokio::time::timeout;

use super::process::Process;
use super::roots::Roots;
use super::{Enforcement, Server, remote};
use crate::confine::{self, Permit, Sandbox};
use crate::outbound::proxy_tools;
use crate::pipeline::Authorised;

const SET_LEVEL_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    /// Some legacy servers exit if anything comes before `initialize`.
    #[error("{0}")]
    ExitedOnProbe(String),
    #[error("{0}")]
    Other(String),
}

/// Dropping it ends the server. Calls hold it, so those under way finish first.
pub(crate) struct Instance {
    /// Not visible outside this module, so that a client's request gets here only as an [`Authorised`].
    pub(super) connection: Arc<Connection>,
    pub(crate) greeting: Greeting,
    pub(crate) roots: Arc<Roots>,
    /// Notified when a modern server acknowledges a listen stream.
    pub(super) acknowledged: Arc<Notify>,
    /// Set on an instance for one call, as its place among the few that may run at once.
    pub(super) place: OnceLock<OwnedSemaphorePermit>,
    process: Option<Process>,
    /// The most talkative level that a legacy server has been set to.
    log_level: Mutex<Option<LogLevel>>,
}

impl Instance {
    /// With `approved` names it is an instance for one call.
    pub(super) async fn start(
        server: &Arc<Server>,
        revision: Option<Revision>,
        approved: &[Approved],
    ) -> Result<Arc<Self>, StartError> {
        let (inlet, unsolicited) = Inlet::new();
        let (transport, process) = match &server.config.transport {
            _ if let Some(built_in) = proxy_tools::connect(server, &inlet) => (built_in, None),
            Transport::Stdio { command, args, env, cwd } => {
                let command =
                    confine::Command::new(&server.gateway().site, command, args, env, cwd.as_deref());
                let (process, transport) =
                    Process::start(server, command, approved, &inlet).await.map_err(StartError::Other)?;
                (transport, Some(process))
            }
            Transport::BuiltIn => return Err(StartError::Other("no such built-in server".into())),
            Transport::Remote { url, .. } => {
                (remote::connect(server, url, inlet.clone()).map_err(StartError::Other)?, None)
            }
        };
        let connection = Arc::new(Connection::new(transport, inlet));
        let (roots, acknowledged) = (Arc::new(Roots::new(server, approved)), Arc::new(Notify::new()));
        let attendant = Attendant {
            server: server.clone(),
            connection: Arc::downgrade(&connection),
            roots: roots.clone(),
            acknowledged: acknowledged.clone(),
        };
        tokio::spawn(attendant.attend(unsolicited));

        let capabilities = server.roster.client_capabilities().await;
        let capabilities = Capabilities { roots: capabilities.roots || server.is_local(), ..capabilities };
        let deadline = server.start_timeout();
        let greeting = match timeout(deadline, connection.handshake(revision, capabilities)).await {
            Ok(Ok(greeting)) => greeting,
            Ok(Err(failure)) if revision.is_none() && process.is_some() && connection.is_closed() => {
                return Err(StartError::ExitedOnProbe(failure.to_string()));
            }
            Ok(Err(failure)) => return Err(StartError::Other(failure.to_string())),
            Err(_) => {
                return Err(StartError::Other(format!(
                    "it did not answer within {} s (limits.startTimeoutSeconds)",
                    deadline.as_secs_f64()
                )));
            }
        };
        Ok(Arc::new(Self {
            connection,
            greeting,
            roots,
            acknowledged,
            place: OnceLock::new(),
            process,
            log_level: Mutex::default(),
        }))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    /// Such an instance ends with its call, so it must not start a task.
    pub(crate) fn is_for_one_call(&self) -> bool {
        self.place.get().is_some()
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.greeting.revision.is_modern()
    }

    /// `None` for a remote server.
    pub(crate) fn enforced(&self) -> Option<&Enforcement> {
        self.process.as_ref().map(|process| &process.enforced)
    }

    pub(crate) fn sandbox(&self) -> Option<&Sandbox> {
        self.process.as_ref()?.sandbox.as_deref()
    }

    /// A call that was authorised to change a file which the host executes is not asked about a second time.
    pub(crate) fn permit(&self, values: &[ResolvedValue]) -> Option<Permit> {
        let changed = values.iter().filter(|value| matches!(value.role, Role::WritePath | Role::DeletePath));
        let keeper = self.process.as_ref()?.keeper.upgrade()?;
        Some(keeper.permit(changed.map(|value| value.value.clone().into()).collect()))
    }

    pub(crate) fn is_sandboxed(&self) -> bool {
        self.enforced().is_some_and(|enforced| enforced.is_confined())
    }

    /// Sends a call. `round` holds what a modern server asked to have added for a retry.
    pub(crate) fn send(
        &self,
        call: &Authorised,
        round: &Object,
        origin: Origin,
    ) -> Result<Exchange<'_>, Failure> {
        let mut params = call.params().borrowed();
        for (key, value) in round.iter() {
            params.set_raw(key, std::borrow::Cow::Borrowed(value));
        }
        self.connection.start(call.method(), params, origin)
    }

    /// Has a legacy server log at `level` or more. Each client then gets only the levels it asked for.
    pub(crate) async fn want_logs(&self, level: LogLevel) {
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

/// Deals with what a server sends outside any call.
struct Attendant {
    server: Arc<Server>,
    connection: Weak<Connection>,
    roots: Arc<Roots>,
    acknowledged: Arc<Notify>,
}

impl Attendant {
    async fn attend(self, mut unsolicited: mpsc::Receiver<Unsolicited>) {
        while let Some(message) = unsolicited.recv().await {
            match message {
                Unsolicited::Noise(text) => drop(self.server.log(&format!("skipped on stdout: {text}"))),
                Unsolicited::Notification(notification) => self.note(notification),
                Unsolicited::Question(id, question) => {
                    let Some(connection) = self.connection.upgrade() else { return };
                    connection.respond(&id, &self.answer(&question));
                }
            }
        }
    }

    fn note(&self, Request { method, mut params }: Request) {
        let (server, audience) = (&self.server, &self.server.roster.audience);
        params.replace_values(|value| server.gateway().audit.redactor().mask_known(value));
        match &*method {
            "notifications/message" => audience.log(&params),
            "notifications/resources/updated" => audience.resource_updated(&server.config.name, &params),
            "notifications/subscriptions/acknowledged" => self.acknowledged.notify_waiters(),
            _ => ListKind::ALL
                .into_iter()
                .filter(|kind| kind.changed_notification() == method)
                .for_each(|kind| server.mark_stale(kind)),
        }
    }

    fn answer(&self, question: &Request) -> Reply {
        match &*question.method {
            "ping" => Ok(Object::new()),
            "roots/list" => Ok(self.roots.answer(None)),
            method @ ("sampling/createMessage" | "elicitation/create") => {
                let reason = "the request cannot be traced to one client's call";
                self.server.record("request-refused", json!({"method": method, "detail": reason}));
                Err(RpcError::new(RpcError::REFUSED, format!("DENIED: {reason}")))
            }
            method => Err(RpcError::method_not_found(method)),
        }
    }
}
