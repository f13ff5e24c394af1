//! A client inside the process, for the commands that make calls themselves.

use anyhow::{Context, Result};
use ic_mcp::client_edge::Session;
use ic_mcp::wire::{Frame, Message, Outbox};
use ic_mcp::{Object, Reply};
use serde_json::value::RawValue;

use crate::tenant::Tenant;

/// Cancels the call if nobody waits for it any more.
struct CloseOnDrop(std::sync::Arc<Session>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Makes one call through the same pipeline as an agent's.
pub async fn call_tool(tenant: &Tenant, name: &str, arguments: &RawValue) -> Result<Reply> {
    let (outbox, mut frames) = Outbox::channel();
    let session = CloseOnDrop(Session::open(tenant.endpoint.clone(), outbox.clone()));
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
