//! JSON-RPC as bytes: parsing, checking, framing and queueing. Nothing here knows an MCP method.

mod lines;
mod message;
mod object;
mod outbox;
mod salvage;
mod shape;

pub use lines::{Line, LineReader, write_lines};
pub use message::{Frame, Id, Message, Rejected, Request};
pub use object::{Object, raw};
pub use outbox::{Frames, Outbox, SendError};
pub use salvage::Salvage;
