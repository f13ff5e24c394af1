//! The running servers, as the compiler sees them. A look-up passes the same pipeline as an agent's call.

use std::sync::Arc;

use anyhow::{Result, bail};
use futures_util::future::LocalBoxFuture;
use ic_base::text::printable;
use ic_compile::{FailedLookUp, Listing, LookUps, Tool};
use ic_mcp::{ListKind, raw};
use ic_policy::{Decision, ToolFacts};
use ic_serve::{Gateway, Tenant, call_tool};
use ic_servers::{Server, result_texts};
use ic_session::{Peer, server_facts, usage};
use serde_json::Value;

pub(super) struct Servers(Arc<Tenant>);

impl Servers {
    pub(super) async fn start(gateway: &Arc<Gateway>) -> Self {
        // A named client of the same name would bring its own policy.
        let mut principal = String::from("compile");
        while gateway.session.configuration().settings.clients.contains_key(&principal) {
            principal.push('_');
        }
        let tenant = gateway.tenant(&principal, Peer::Command);
        tenant.roster.settled().await;
        Self(tenant)
    }

    /// A server that is down is an error: its tools may have changed since they were annotated.
    pub(super) fn listings(&self, only: Option<&str>) -> Result<Vec<Listing>> {
        let mut servers = self.0.roster.servers();
        servers.retain(|server| only.is_none_or(|only| only == server.config.name));
        if let (Some(only), true) = (only, servers.is_empty()) {
            return Err(usage(format!("the config has no server `{}`", printable(only))));
        }
        if let Some(down) = servers.iter().find(|server| !server.is_ready()) {
            let name = printable(&down.config.name);
            bail!("the server `{name}` did not start, so the policy is unchanged; fix it, or pass --server");
        }
        Ok(servers
            .iter()
            .map(|server| Listing { server: server_facts(&server.config), tools: tools(server) })
            .collect())
    }
}

fn tools(server: &Server) -> Vec<Tool> {
    let lists = server.lists();
    let tools = lists.items(ListKind::Tools).map(|(name, tool)| Tool {
        facts: ToolFacts {
            name: name.clone(),
            input_schema: tool.read("inputSchema").unwrap_or_default(),
            ..ToolFacts::default()
        },
        description: tool.string("description").unwrap_or_default(),
    });
    tools.collect()
}

impl LookUps for Servers {
    fn tools(&self, server: &str) -> Option<Vec<Tool>> {
        let server =
            self.0.roster.servers().into_iter().find(|it| it.config.name == server && it.is_ready())?;
        let (rules, mut tools) = (server.lists().rules.clone(), tools(&server));
        tools.retain(|tool| rules.standing(&tool.facts.name).decision.is_none_or(|it| it == Decision::Allow));
        Some(tools)
    }

    fn call<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        arguments: &'a Value,
    ) -> LocalBoxFuture<'a, Result<String, FailedLookUp>> {
        Box::pin(async move {
            let catalog = self.0.roster.catalog();
            let mut routes = catalog.routes(ListKind::Tools).iter();
            let route = routes.find(|(_, route)| route.server.config.name == server && *route.name == *tool);
            let (name, _) = route.ok_or_else(|| FailedLookUp("there is no such tool".into()))?;
            let reply = call_tool(&self.0, name, &raw(arguments))
                .await
                .map_err(|error| FailedLookUp(error.to_string()))?;
            let result = reply.map_err(|error| FailedLookUp(error.to_string()))?;
            let text = result_texts(&result).join("\n");
            if result.read("isError") == Some(true) { Err(FailedLookUp(text)) } else { Ok(text) }
        })
    }
}
