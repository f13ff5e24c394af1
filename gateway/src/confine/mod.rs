//! Turns a server's entry into a confined process: what it runs, what it may touch, and its way out.

mod blocked;
pub(crate) mod egress;
mod grants;
mod guarded;
mod image;
mod keeper;
mod key_files;
mod mounts;
mod private;
mod program;
mod reach;
mod system;
#[cfg(test)]
pub(crate) mod testing;
mod tracked;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use blocked::explain;
use egress::Egress;
pub(crate) use grants::Grants;
pub(crate) use guarded::GuardedFiles;
use ic_config::{SandboxConfig, Transport};
use ic_sandbox::{Approved, Launch};
pub(crate) use image::{Contained, contained};
use indexmap::IndexMap;
pub(crate) use keeper::{Keeper, Permit};
pub(crate) use key_files::hide_key_files;
pub(crate) use mounts::Mounts;
pub(crate) use private::Private;
pub(crate) use program::{Clients, resolve_agent};
pub(crate) use reach::{Reach, real};
pub(crate) use system::is_system;

use crate::outbound::with_fakes;
use crate::servers::Server;
use crate::site::Site;

/// The only variables that a server takes from the gateway. None of them holds a credential.
const INHERITED: [&str; 16] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "LANG",
    "LC_ALL",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

/// By these `docker` and `podman` find the engine that the user's shell would.
const ENGINE_CHOICE: [&str; 7] = [
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "DOCKER_CERT_PATH",
    "DOCKER_TLS_VERIFY",
    "CONTAINER_HOST",
    "XDG_RUNTIME_DIR",
];

pub(crate) type Variables = IndexMap<String, String>;

/// A server's command line, as its entry gives it.
#[derive(Clone, Copy)]
pub(crate) struct Command<'a> {
    pub(crate) name: &'a str,
    pub(crate) args: &'a [String],
    /// The entry's own variables, credentials included.
    pub(crate) env: &'a Variables,
    /// What relative paths are relative to.
    pub(crate) cwd: &'a Path,
    names_cwd: bool,
}

impl<'a> Command<'a> {
    pub(crate) fn new(
        site: &'a Site,
        name: &'a str,
        args: &'a [String],
        env: &'a Variables,
        cwd: Option<&'a Path>,
    ) -> Self {
        Self { name, args, env, cwd: cwd.unwrap_or(&site.environment.current_dir), names_cwd: cwd.is_some() }
    }

    fn mentions(&self, package: &str) -> bool {
        self.name.contains(package) || self.args.iter().any(|arg| arg.contains(package))
    }

    /// The engine runs the container, so confining its client would confine nothing.
    pub(crate) fn container_engine(&self) -> Option<&str> {
        Transport::container_client(self.name)
    }
}

/// A process to start, and what must be kept beside it for as long as it lives.
pub(crate) struct Plan {
    pub(crate) launch: Launch,
    pub(crate) sandbox: Option<Sandbox>,
}

pub(crate) struct Sandbox {
    pub(crate) reach: Reach,
    pub(crate) egress: Egress,
    pub(crate) files: GuardedFiles,
    /// Code of the server's that it could itself have changed, if there is any.
    pub(crate) changeable_code: Option<PathBuf>,
    _private: Private,
}

pub(crate) fn unconfined(site: &Site, command: Command) -> Plan {
    let mut variables = inherited(site);
    if command.container_engine().is_some() {
        variables.extend(from_environment(site, &ENGINE_CHOICE));
    }
    variables.extend(command.env.clone());
    let launch = Launch {
        program: command.name.into(),
        args: command.args.iter().map(Into::into).collect(),
        env: to_env(variables),
        cwd: command.cwd.into(),
        confinement: None,
    };
    Plan { launch, sandbox: None }
}

/// With `approved` names the plan is for one call: a fresh home, and nothing writable but those names.
pub(crate) async fn confined(
    server: &Arc<Server>,
    command: Command<'_>,
    config: &SandboxConfig,
    approved: &[Approved],
) -> Result<Plan, String> {
    let (gateway, offer) = (server.gateway(), server.offer());
    let site = &gateway.site;
    let swapped = server.config.secrets.keys().filter_map(|name| command.env.get(name));
    let swapped: Vec<_> = swapped.cloned().collect();
    let (args, env, mut outbound) = with_fakes(server, command)?;
    let command = Command { args: &args, env: &env, ..command };
    let program = program::resolve(server, command).await?;
    let private = Private::prepare(server, !approved.is_empty()).await;
    let private = private.map_err(|error| format!("its private folders cannot be made: {error}"))?;
    let gated = outbound.add_servers_packages(server, command.env, &program.path, private.temporary()).await;
    gated.map_err(|error| format!("{error:#}"))?;
    let (interceptors, certificates) =
        outbound.install(site, private.temporary()).map_err(|error| format!("{error:#}"))?;
    let egress = Egress::of_server(server, config, config.network.into(), interceptors)?;

    let mut variables = inherited(site);
    variables.extend(private.variables());
    // The reference memory server would write beside its own code, which is read-only.
    if command.mentions("server-memory") {
        variables
            .insert("MEMORY_FILE_PATH".into(), private.home().join("memory.jsonl").display().to_string());
    }
    variables.extend(command.env.clone());
    variables.extend(program.variables);
    variables.extend(certificates);

    let mut grants = Grants::new(site, &offer.policy, config, offer.rules.grants());
    grants.let_read(program.readable);
    let named = named_outside_home(site, command);
    grants.guard_files_in(&named);
    grants.let_read(named);
    grants.let_read_install(program.installed);
    grants.let_read(certificate_files(&variables));
    grants.note_other_writers(server.roster.servers().iter().flat_map(|other| other.write_grants()));
    if let Some(socket) = site.environment.get("SSH_AUTH_SOCK").filter(|_| config.ssh_agent) {
        variables.insert("SSH_AUTH_SOCK".into(), socket.into());
        grants.let_use_ssh_agent(socket.into());
    }
    let script = program.args.iter().map(|arg| command.cwd.join(arg)).find(|path| path.is_file());
    let code = [Some(program.path.clone()), script, command.names_cwd.then(|| command.cwd.into())];
    let changeable_code = code.into_iter().flatten().find(|path| grants.may_be_written(path));
    if !approved.is_empty() {
        grants.narrow_to(approved);
    }
    let mut confinement = grants.into_confinement(private.folders(), egress.network());
    hide_key_files(site, &offer.policy, &swapped, &mut confinement)?;
    let reach = Reach::of(&confinement);
    let files = GuardedFiles::of_server(server, confinement.guard.clone().unwrap_or_default());

    let (mut args, mut cwd) = (program.args, command.cwd);
    // The reference filesystem server exits if it can see none of its folders. Roots replace them anyway.
    let is_open_folder = |path: PathBuf| path.is_dir() && reach.can_read(&real(&path));
    if command.mentions("server-filesystem") && !args.iter().map(|arg| cwd.join(arg)).any(is_open_folder) {
        args.push(site.workspace.display().to_string());
    }
    if !approved.is_empty() && !command.names_cwd {
        // Interpreters load code from the current folder, which the standing server may have written.
        args.iter_mut()
            .filter(|arg| names_a_path(arg, cwd))
            .for_each(|arg| *arg = cwd.join(&arg).display().to_string());
        cwd = private.home();
    } else if !command.names_cwd && !reach.can_enter(cwd) {
        cwd = &site.workspace;
    }
    let launch = Launch {
        program: program.path,
        args: args.into_iter().map(Into::into).collect(),
        env: to_env(variables),
        cwd: cwd.into(),
        confinement: Some(confinement),
    };
    Ok(Plan { launch, sandbox: Some(Sandbox { reach, egress, files, changeable_code, _private: private }) })
}

pub(crate) fn inherited(site: &Site) -> Variables {
    from_environment(site, &INHERITED)
}

fn from_environment(site: &Site, names: &[&str]) -> Variables {
    names.iter().filter_map(|&name| Some((name.into(), site.environment.get(name)?.into()))).collect()
}

pub(crate) fn to_env(variables: Variables) -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// A company's own roots are often kept in the user's home.
pub(crate) fn certificate_files(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    let named = INHERITED.iter().filter(|name| name.contains("_CA") || name.contains("_CERT"));
    named.filter_map(|name| variables.get(*name)).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn names_a_path(arg: &str, cwd: &Path) -> bool {
    arg.contains(['/', '.']) && cwd.join(arg).exists()
}

/// The paths in an entry's arguments and variables that are neither the system's nor in the user's home.
fn named_outside_home(site: &Site, command: Command) -> Vec<PathBuf> {
    let home = real(&site.environment.user_home);
    let words = command.args.iter().chain(command.env.values());
    let paths =
        words.map(|word| Path::new(word.rsplit('=').next().unwrap_or(word))).filter(|it| it.is_absolute());
    let is_other = |real: PathBuf| {
        !(is_system(&real)
            || real.starts_with(&home)
            || home.starts_with(&real)
            || real.starts_with(&site.workspace))
    };
    paths.filter(|path| path.exists() && is_other(real(path))).map(Path::to_owned).collect()
}
