//! A set of listeners, from binding to drain.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWrite;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::clients::{Client, Tokens};
use crate::tcp::Strangers;
use crate::{Address, Backend, Limits, ListenError, Load, Tls, tcp, unix};

/// The usual cause of a failed accept is a full descriptor table, which a retry at once would not mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const CLOSE_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Options {
    pub limits: Limits,
    pub tls: Option<Tls>,
    /// Asks for no token, and takes every HTTP caller for this principal. Loopback only.
    pub anonymous: Option<String>,
    /// Names by which clients may address us, besides `localhost` and the names we listen on.
    pub hosts: Vec<String>,
}

pub(crate) struct Shared {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) limits: Limits,
    pub(crate) tls: Option<Tls>,
    pub(crate) hosts: Vec<String>,
    pub(crate) anonymous: Option<Arc<Client>>,
    pub(crate) tokens: Tokens,
    pub(crate) connections: Arc<Semaphore>,
    pub(crate) strangers: Strangers,
    /// Nothing new is taken, and what is open may finish.
    pub(crate) draining: CancellationToken,
    /// Calls that are still open end with an error.
    pub(crate) overdue: CancellationToken,
    /// What is still open is cancelled.
    pub(crate) closed: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Shared {
    pub(crate) fn load(&self) -> Load {
        let clients = self.tokens.clients().into_iter().chain(self.anonymous.clone());
        Load {
            connections: self.limits.connections - self.connections.available_permits(),
            sessions: clients.map(|client| client.sessions.count()).sum(),
        }
    }

    /// The next connection, or `None` once the drain has begun.
    pub(crate) async fn accept<T, F: Future<Output = std::io::Result<T>>>(
        &self,
        accept: impl Fn() -> F,
    ) -> Option<T> {
        loop {
            match self.draining.run_until_cancelled(accept()).await? {
                Ok(accepted) => return Some(accepted),
                Err(error) => tracing::warn!("cannot accept a connection: {error}"),
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }

    /// Makes writes fail once the peer has stopped reading.
    pub(crate) fn impatient<W: AsyncWrite>(&self, writer: W) -> std::pin::Pin<Box<TimeoutWriter<W>>> {
        let mut writer = TimeoutWriter::new(writer);
        writer.set_timeout(Some(self.limits.stalled_write));
        Box::pin(writer)
    }
}

/// Dropping this cancels all that is open; [`Self::drain`] lets it finish first.
pub struct Listeners(Arc<Shared>);

impl Listeners {
    pub fn new(backend: Arc<dyn Backend>, options: Options) -> Self {
        let Options { limits, tls, anonymous, hosts } = options;
        let closed = CancellationToken::new();
        Self(Arc::new(Shared {
            backend,
            limits,
            tls,
            hosts,
            anonymous: anonymous.map(|principal| Client::new(&principal, &limits, &closed)),
            tokens: Tokens::default(),
            connections: Arc::new(Semaphore::new(limits.connections)),
            strangers: Strangers::default(),
            draining: closed.child_token(),
            overdue: closed.child_token(),
            closed,
            tasks: TaskTracker::new(),
        }))
    }

    /// Sets who may call, as pairs of principal and token. A pair that is no longer listed loses its
    /// sessions, streams and calls at once. After an error nothing has changed.
    pub fn set_tokens<'a>(
        &self,
        tokens: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), ListenError> {
        let shared = &self.0;
        shared.tokens.replace(tokens, |principal| Client::new(principal, &shared.limits, &shared.closed))
    }

    /// Starts to serve, and says where: the URL of `/mcp` with the port that was bound, or `unix:PATH`.
    pub async fn bind(&self, address: &Address) -> Result<String, ListenError> {
        match address {
            Address::Tcp { host, .. } => tcp::listen(&self.0, address, host).await,
            Address::Unix(path) => match unix::listen(&self.0, path, address.to_string()).await {
                Ok(()) => Ok(address.to_string()),
                Err(error) => Err(ListenError::Bind(address.clone(), error)),
            },
        }
    }

    /// Like binding a Unix address, but its clients are `principal` and not the socket.
    pub async fn bind_unix_for(&self, path: &std::path::Path, principal: &str) -> std::io::Result<()> {
        unix::listen(&self.0, path, principal.to_owned()).await
    }

    /// Stops accepting, and gives open requests until `grace` completes to be answered.
    pub async fn drain(self, grace: impl Future<Output = ()>) {
        let Shared { draining, overdue, closed, tasks, .. } = &*self.0;
        draining.cancel();
        tasks.close();
        tokio::select! {
            () = tasks.wait() => {}
            () = grace => {}
        }
        for step in [overdue, closed] {
            step.cancel();
            let _ = tokio::time::timeout(CLOSE_WAIT, tasks.wait()).await;
        }
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        self.0.closed.cancel();
    }
}
