//! A remote server's connection: recorded before it is made, and ended before the gateway exits.

use std::sync::Arc;

use ic_audit::Kind;
use ic_mcp::server_edge::{Inlet, Transport};
use ic_mcp::{Object, headers};
use ic_remote::Witness;
use serde_json::json;
use url::Url;

use super::Server;

pub(super) fn connect(
    server: &Arc<Server>,
    url: &Url,
    inlet: Arc<Inlet>,
) -> Result<Box<dyn Transport>, String> {
    let gateway = server.gateway();
    let limit = gateway.loaded().settings.limits.max_message_bytes;
    let (transport, parting) =
        ic_remote::connect(&server.config, &gateway.remote, server.clone(), inlet, limit)
            .map_err(|error| error.to_string())?;
    record_egress(server, url, "server-url", "The server list names this URL.")?;
    let tracked = gateway.track_process();
    tokio::spawn(async move {
        parting.finished().await;
        drop(tracked);
    });
    Ok(transport)
}

/// Over HTTP, 2026-07-28 has clients leave out a tool whose `x-mcp-header` markings are invalid.
pub(super) fn is_callable(server: &Server, name: &str, tool: &Object) -> bool {
    let checked = tool.get("inputSchema").map_or(Ok(()), headers::validate);
    checked
        .inspect_err(|error| drop(server.log(&format!("the tool `{name:.200}` is left out: {error}"))))
        .is_ok()
}

/// The path and the query stay out of the log, since either can hold a key.
fn record_egress(server: &Server, url: &Url, rule: &str, reason: &str) -> Result<(), String> {
    let line = json!({
        "principal": server.roster.principal,
        "serverName": server.config.name,
        "host": url.host_str(),
        "port": url.port_or_known_default(),
        "decision": "allow",
        "rule": rule,
        "reason": reason,
    });
    server.gateway().audit.record(Kind::Egress, &line).map(drop).map_err(|error| error.to_string())
}

impl Witness for Server {
    fn secret(&self, secret: &str) {
        self.gateway().audit.redactor().add_secrets([secret]);
    }

    fn refresh<'a>(&'a self, endpoint: &'a Url) -> futures_util::future::BoxFuture<'a, std::io::Result<()>> {
        let recorded =
            record_egress(self, endpoint, "oauth-refresh", "The server's token came from this issuer.");
        Box::pin(async { recorded.map_err(std::io::Error::other) })
    }
}
