//! JSON-RPC as bytes: parsing, checking, framing and queueing. Nothing here knows an MCP method.

mod id;
mod lines;
mod message;
mod object;
mod outbox;
mod salvage;

pub use id::Id;
pub use lines::{Line, LineReader, write_lines};
pub use message::{Frame, Message, Request};
pub use object::{Object, raw};
pub use outbox::{Frames, Outbox, SendError};
pub use salvage::{Rejected, Salvage};
