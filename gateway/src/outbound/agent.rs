//! The way out of an agent, whether `run` confines it or it connects from elsewhere.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use ic_audit::Kind;
use ic_mitm::HostRules;
use serde_json::json;

use super::Outbound;
use crate::confine::Variables;
use crate::confine::egress::{Egress, Extras, Owner, Unlisted};
use crate::exit::usage;
use crate::gateway::Gateway;

/// The agent's name in the log and in approvals.
pub(crate) const PRINCIPAL: &str = "agent";

#[derive(Clone, Default, clap::Args)]
pub(crate) struct AgentOptions {
    /// Refuse model requests once their estimated cost reaches this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(crate) max_cost: Option<f64>,

    /// From the agent's adapter.
    #[arg(skip)]
    pub(crate) unasked_domains: Vec<String>,
}

pub(crate) fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("expected an amount above zero, such as 2.50")
}

/// What the parts of an agent's way out are made from.
pub(super) struct Setup<'a> {
    pub(super) gateway: &'a Arc<Gateway>,
    pub(super) options: &'a AgentOptions,
    pub(super) program: &'a str,
    /// From `network` in `config.json`.
    pub(super) rules: HostRules,
    /// The agent can read the files that are put here.
    pub(super) folder: &'a Path,
}

pub(crate) struct Agent {
    pub(crate) egress: Egress,
    pub(crate) variables: Variables,
    outbound: Outbound,
}

impl Agent {
    /// Approvals are bound to `program`. `endpoint` is the gateway's own MCP listener, which is always open.
    pub(crate) async fn start(
        gateway: &Arc<Gateway>,
        options: &AgentOptions,
        program: &str,
        folder: &Path,
        endpoint: Option<SocketAddr>,
    ) -> Result<Self> {
        let network = &gateway.loaded().settings.network;
        let rules = HostRules::new(&network.allowed_domains, &network.denied_domains).map_err(usage)?;
        let setup = Setup { gateway, options, program, rules, folder };
        let mut outbound = Outbound::of_agent(&setup).await?;
        let (interceptors, variables) = outbound.install(&gateway.site, setup.folder)?;
        let intercepted =
            interceptors.iter().flat_map(|own| own.all.origins()).map(|origin| origin.to_string());
        let intercepted: Vec<_> = intercepted.collect();
        let max_cost = setup.options.max_cost;
        gateway.audit.record(
            Kind::Session,
            &json!({"event": "agent", "program": program, "intercepted": intercepted, "maxCostUsd": max_cost}),
        )?;
        let owner = Owner::of_agent(gateway, program);
        let extras =
            Extras { interceptors, endpoint, is_agent: true, unasked: options.unasked_domains.clone() };
        let egress = Egress::with_extras(owner, setup.rules, Unlisted::Ask, extras);
        gateway.agent_egress.get_or_init(|| egress.clone());
        Ok(Self { egress, variables, outbound })
    }

    pub(crate) fn model_keys(&self) -> Vec<String> {
        self.outbound.model_keys.lock().clone()
    }

    /// Ends the model requests that are still open, so that they are recorded and counted.
    pub(crate) async fn close(&self) {
        if let Some(models) = &self.outbound.models {
            models.close().await;
        }
    }

    /// Lines on its connections, its spend and whatever else was intercepted.
    pub(crate) fn summary(&self) -> Vec<String> {
        [self.egress.summary()]
            .into_iter()
            .chain(self.outbound.summaries.iter().filter_map(|line| line()))
            .collect()
    }
}
