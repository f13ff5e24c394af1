//! The state of one connection to a remote server.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::HeaderMap;
use ic_config::RemoteKind;
use ic_mcp::server_edge::Inlet;
use tokio::sync::Mutex;
use url::Url;

use crate::link::Link;
use crate::session_state::Session;
use crate::tasks::Tasks;

/// What the tasks of one connection share.
pub(crate) struct Server {
    pub(crate) link: Link,
    pub(crate) kind: RemoteKind,
    pub(crate) inlet: Arc<Inlet>,
    pub(crate) max_message_bytes: usize,
    pub(crate) tasks: Tasks,
    pub(crate) session: parking_lot::Mutex<Session>,
    /// Held while a session opens, so that requests wait for it.
    pub(crate) opening: Arc<Mutex<()>>,
    /// Set if the server speaks HTTP+SSE.
    pub(crate) message_endpoint: OnceLock<Url>,
}

pub(crate) struct Message {
    pub(crate) body: Bytes,
    /// The protocol revision and, from 2026-07-28, the routing headers that repeat parts of the body.
    pub(crate) headers: HeaderMap,
    pub(crate) is_modern: bool,
}
