//! Turns a server's `image` entry into a container with the grants that its sandbox would have had.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use ic_config::SandboxConfig;
use ic_docker::{Image, Mount};
use ic_sandbox::{Approved, Confinement};
use tokio::time::timeout;

use super::egress::{Egress, Unlisted};
use super::mounts::Mounts;
use super::{
    Command, Grants, GuardedFiles, Keeper, Private, Reach, Sandbox, Variables, hide_key_files, real,
};
use crate::container::{self, Container, Program, View};
use crate::outbound::with_fakes;
use crate::servers::Server;
use crate::site::Site;

const PULL_WAIT: Duration = Duration::from_secs(600);
/// What the engine gives an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const SSH_AGENT: &str = "/run/ssh-agent.sock";
/// What no container stops.
const GAPS: [&str; 1] = ["Unix sockets inside a mounted folder can be connected to."];

/// A container in which the server has started.
pub(crate) struct Contained {
    pub(crate) container: Container,
    pub(crate) keeper: Keeper,
    pub(crate) sandbox: Sandbox,
    pub(crate) gaps: Vec<String>,
}

/// With `approved` names the container is for one call: a fresh home, and nothing writable but those names.
pub(crate) async fn contained(
    server: &Arc<Server>,
    image: &str,
    command: Command<'_>,
    approved: &[Approved],
    streams: [OwnedFd; 3],
) -> Result<Contained> {
    let (gateway, offer) = (server.gateway(), server.offer());
    let site = &gateway.site;
    let config = server.config.sandbox.as_ref().context("a container cannot be unconfined")?;
    let engine = container::connect(site).await?;
    let image = timeout(PULL_WAIT, engine.find_or_pull(image)).await;
    let image = image.context("pulling its image takes too long; get it with `docker pull`")??;

    let swapped: Vec<_> =
        server.config.secrets.keys().filter_map(|name| command.env.get(name)).cloned().collect();
    let (args, env, mut outbound) = with_fakes(server, command).map_err(anyhow::Error::msg)?;
    let words = command_line(&image, command.name, args);
    let cwd: PathBuf = match command.names_cwd {
        true => command.cwd.into(),
        false => image.working_dir.as_deref().unwrap_or("/").into(),
    };

    let mut grants = Grants::new(site, &offer.policy, config, offer.rules.grants());
    grants.note_other_writers(server.roster.servers().iter().flat_map(|other| other.write_grants()));
    let scripts = words.iter().map(|word| cwd.join(word)).filter(|path| path.is_file());
    let changeable_code = scripts.chain([cwd.clone()]).find(|path| grants.may_be_written(path));
    if !approved.is_empty() {
        grants.narrow_to(approved);
    }
    let mut confinement = grants.into_mounted();
    hide_key_files(site, &offer.policy, &swapped, &mut confinement).map_err(anyhow::Error::msg)?;
    // Whoever reaches the engine can make a container that has no limits.
    confinement.hidden.extend(ic_docker::socket_path(|name| site.environment.get(name), Path::exists));
    let mounts = Mounts::of(&confinement).map_err(|reason| anyhow!(reason))?;
    let mut view = mounts.view(&confinement)?;
    let mut variables = Variables::new();
    if image.variables.iter().all(|(name, _)| name != "PATH") {
        variables.insert("PATH".into(), DEFAULT_PATH.into());
    }
    variables.extend(env);
    share_ssh_agent(site, config, &mut view, &mut variables)?;

    let private = Private::prepare(server, !approved.is_empty()).await;
    let private = private.context("its private folders cannot be made")?;
    let role = format!("server {}", server.config.name);
    let plan = container::Plan { image, role, view, home: private.home().into() };
    let mut container = Container::start(gateway, &engine, plan)?;
    let program = Path::new(words.first().map_or("", String::as_str));
    outbound.add_servers_packages(server, &variables, program, &container.files()).await?;
    let (interceptors, certificates) = outbound.install(site, &container.files())?;
    variables.extend(certificates);
    let egress = Egress::of_server(server, config, Unlisted::from(config.network), interceptors);
    let egress = egress.map_err(anyhow::Error::msg)?;
    let program = Program { command: words, variables, cwd, streams, network: egress.network() };
    let keeper = container.run(program).await?;

    let reach = Reach::of(&mounts.as_enforced(confinement));
    let gaps = GAPS.map(String::from).into_iter().chain(mounts.left_out).collect();
    let files = GuardedFiles::of_server(server, container.guard());
    let sandbox = Sandbox { reach, egress, files, changeable_code, _private: private };
    Ok(Contained { container, keeper, sandbox, gaps })
}

/// As `docker run [--entrypoint NAME] IMAGE ARGS...` would have it.
fn command_line(image: &Image, name: &str, args: Vec<String>) -> Vec<String> {
    match (name, args.is_empty()) {
        ("", true) => [&image.entrypoint[..], &image.command].concat(),
        ("", false) => [image.entrypoint.clone(), args].concat(),
        _ => [vec![name.to_owned()], args].concat(),
    }
}

fn share_ssh_agent(
    site: &Site,
    config: &SandboxConfig,
    view: &mut View,
    variables: &mut Variables,
) -> Result<()> {
    let Some(socket) = site.environment.get("SSH_AUTH_SOCK").filter(|_| config.ssh_agent) else {
        return Ok(());
    };
    let known_hosts = site.environment.user_home.join(".ssh/known_hosts");
    for (source, target) in [(Path::new(socket), SSH_AGENT), (&known_hosts, "/etc/ssh/ssh_known_hosts")] {
        if source.exists() {
            view.share(Mount::read_only(real(source), target), &Confinement::default())?;
        }
    }
    variables.insert("SSH_AUTH_SOCK".into(), SSH_AGENT.into());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn args_replace_the_images_command_and_command_its_entry_point() {
        let image =
            Image { entrypoint: vec!["serve".into()], command: vec!["--all".into()], ..Image::default() };
        let line =
            |name, args: &[&str]| command_line(&image, name, args.iter().map(|&arg| arg.into()).collect());
        assert_eq!(line("", &[]), ["serve", "--all"]);
        assert_eq!(line("", &["--few"]), ["serve", "--few"]);
        assert_eq!(line("other", &[]), ["other"]);
        assert_eq!(line("other", &["--few"]), ["other", "--few"]);
    }
}
