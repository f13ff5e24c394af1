//! Puts the servers in an agent's own files behind the gateway.

use anyhow::Result;
use ic_config::AgentsLists;
use ic_session::{Configuration, Location};

use super::format::Adapter;

#[derive(clap::Args)]
pub struct TrustedServers {
    /// Accept the project's server for which a warning gave this code, until its entry changes; repeatable
    #[arg(long, value_name = "CODE")]
    trust_server: Vec<String>,
}

/// Which agent it is follows from the settings, so they are read once more. `--config` replaces these servers.
pub(crate) fn add_agents_servers(
    adapter: &Adapter,
    trusted: &TrustedServers,
    location: &mut Location,
    configuration: Configuration,
) -> Result<Configuration> {
    let user = &adapter.user;
    let Some(servers) = user.servers.as_ref().filter(|_| location.options.config.is_none()) else {
        return Ok(configuration);
    };
    location.options.trusted_servers = trusted.trust_server.clone();
    location.options.agents_lists = Some(AgentsLists {
        dialect: servers.dialect,
        users: servers.files.iter().map(|name| user.original(name.as_ref(), &location.environment)).collect(),
        projects: servers.project_files.iter().map(|name| location.workspace.join(name)).collect(),
    });
    configuration.reread(location)
}
