//! A client inside the process, for the commands that make calls themselves.

use anyhow::{Context, Result};
use ic_mcp::client_edge::Session;
use ic_mcp::wire::{Frame, Message, Outbox};
use ic_mcp::{Object, Reply};
use serde_json::value::RawValue;

use crate::tenant::Tenant;

/// Cancels the call if nobody waits for it any more.
struct Open(std::sync::Arc<Session>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Makes one call by the same road, and with the same checks, as an agent's.
pub(crate) async fn call_tool(tenant: &Tenant, name: &str, arguments: &RawValue) -> Result<Reply> {
    let (outbox, mut frames) = Outbox::channel();
    let session = Open(Session::open(tenant.endpoint.clone(), outbox.clone()));
    let request = Frame::request(
        &1.into(),
        "tools/call",
        &Object::new().with("name", name).with("arguments", arguments),
    );
    session.0.receive(Message::parse(&request.bytes), &outbox);
    loop {
        let frame = frames.next().await.context("the call ended without a reply")?;
        if let Ok(Message::Response(_, reply)) = Message::parse(&frame.bytes) {
            return Ok(reply);
        }
    }
}

/// The blocks of a tool's result: text as it is, anything else as JSON.
pub(crate) fn blocks(result: &Object) -> Vec<String> {
    let blocks = result.read::<Vec<&RawValue>>("content").unwrap_or_default();
    let text = |block| Object::parse(block)?.string("text");
    blocks.into_iter().map(|block| text(block).unwrap_or_else(|| block.get().to_owned())).collect()
}
