//! What the keeper asks of the process or thread that serves the sandbox's own network.

use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::os::Channel;

/// A connection on loopback is made at once, unless the listener's backlog is full.
pub(crate) const DIAL_TIMEOUT: Duration = Duration::from_millis(250);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// Each has a channel attached, which is closed when the request is done.
#[derive(Serialize, Deserialize)]
pub(super) enum NetworkRequest {
    /// Listen at this address, for the host.
    Forward(SocketAddr),
    /// Stop doing that.
    Release(SocketAddr),
    /// Connect to the program, and send the connection over the attached channel.
    Dial(u16),
}

/// A request that fails has no effect, so the program's own call fails after it.
pub(crate) struct NetworkRequests(pub(crate) Channel);

impl NetworkRequests {
    pub(crate) fn forward(&self, address: SocketAddr) {
        let _ = self.wait_for(&NetworkRequest::Forward(address));
    }

    pub(crate) fn release(&self, address: SocketAddr) {
        let _ = self.wait_for(&NetworkRequest::Release(address));
    }

    pub(crate) fn dial(&self, port: u16, reply: &Channel) {
        let _ = self.0.try_send_with(&NetworkRequest::Dial(port), Some(reply.as_fd()));
    }

    fn wait_for(&self, request: &NetworkRequest) -> std::io::Result<()> {
        let (ours, theirs) = Channel::pair()?;
        self.0.send(request, Some(theirs.as_fd()))?;
        drop(theirs);
        ours.wait(REQUEST_TIMEOUT)
    }
}
