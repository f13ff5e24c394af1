//! The approval queue and the ways a person reaches it.
//!
//! Each gateway owns a [`Queue`] and serves it on a Unix socket in home. A [`Client`] merges the queues of all
//! of a user's gateways, and [`view`] words a request the same way for every front end.

mod client;
mod grants;
mod id;
mod journal;
mod json;
mod notify;
mod preview;
mod protocol;
mod queue;
mod request;
mod scope;
mod server;
mod sockets;
mod status;
mod ticket;
pub mod view;

pub use client::{Client, ClientError, Overview, Waiting};
pub use grants::{Grant, GrantsError, Lifetime};
pub use id::{GrantId, Id, IdError};
pub use notify::find_notifier;
pub use preview::Preview;
pub use queue::{Answer, AnswerError, MAX_OPEN, MAX_OPEN_PER_PRINCIPAL, Options, Queue, Refusal};
pub use request::{Binding, Category, Kind, MAX_REQUEST_BYTES, Pending, Request, Value};
pub use scope::{Reach, Scope};
pub use status::{ServerState, ServerStatus, Status};
pub use ticket::{Approval, Outcome, Ticket};
