//! Servers that run inside the gateway. Their calls pass the same pipeline as any other server's.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use ic_mcp::server_edge::{Inlet, Transport, connect_stream};
use tokio::io::DuplexStream;

const BUFFER_BYTES: usize = 64 << 10;

pub trait BuiltIn: Send + Sync {
    /// The server's name, which is also that of its pack.
    fn name(&self) -> &str;

    /// Speaks MCP on `stream` until that is closed.
    fn serve(&self, stream: DuplexStream) -> BoxFuture<'static, ()>;
}

pub(crate) fn connect_built_in(
    server: &dyn BuiltIn,
    inlet: Arc<Inlet>,
    max_message_bytes: usize,
) -> Box<dyn Transport> {
    let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
    tokio::spawn(server.serve(theirs));
    let (input, output) = tokio::io::split(ours);
    connect_stream(inlet, input, output, max_message_bytes, async { "it stopped".to_owned() })
}
