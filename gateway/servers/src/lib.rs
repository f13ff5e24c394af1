//! One principal's MCP servers: it starts and restarts them, and merges what they offer.

mod built_in;
mod call_files;
mod catalog;
mod inbound;
mod instance;
mod lists;
mod one_call;
mod process;
mod remote;
mod rename;
mod results;
mod roots;
mod roots_probe;
mod roster;
mod schema;
mod server;
mod start;
mod subscriptions;
mod supervisor;
mod withholding;

pub use crate::built_in::BuiltIn;
pub use crate::call_files::{is_content_key, paths_among, read_named_file};
pub use crate::catalog::Catalog;
pub use crate::inbound::{InboundKind, inbound, inbound_text};
pub use crate::instance::Instance;
pub use crate::one_call::OneCallAccess;
pub use crate::results::{is_tool_error, result_texts};
pub use crate::roots::Roots;
pub use crate::roster::Roster;
pub use crate::schema::{ArgumentError, Schema};
pub use crate::server::{RunState, Server, Siblings, Unavailable};
pub use crate::start::StartError;
