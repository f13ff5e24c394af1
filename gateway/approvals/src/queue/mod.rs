//! One gateway's open requests, kept answers and session grants.
//!
//! Every change happens under one lock, with its audit line written first and no `await` in between. That is
//! what makes an approval impossible to spend twice. Nothing here outlives the process, so a crash grants nothing.

mod answering;
mod asking;
mod following;

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ic_audit::AuditLog;
use indexmap::IndexMap;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::Instant;

pub use self::answering::{Answer, AnswerError};
pub use self::asking::{MAX_OPEN, MAX_OPEN_PER_PRINCIPAL, Refusal};
use crate::grants::GrantFile;
use crate::id::IdSeries;
use crate::journal::{Event, Journal};
use crate::notify::Notifier;
use crate::protocol::Snapshot;
use crate::request::Identity;
use crate::sockets::RunFolder;
use crate::{Grant, GrantId, Id, Pending, Request, Status, server};

const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub struct Options {
    /// The gateway's home.
    pub home: PathBuf,
    /// The user's home, which no folder grant may hold.
    pub user_home: Option<PathBuf>,
    /// How long a request stays open, and how long an answer then waits for the retry.
    pub timeout: Duration,
    /// The program for desktop notifications, from [`crate::find_notifier`]. `None` turns them off.
    pub notifier: Option<PathBuf>,
    pub audit: Arc<AuditLog>,
    /// Called whenever a picker or console looks.
    pub status: Box<dyn Fn() -> Status + Send + Sync>,
}

/// A handle to the queue. Its socket closes once the last handle and ticket are dropped.
#[derive(Clone)]
pub struct Queue {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    state: Mutex<State>,
    journal: Journal,
    grant_file: GrantFile,
    homes: Vec<PathBuf>,
    timeout: Duration,
    status: Box<dyn Fn() -> Status + Send + Sync>,
    folder: RunFolder,
    gateway: Id,
    _server: Task,
}

struct State {
    /// Oldest first.
    entries: IndexMap<Identity, Entry>,
    session_grants: Vec<Grant>,
    /// The principals and servers for which a connection was approved. Both come from the config.
    connected: HashSet<(String, String)>,
    ids: IdSeries,
    notifier: Notifier,
}

struct Entry {
    pending: Arc<Pending>,
    /// Each ticket holds one receiver, so their count is the number of waiters.
    phase: watch::Sender<Phase>,
    deadline: Instant,
    _timer: Task,
    _follower: Option<Task>,
}

#[derive(Clone)]
pub(crate) enum Phase {
    Open,
    Approved {
        by: String,
        grant: Option<GrantId>,
    },
    Denied {
        note: Option<String>,
    },
    TimedOut,
    /// Spent by another waiter, or closed without an answer. Whoever still waits asks anew.
    Gone,
}

/// A background task that ends with its owner.
struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.folder.remove(self.gateway);
    }
}

impl Entry {
    fn is_open(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Open)
    }
}

impl State {
    fn entry(&mut self, pending: &Pending) -> Option<&mut Entry> {
        self.entries.get_mut(&pending.identity).filter(|entry| entry.pending.id == pending.id)
    }

    fn open(&self) -> impl Iterator<Item = &Arc<Pending>> {
        self.entries.values().filter(|entry| entry.is_open()).map(|entry| &entry.pending)
    }
}

impl Queue {
    /// Starts serving a new queue. Call it inside the runtime.
    pub fn open(options: Options) -> io::Result<Self> {
        let mut ids = IdSeries::new();
        let gateway = ids.next();
        let folder = RunFolder::new(&options.home);
        let listener = folder.listen(gateway)?;
        let notifier = Notifier::new(options.notifier);
        let grant_file = GrantFile::new(&options.home);
        let homes = options.user_home.into_iter().chain([options.home]);
        let shared = Arc::new_cyclic(|shared| Shared {
            state: Mutex::new(State {
                entries: IndexMap::new(),
                session_grants: Vec::new(),
                connected: HashSet::new(),
                ids,
                notifier,
            }),
            journal: Journal::new(options.audit),
            grant_file,
            homes: homes.map(|home| home.canonicalize().unwrap_or(home)).collect(),
            timeout: options.timeout.min(MAX_TIMEOUT),
            status: options.status,
            _server: Task(
                tokio::spawn(server::serve(listener, folder.clone(), shared.clone())).abort_handle(),
            ),
            folder,
            gateway,
        });
        Ok(Self { shared })
    }

    /// The grant that covers an escalated request. Never ask about one that the policy denies.
    pub fn granted(&self, request: &Request) -> Option<GrantId> {
        let covering = |grants: &[Grant]| grants.iter().find(|g| g.scope.covers(request)).map(|g| g.id);
        let for_session = covering(&self.state().session_grants);
        for_session.or_else(|| {
            covering(&self.shared.grant_file.load().inspect_err(|error| tracing::warn!("{error}")).ok()?)
        })
    }

    /// Whether this server may have a way out that nobody will be asked about: a grant for a host, or a
    /// connection that was approved and may still be open.
    pub fn has_opened_host(&self, principal: &str, server: &str) -> bool {
        let is_its = |Grant { scope, .. }: &Grant| {
            scope.kind == crate::Kind::Egress && scope.principal == principal && scope.server == server
        };
        let was_approved = self.state().connected.contains(&(principal.to_owned(), server.to_owned()));
        was_approved || self.shared.grant_file.load().is_ok_and(|grants| grants.iter().any(is_its))
    }

    /// The requests that wait for an answer, oldest first.
    pub fn pending(&self) -> Vec<Arc<Pending>> {
        self.state().open().cloned().collect()
    }

    pub(crate) fn snapshot(&self, known: &[Id], watching: bool) -> Snapshot {
        let status = (self.shared.status)();
        let mut state = self.state();
        if watching {
            state.notifier.someone_is_watching();
        }
        Snapshot {
            status,
            open: state.open().map(|pending| pending.id).collect(),
            new: state.open().filter(|pending| !known.contains(&pending.id)).cloned().collect(),
            grants: state.session_grants.clone(),
        }
    }

    /// Locks the state and applies its deadlines, so that a late timer never lets a late answer in.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.shared.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        for (_, entry) in state.entries.extract_if(.., |_, entry| entry.deadline <= now) {
            let event = if entry.is_open() { Event::TimedOut } else { Event::Expired };
            self.shared.journal.note(&entry.pending, event);
            entry.phase.send_replace(Phase::TimedOut);
        }
        state
    }

    fn deadline(&self, timeout: Duration) -> (Instant, Task) {
        let deadline = Instant::now() + timeout;
        let shared = Arc::downgrade(&self.shared);
        let timer = tokio::spawn(async move {
            tokio::time::sleep_until(deadline).await;
            if let Some(shared) = shared.upgrade() {
                drop(Self { shared }.state());
            }
        });
        (deadline, Task(timer.abort_handle()))
    }

    /// Ends a request in a way that lets nothing run, and so even if the log fails.
    fn close(&self, state: &mut State, pending: &Pending, event: Event) {
        self.shared.journal.note(pending, event);
        if let Some(entry) = state.entries.shift_remove(&pending.identity) {
            entry.phase.send_replace(Phase::Gone);
        }
    }
}
