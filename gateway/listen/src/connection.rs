//! One HTTP connection, and the limits that it counts against.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use crate::clients::Client;
use crate::http::HostNames;
use crate::state::ListenerState;

pub(crate) struct Connection {
    pub(crate) shared: Arc<ListenerState>,
    pub(crate) names: Arc<HostNames>,
    /// When it was accepted, and from where.
    pub(crate) arrival: (Instant, SocketAddr),
    pub(crate) has_sent_request: AtomicBool,
    /// Counts it against the connection limit of the principal that used it last.
    pub(crate) share: Mutex<Option<OwnedSemaphorePermit>>,
    pub(crate) _room: OwnedSemaphorePermit,
}

impl Connection {
    /// Counts this connection as the client's; false if the client has as many as it may.
    pub(crate) fn charge_to(&self, client: &Client) -> bool {
        let mut share = self.share.lock();
        if !share.as_ref().is_some_and(|share| Arc::ptr_eq(share.semaphore(), &client.connections)) {
            let Ok(permit) = client.connections.clone().try_acquire_owned() else { return false };
            *share = Some(permit);
            self.shared.unauthenticated.lock().remove(&self.arrival);
        }
        true
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.unauthenticated.lock().remove(&self.arrival);
    }
}
