//! Reads the settings, the server list and the policies: all that SIGHUP replaces, all or nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use ic_config::{LoadContext, ServerConfig, ServerList, Settings, Source, Transport};
use ic_policy::{Context, Policy, PolicySource, ServerFacts, SystemResolver};

use crate::exit::usage;
use crate::site::Site;

pub(crate) struct Loaded {
    pub(crate) settings: Settings,
    pub(crate) servers: Vec<ServerConfig>,
    pub(crate) policy: Arc<Policy>,
    /// For the named clients that have their own.
    client_policies: BTreeMap<String, Arc<Policy>>,
}

impl Loaded {
    /// Warnings go to stderr.
    pub(crate) fn read(site: &Site) -> Result<Self> {
        let mut settings = Settings::load(&site.home, &site.environment)?;
        if let Some(dotenv) = Settings::find_dotenv(&site.environment)? {
            settings.add_dotenv(&dotenv);
        }
        let list = read_servers(site, &settings)?;
        let context = policy_context(site, &list.files)?;
        let policy = read_policy(site, site.options.policy.as_deref(), &context)?;
        let mut client_policies = BTreeMap::new();
        for (name, client) in &settings.clients {
            if let Some(named) = &client.policy {
                client_policies.insert(name.clone(), read_policy(site, Some(named), &context)?);
            }
        }
        for warning in settings.warnings.iter().chain(&list.warnings) {
            tracing::warn!("{warning}");
        }
        check_servers(&list.servers, &policy)?;
        Ok(Self { settings, servers: list.servers, policy, client_policies })
    }

    pub(crate) fn policy_of(&self, principal: &str) -> &Arc<Policy> {
        self.client_policies.get(principal).unwrap_or(&self.policy)
    }

    pub(crate) fn secret_values(&self) -> Vec<String> {
        self.servers
            .iter()
            .flat_map(ServerConfig::secret_values)
            .chain(self.settings.secret_values())
            .collect()
    }
}

/// What the policy needs to know of a server.
pub(crate) fn facts(config: &ServerConfig) -> ServerFacts {
    let sandbox = config.sandbox.clone().unwrap_or_default();
    ServerFacts {
        name: config.name.clone(),
        local: matches!(config.transport, Transport::Stdio { .. }),
        pack: config.pack.clone(),
        trust_hints: config.trust_hints,
        allowed_domains: sandbox.allowed_domains,
        denied_domains: sandbox.denied_domains,
    }
}

fn read_servers(site: &Site, settings: &Settings) -> Result<ServerList> {
    let Some(file) = &site.options.config else {
        let servers = ServerConfig::from_command(&site.options.command).into_iter().collect();
        return Ok(ServerList { servers, warnings: Vec::new(), files: Vec::new() });
    };
    let context = LoadContext {
        environment: &site.environment,
        workspace: &site.workspace,
        settings,
        own_executable: &site.executable,
    };
    Ok(ServerList::load(&site.absolute(file), &context)?)
}

fn policy_context(site: &Site, config_files: &[Source]) -> Result<Context> {
    let dotenvs = [&site.environment.current_dir, &site.workspace].map(|folder| folder.join(".env"));
    let protected: Vec<PathBuf> = [site.home.root().to_owned(), site.executable.clone()]
        .into_iter()
        .chain(dotenvs)
        .chain(site.audit_file())
        .chain(config_files.iter().map(|file| file.path().to_owned()))
        .chain(site.options.protect.iter().map(|path| site.absolute(path)))
        .collect();
    let agent_workspace = site.options.agent_workspace.clone();
    if agent_workspace.as_ref().is_some_and(|path| !path.is_absolute() || path.parent().is_none()) {
        return Err(usage("--agent-workspace must be an absolute path below /, such as /workspace"));
    }
    Ok(Context {
        user_home: site.environment.user_home.clone(),
        workspace: site.workspace.clone(),
        agent_workspace,
        protected,
    })
}

fn read_policy(site: &Site, named: Option<&str>, context: &Context) -> Result<Arc<Policy>> {
    let generated = site.home.generated();
    let source = match named {
        Some(named) => PolicySource::parse(named),
        None if PolicySource::is_in_folder(&generated) => PolicySource::parse(&generated),
        None => PolicySource::parse("default"),
    };
    let policy = Policy::load(&source.with_fallback(generated), context, &SystemResolver)?;
    for warning in policy.warnings() {
        tracing::warn!("{warning}");
    }
    Ok(Arc::new(policy))
}

/// The checks on a server entry that need more than the entry itself.
fn check_servers(servers: &[ServerConfig], policy: &Policy) -> Result<()> {
    for server in servers {
        let packs = policy.pack_names();
        if let Some(pack) = server.pack.as_ref().filter(|pack| !packs.iter().any(|known| known == pack)) {
            let (name, packs) = (&server.name, packs.join(", "));
            return Err(usage(format!(
                "server `{name}` names the unknown pack `{pack}`; the packs are {packs}"
            )));
        }
    }
    Ok(())
}
