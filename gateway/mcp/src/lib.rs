//! MCP on raw JSON: messages, the edge that faces clients and the edge that faces servers.
//!
//! Both edges end the protocol, so a client and a server of different revisions never meet. Between
//! them a call is a method, its parameters and a [`client_edge::Caller`] that can be asked for input.
//! Payloads stay text throughout, which keeps unknown fields, key order and number spellings.

pub mod client_edge;
mod error;
pub mod headers;
mod names;
mod revision;
pub mod server_edge;
pub mod wire;

pub use error::RpcError;
pub use names::NameTable;
pub use revision::{Capabilities, ListKind, LogLevel, Revision, meta};
pub use wire::{Object, raw};

/// What a request ends with.
pub type Reply = Result<Object<'static>, RpcError>;
