//! Finds the hosts that hold a registry's downloads before any client has asked for metadata.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::refused::Outcome;
use crate::visit::Visit;
use crate::{Ecosystem, cargo, npm, pypi};

/// How long a connection waits. A slower registry's answer still counts when it comes.
const WAIT: Duration = Duration::from_secs(10);
/// A registry that is down must not keep stalling connections to other hosts.
const WAIT_ON_RETRY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Discovery {
    /// Locked while an attempt runs.
    running: Arc<Mutex<()>>,
    state: parking_lot::Mutex<State>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Untried,
    /// An attempt is running or has failed. Connections wait for it until then.
    Tried(Instant),
    Done,
}

pub(crate) async fn discover(visits: Vec<Visit>) {
    let mut waits = Vec::new();
    for visit in visits {
        waits.extend(start(&visit).map(|deadline| (visit, deadline)));
    }
    for (visit, deadline) in waits {
        let _ = tokio::time::timeout_at(deadline, visit.source.discovery.running.lock()).await;
    }
}

/// Starts an attempt if one is due, and says how long to wait for it. `None` if there is no more to learn.
fn start(visit: &Visit) -> Option<Instant> {
    let Discovery { running, state } = &visit.source.discovery;
    let mut state = state.lock();
    let running = match (*state, running.clone().try_lock_owned()) {
        (State::Done, _) => return None,
        (State::Tried(deadline), Err(_)) => return Some(deadline),
        (State::Tried(deadline), Ok(_)) if deadline.elapsed() < RETRY_AFTER => return None,
        (_, running) => running,
    };
    let wait = if matches!(*state, State::Untried) { WAIT } else { WAIT_ON_RETRY };
    let (visit, deadline) = (visit.clone(), Instant::now() + wait);
    *state = State::Tried(deadline);
    tokio::spawn(async move {
        if probe(&visit).await.err().is_none_or(|refused| refused.is_not_found()) {
            *visit.source.discovery.state.lock() = State::Done;
        }
        drop(running);
    });
    Some(deadline)
}

/// Reading any document teaches the source its links.
async fn probe(visit: &Visit) -> Outcome<()> {
    match visit.ecosystem() {
        Ecosystem::Npm => npm::probe(visit).await,
        Ecosystem::Pypi => pypi::probe(visit).await,
        Ecosystem::Cargo => cargo::probe(visit).await,
        Ecosystem::Apt => Ok(()),
    }
}
