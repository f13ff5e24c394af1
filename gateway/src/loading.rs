//! Reads the settings, the server list and the policies: all that SIGHUP replaces, all or nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use ic_config::trust::Change;
use ic_config::{LoadContext, Problem, ServerConfig, ServerList, Settings, Source, Transport};
use ic_mcp::Revision;
use ic_policy::{Context, DomainPattern, Policy, PolicySource, ServerFacts, SystemResolver};
use parking_lot::Mutex;

use crate::exit::usage;
use crate::lock::{Lock, LockFile, Pins, Stamp};
use crate::outbound::PRINCIPAL;
use crate::registries::Gates;
use crate::site::Site;
use crate::tokens::MAIN_PRINCIPAL;
use crate::trust::{self, Untrusted};

pub(crate) struct Loaded {
    pub(crate) settings: Settings,
    pub(crate) servers: Vec<ServerConfig>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) gates: Gates,
    /// For the named clients that have their own.
    client_policies: BTreeMap<String, Arc<Policy>>,
    /// An untrusted `.env`, which was left out.
    pub(crate) skipped_dotenv: Option<Change>,
    /// `None` without a lock file. Unlike the rest, it is replaced as soon as its file is.
    lock: Mutex<Option<Arc<Lock>>>,
    pub(crate) lock_stamp: Option<Stamp>,
}

/// All that is wrong with the files, the first fault first.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) faults: Vec<anyhow::Error>,
    pub(crate) warnings: Vec<String>,
}

impl Findings {
    fn keep<T>(&mut self, result: Result<T, impl Into<anyhow::Error>>) -> Option<T> {
        result.map_err(|fault| self.faults.push(fault.into())).ok()
    }

    fn warn(&mut self, warnings: &[impl ToString]) {
        self.warnings.extend(warnings.iter().map(ToString::to_string));
    }
}

impl Loaded {
    /// Warnings go to stderr.
    pub(crate) fn read(site: &Site) -> Result<Self> {
        let mut findings = Findings::default();
        let loaded = Self::survey(site, &mut findings);
        findings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        match findings.faults.into_iter().next() {
            Some(fault) => Err(fault),
            None => loaded.context("nothing was loaded"),
        }
    }

    /// Reads on past a fault. The result must not be put in force if there was one.
    pub(crate) fn survey(site: &Site, findings: &mut Findings) -> Option<Self> {
        let environment = &site.environment;
        let defaults = || Settings::from_source(Source::new(site.home.config_file(), ""), environment).ok();
        let mut settings = findings.keep(Settings::load(&site.home, environment)).or_else(defaults)?;
        let dotenv = add_dotenv(site, &mut settings);
        let skipped_dotenv = findings.keep(dotenv).flatten();
        if let Some(change) = &skipped_dotenv {
            let problem = change.problem();
            findings.warn(&[Problem { cause: format!("{}, so it is skipped", problem.cause), ..problem }]);
        }
        findings.warn(&settings.warnings);
        findings.keep(check_client_names(&settings));
        let gates = Gates::new(&settings.packages);
        findings.keep(gates.rules(&site.home.config_file()));
        let list = findings.keep(read_servers(site, &settings)).unwrap_or_default();
        findings.warn(&list.warnings);

        let context = findings.keep(policy_context(site, &list.files))?;
        let mut files = list.files.clone();
        let lock_file = LockFile::path(site).and_then(|path| findings.keep(LockFile::read(&path)));
        let lock = lock_file.as_ref().and_then(|file| findings.keep(file.parse())?);
        let lock_stamp = lock_file.as_ref().and_then(|file| file.stamp);
        files.extend(lock_file.map(|file| file.source));
        let mut load = |named: Option<&str>| {
            let policy = findings.keep(read_policy(site, named, &context))?;
            findings.warn(policy.warnings());
            files.extend_from_slice(policy.files());
            Some(policy)
        };
        let policy = load(site.options.policy.as_deref());
        let clients = settings.clients.iter();
        let client_policies = clients
            .filter_map(|(name, client)| Some((name.clone(), load(Some(client.policy.as_ref()?))?)))
            .collect();
        check_trust(site, files, findings);
        for server in &list.servers {
            findings
                .faults
                .extend(check_server(&list, server, policy.as_deref()).into_iter().map(Into::into));
        }
        Some(Self {
            settings,
            servers: list.servers,
            policy: policy?,
            gates,
            client_policies,
            skipped_dotenv,
            lock: Mutex::new(lock.map(Arc::new)),
            lock_stamp,
        })
    }

    /// `None` if no lock applies. A listed server that the lock file lacks has empty pins.
    pub(crate) fn pins_of(&self, server: &str) -> Option<Arc<Pins>> {
        let lock = self.lock.lock().clone()?;
        let is_listed = self.servers.iter().any(|config| config.name == server);
        is_listed.then(|| lock.servers.get(server).cloned().unwrap_or_default())
    }

    /// Returns the one that was in force.
    pub(crate) fn replace_lock(&self, lock: Option<Arc<Lock>>) -> Option<Arc<Lock>> {
        std::mem::replace(&mut self.lock.lock(), lock)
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
    let has_hosts = !sandbox.allowed_domains.is_empty() || !config.secrets.is_empty();
    ServerFacts {
        name: config.name.clone(),
        local: matches!(config.transport, Transport::Stdio { .. }),
        pack: config.pack.clone(),
        trust_hints: config.trust_hints,
        has_network: config.sandbox.is_none() || (sandbox.network != ic_config::Network::Off && has_hosts),
        allowed_domains: sandbox.allowed_domains,
        denied_domains: sandbox.denied_domains,
    }
}

/// Policies and grants go by name, so a namesake would share them.
fn check_client_names(settings: &Settings) -> Result<()> {
    let is_built_in =
        |name: &str| [MAIN_PRINCIPAL, PRINCIPAL, "stdio", "cli"].contains(&name) || name.starts_with("unix:");
    match settings.clients.keys().find(|name| is_built_in(name)) {
        Some(name) => {
            Err(usage(format!("`{name}` is the name of a built-in principal; rename it in `clients`")))
        }
        None => Ok(()),
    }
}

fn read_servers(site: &Site, settings: &Settings) -> Result<ServerList> {
    let Some(file) = &site.options.config else {
        let mut list = ServerList::default();
        list.servers.extend(ServerConfig::from_command(&site.options.command));
        return Ok(list);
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
    // It holds nothing, and no sandbox starts without it.
    let is_null = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real.as_os_str() == "/dev/null");
    let protected: Vec<PathBuf> = [site.home.root().to_owned(), site.executable.clone()]
        .into_iter()
        // A folder of that name is a virtualenv.
        .chain(dotenvs.into_iter().filter(|path| !path.is_dir()))
        .chain(site.audit_file().filter(|file| !is_null(file)))
        .chain(LockFile::path(site))
        .chain(site.environment.moved_logins().filter(|file| file.exists()))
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
    Ok(Arc::new(policy))
}

/// Returns the change for which the file was left out, if it was.
fn add_dotenv(site: &Site, settings: &mut Settings) -> Result<Option<Change>> {
    let Some(dotenv) = Settings::find_dotenv(&site.environment)? else { return Ok(None) };
    let change = trust::untrusted(site, std::slice::from_ref(&dotenv))?.pop();
    if change.is_none() {
        settings.add_dotenv(&dotenv);
    }
    Ok(change)
}

fn check_trust(site: &Site, mut files: Vec<Source>, findings: &mut Findings) {
    files.sort_by(|a, b| a.path().cmp(b.path()));
    files.dedup();
    let changes = findings.keep(trust::untrusted(site, &files)).unwrap_or_default();
    if site.only_decides {
        findings.warn(&changes.iter().map(Change::problem).collect::<Vec<_>>());
    } else if !changes.is_empty() {
        findings.faults.push(Untrusted(changes).into());
    }
}

/// The checks on a server entry that need more than the entry itself.
fn check_server(list: &ServerList, server: &ServerConfig, policy: Option<&Policy>) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut refuse = |keys: &[&str], cause: String, choices: &[&str]| {
        problems.push(list.problem_in(
            &server.name,
            keys,
            &cause,
            &format!("use one of {}", choices.join(", ")),
        ));
    };
    if let (Some(pack), Some(packs)) = (&server.pack, policy.map(Policy::pack_names))
        && !packs.contains(&pack.as_str())
    {
        refuse(&["pack"], format!("unknown pack `{pack}`"), &packs);
    }
    if let Some(revision) = server.protocol.as_ref().filter(|text| Revision::parse(text).is_none()) {
        let known = Revision::ALL.map(Revision::as_str);
        refuse(&["protocolVersion"], format!("unknown protocol version `{revision}`"), &known);
    }
    let Some(sandbox) = &server.sandbox else { return problems };
    for (key, domains) in
        [("allowedDomains", &sandbox.allowed_domains), ("deniedDomains", &sandbox.denied_domains)]
    {
        for domain in domains.iter().filter(|domain| domain.parse::<DomainPattern>().is_err()) {
            let forms = ["example.com", "*.example.com", "example.com:8443", "example.com/owner/repository"];
            refuse(&["sandbox", "network", key], format!("`{domain}` is not a domain pattern"), &forms);
        }
    }
    problems
}
