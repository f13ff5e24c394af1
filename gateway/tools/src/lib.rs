//! The MCP servers that are part of the gateway itself.

mod demo;
mod proxy;

pub use crate::demo::{DemoFiles, serve_demo_files};
pub use crate::proxy::ProxyTools;
