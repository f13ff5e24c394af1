//! Finds the hosts that hold a registry's downloads before any client has asked for metadata.

use std::time::Duration;

use tokio::time::Instant;

use crate::access::RegistryAccess;
use crate::refused::Outcome;
use crate::source::{Discovery, DiscoveryProgress};
use crate::{Ecosystem, cargo, npm, pypi};

/// How long a connection waits. A slower registry's answer still counts when it comes.
const WAIT: Duration = Duration::from_secs(10);
/// A registry that is down must not keep stalling connections to other hosts.
const WAIT_ON_RETRY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub(crate) async fn discover(accesses: Vec<RegistryAccess>) {
    let mut waits = Vec::new();
    for access in accesses {
        waits.extend(start(&access).map(|deadline| (access, deadline)));
    }
    for (access, deadline) in waits {
        let _ = tokio::time::timeout_at(deadline, access.source.discovery.running.lock()).await;
    }
}

/// Starts an attempt if one is due, and says how long to wait for it. `None` if there is no more to learn.
fn start(access: &RegistryAccess) -> Option<Instant> {
    let Discovery { running, state } = &access.source.discovery;
    let mut state = state.lock();
    let running = match (*state, running.clone().try_lock_owned()) {
        (DiscoveryProgress::Done, _) => return None,
        (DiscoveryProgress::Tried(deadline), Err(_)) => return Some(deadline),
        (DiscoveryProgress::Tried(deadline), Ok(_)) if deadline.elapsed() < RETRY_AFTER => return None,
        (_, running) => running,
    };
    let wait = if matches!(*state, DiscoveryProgress::Untried) { WAIT } else { WAIT_ON_RETRY };
    let (access, deadline) = (access.clone(), Instant::now() + wait);
    *state = DiscoveryProgress::Tried(deadline);
    tokio::spawn(async move {
        if probe(&access).await.err().is_none_or(|refused| refused.is_not_found()) {
            *access.source.discovery.state.lock() = DiscoveryProgress::Done;
        }
        drop(running);
    });
    Some(deadline)
}

/// Fetches one document, from which the source learns the hosts that the registry links to.
async fn probe(access: &RegistryAccess) -> Outcome<()> {
    match access.ecosystem() {
        Ecosystem::Npm => npm::probe(access).await,
        Ecosystem::Pypi => pypi::probe(access).await,
        Ecosystem::Cargo => cargo::probe(access).await,
        Ecosystem::Apt => Ok(()),
    }
}
