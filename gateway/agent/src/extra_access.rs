//! The flags that open more to the command, for `run` and both runtimes of `start`.

use std::path::PathBuf;

use anyhow::Result;
use ic_base::host::{DomainPattern, HostError};
use ic_base::text::printable;
use ic_config::SandboxConfig;
use ic_confine::Variables;
use ic_session::Location;

use crate::ports::PortMapping;
use crate::saved_access::SavedAccess;

/// What a user may add to the command's surroundings.
#[derive(Clone, clap::Args)]
pub struct ExtraAccess {
    /// Pass one more variable on, or set it; repeatable
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,

    /// One more path that the command may read; repeatable
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,

    /// One more path that the command may write, or Unix socket that it may use; repeatable
    #[arg(long, value_name = "PATH")]
    pub allow_write: Vec<PathBuf>,

    /// Let the command use your SSH agent, for SSH remotes and signed commits
    #[arg(long)]
    pub ssh_agent: bool,

    /// One more host that the command may reach, such as example.com or localhost:5432; repeatable
    #[arg(long, value_name = "HOST[:PORT]", value_parser = host)]
    pub(crate) allow_host: Vec<String>,

    /// Make a port of the command's reachable on this machine's loopback; repeatable
    #[arg(long, short, value_name = "[HOST_PORT:]PORT")]
    pub(crate) publish: Vec<PortMapping>,

    /// Keep --env, --allow-read, --allow-write, --allow-host, --publish and --ssh-agent for later runs in this workspace
    #[arg(long)]
    save: bool,

    /// First drop the flags that were saved for this workspace
    #[arg(long)]
    forget: bool,
}

fn host(text: &str) -> Result<String, HostError> {
    DomainPattern::parse_endpoint(text).map(|_| text.to_owned())
}

impl ExtraAccess {
    /// These flags on top of the saved ones. It also carries out `--save` and `--forget`.
    pub(crate) fn with_saved(&self, location: &Location) -> Result<Self> {
        let mut all = if self.forget { SavedAccess::default() } else { SavedAccess::load(location)? };
        if self.forget {
            all.store(location)?;
        }
        let earlier = all.describe();
        let (config, Self { env, allow_host, publish, ssh_agent, .. }) =
            (self.as_config(location), self.clone());
        all.extend(SavedAccess {
            env,
            allow_read: config.allow_read,
            allow_write: config.allow_write,
            allow_host,
            publish,
            ssh_agent,
        });
        if self.save {
            all.store(location)?;
        }
        let saved = if self.save { all.describe() } else { earlier };
        if !saved.is_empty() {
            tracing::info!("saved for this workspace, until you pass --forget: {}", printable(&saved));
        }
        let SavedAccess { env, allow_read, allow_write, allow_host, publish, ssh_agent } = all;
        Ok(Self { env, allow_read, allow_write, allow_host, publish, ssh_agent, ..self.clone() })
    }

    /// The paths that `--allow-read` and `--allow-write` name.
    pub(crate) fn as_config(&self, location: &Location) -> SandboxConfig {
        let absolute = |paths: &[PathBuf]| paths.iter().map(|path| location.absolute(path)).collect();
        SandboxConfig {
            allow_read: absolute(&self.allow_read),
            allow_write: absolute(&self.allow_write),
            ..SandboxConfig::default()
        }
    }

    /// The variables that `--env` names.
    pub fn variables(&self, location: &Location) -> Variables {
        let variable = |item: &String| match item.split_once('=') {
            Some((name, value)) => Some((name.into(), value.into())),
            None => Some((item.clone(), location.environment.get(item)?.to_owned())),
        };
        self.env.iter().filter_map(variable).collect()
    }
}
