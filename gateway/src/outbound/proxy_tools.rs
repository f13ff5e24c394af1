//! The built-in `proxy` server, through which an agent asks for more hosts. It runs inside the gateway,
//! and its calls pass the same pipeline as any other server's.

use std::sync::Arc;

use ic_config::ServerConfig;
use ic_mcp::server_edge::{Inlet, Transport, connect_stream};
use ic_mitm::Target;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServiceExt, schemars, tool, tool_router};
use serde::Deserialize;
use serde_json::json;

use crate::confine::egress::Egress;
use crate::gateway::Gateway;
use crate::servers::Server;

/// No entry of a server list may have this name.
pub(crate) const NAME: &str = "proxy";
const PIPE_BYTES: usize = 64 << 10;

/// Its entry, if this gateway has an agent.
pub(crate) fn entry(gateway: &Gateway) -> Option<ServerConfig> {
    gateway.agent_egress.get()?;
    let mut entry = ServerConfig::from_command(&[NAME.into()])?;
    (entry.name, entry.pack, entry.prefix) = (NAME.into(), Some(NAME.into()), ic_config::Prefix::Default);
    Some(entry)
}

/// `None` for any other server.
pub(crate) fn connect(server: &Server, inlet: &Arc<Inlet>) -> Option<Box<dyn Transport>> {
    let gateway = server.gateway();
    let tools = Tools(gateway.agent_egress.get().filter(|_| server.config.name == NAME)?.clone());
    let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(async move {
        if let Ok(running) = tools.serve(theirs).await {
            let _ = running.waiting().await;
        }
    });
    let ((input, output), limit) =
        (tokio::io::split(ours), gateway.loaded().settings.limits.max_message_bytes);
    Some(connect_stream(inlet.clone(), input, output, limit, async { "it stopped".to_owned() }))
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Add {
    /// One host name, such as docs.example.com.
    domain: String,
    /// Why it is needed, for the person who decides.
    #[expect(dead_code, reason = "it is shown and recorded before the call gets here")]
    justification: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Remove {
    domain: String,
}

#[derive(Clone)]
struct Tools(Egress);

#[tool_router(server_handler)]
impl Tools {
    #[tool(description = "Ask to reach one more host on ports 80 and 443, for the rest of this session.")]
    fn add_proxy_domain(&self, Parameters(Add { domain, .. }): Parameters<Add>) -> Result<String, String> {
        Ok(json!({"added": self.0.add_host(&public_name(&domain)?)?}).to_string())
    }

    #[tool(description = "Give up a host that add_proxy_domain opened.")]
    fn remove_proxy_domain(
        &self,
        Parameters(Remove { domain }): Parameters<Remove>,
    ) -> Result<String, String> {
        Ok(json!({"removed": self.0.remove_host(&public_name(&domain)?)}).to_string())
    }

    #[tool(
        description = "List the hosts that the gateway inspects, and those that add_proxy_domain opened.",
        annotations(read_only_hint = true)
    )]
    fn list_proxy_domains(&self) -> String {
        json!({"providers": self.0.intercepted_hosts(), "dynamic": self.0.added_hosts()}).to_string()
    }
}

/// The name must already be in the form that is matched, so that what a person approved is what opens.
fn public_name(domain: &str) -> Result<Target, String> {
    let is_public = |name: &str| {
        name.eq_ignore_ascii_case(domain)
            && name.contains('.')
            && name.parse::<std::net::IpAddr>().is_err()
            && ![".localhost", ".docker.internal"].iter().any(|local| name.ends_with(local))
    };
    let target = Target::new(domain, 443).ok().filter(|target| is_public(&target.host()));
    target.ok_or(
        "Give one public host name in ASCII, such as docs.example.com: no URL, port, wildcard or address."
            .into(),
    )
}
