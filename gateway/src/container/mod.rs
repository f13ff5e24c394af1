//! Runs a command in a container that has no network, with this executable as the bridge to its egress.
//!
//! The container starts with no knowledge of the command. The bridge dials a socket, and is sent the command,
//! its variables and its streams. So a container can come up while the gateway does, no variable shows in
//! `docker inspect`, and no byte of the program's passes through the engine.

mod folder;
mod life;
mod own_binary;
#[cfg(test)]
mod tests;
mod view;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use folder::Folder;
use ic_config::Environment;
use ic_docker::{Engine, Image, Limits, Mount, Spec};
use ic_sandbox::{BRIDGE_FLAG, Contained, Expect, Guard, Launch, Network};
use life::Life;
use nix::unistd::{getegid, geteuid};
use own_binary::OwnBinary;
use serde_json::{Value, json};
use tokio::net::UnixListener;
pub(crate) use view::View;

use crate::confine::{self, Keeper, Variables};
use crate::gateway::Gateway;
use crate::site::Site;

/// Where [`Container::files`] is mounted.
const FILES: &str = "/run/ic-gateway";
const BRIDGE_SOCKET: &str = "bridge.sock";
pub(crate) const HOME: &str = "/home/agent";
const MAX_PROCESSES: i64 = 4096;
/// For a container to come up, and for it to go once its program has ended.
const DEADLINE: Duration = Duration::from_secs(120);

/// The engine that `DOCKER_HOST` names, or the usual one.
pub(crate) async fn connect(site: &Site) -> Result<Engine, ic_docker::Error> {
    connect_in(&site.environment).await
}

pub(crate) async fn connect_in(environment: &Environment) -> Result<Engine, ic_docker::Error> {
    Engine::connect(&ic_docker::socket_path(|name| environment.get(name), Path::exists)?).await
}

/// What must be known before a container is made.
pub(crate) struct Plan {
    pub(crate) image: Image,
    /// For people who list containers, such as `agent codex` or `server github`.
    pub(crate) role: String,
    pub(crate) view: View,
    /// A folder of the host's to be `$HOME`.
    pub(crate) home: PathBuf,
}

/// What to run in it. Paths are the container's.
pub(crate) struct Program {
    pub(crate) command: Vec<String>,
    /// On top of the image's. One that names a path in a mounted folder of the host's is translated.
    pub(crate) variables: Variables,
    pub(crate) cwd: PathBuf,
    /// Pipes or a pseudo-terminal of our own, and never the user's: the container could reopen them.
    pub(crate) streams: [OwnedFd; 3],
    /// From the egress that [`Keeper::serve`] will be given.
    pub(crate) network: Network,
}

/// Dropping it removes the container in the background, which the gateway's shutdown waits for.
pub(crate) struct Container {
    gateway: Arc<Gateway>,
    folder: Arc<Folder>,
    /// Taken by the bridge's connection, so that nothing else in the container can pose as it.
    listener: Option<UnixListener>,
    bridge: Option<OwnedFd>,
    life: Life,
    image: Image,
    view: View,
    limits: Limits,
    own_command: Vec<String>,
}

impl Container {
    /// Returns at once. The engine creates and starts the container in the background.
    pub(crate) fn start(gateway: &Arc<Gateway>, engine: &Engine, plan: Plan) -> Result<Self> {
        let Plan { image, role, mut view, home } = plan;
        let own = OwnBinary::find(&gateway.site.executable)?;
        let folder =
            Arc::new(Folder::create(&gateway.site.home).context("cannot make the container's folder")?);
        let listener = folder.listen(BRIDGE_SOCKET).context("cannot make the container's socket")?;
        let user = if engine.is_rootless() { (0, 0) } else { (geteuid().as_raw(), getegid().as_raw()) };
        view.mounts.extend([Mount::read_only(folder.files(), FILES), Mount::writable(home, HOME)]);
        // A socket can be dialled even on a read-only mount.
        view.mask(&confine::real(engine.socket()));
        let etc = folder.write_etc(user, HOME)?;
        let limits = limits(gateway, engine);
        let bridge = format!("{BRIDGE_FLAG}{FILES}/{BRIDGE_SOCKET}");
        let spec = Spec {
            name: format!("ic-gateway-{}", folder.name()),
            owner: folder.owner(),
            role,
            image: image.id.clone(),
            command: own.command.iter().cloned().chain([bridge]).collect(),
            // The image's libraries are for its own programs, which are given these again.
            variables: vec!["LD_PRELOAD=".into(), "LD_AUDIT=".into()],
            user,
            mounts: view.mounts.iter().cloned().chain(own.mounts).chain(etc).collect(),
            masked: view.paths(Expect::Masked),
            read_only: view.paths(Expect::ReadOnly),
            limits,
        };
        let life = Life::begin(gateway, engine.clone(), spec, folder.clone());
        let (gateway, listener) = (gateway.clone(), Some(listener));
        let own_command = own.command;
        Ok(Self { gateway, folder, listener, bridge: None, life, image, view, limits, own_command })
    }

    /// A folder that the container can read and not write, for certificates and generated files.
    pub(crate) fn files(&self) -> PathBuf {
        self.folder.files()
    }

    /// Where to bind a socket for the program, and its path inside. The bridge checks that it answers.
    pub(crate) fn offer_socket(&mut self, name: &str) -> (PathBuf, PathBuf) {
        let inside = Path::new(FILES).join(name);
        self.view.expected.push((inside.clone(), Expect::Answers));
        (self.folder.short_path(name), inside)
    }

    pub(crate) fn guard(&self) -> Guard {
        self.view.guard.clone()
    }

    /// Runs this executable inside. Its arguments follow.
    pub(crate) fn own_command(&self) -> &[String] {
        &self.own_command
    }

    /// What the container calls a path of the host's, if it is mounted.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        self.view.inside(path)
    }

    /// For the audit log.
    pub(crate) fn describe(&self) -> Value {
        json!({
            "name": format!("ic-gateway-{}", self.folder.name()),
            "image": self.image.name,
            "imageId": self.image.id,
            "memoryBytes": self.limits.memory_bytes,
            "cpus": self.limits.cpus,
            "processes": self.limits.processes,
        })
    }

    /// Waits for the bridge, which checks the isolation and then starts the program. Call it once.
    pub(crate) async fn run(&mut self, program: Program) -> Result<Keeper> {
        let Program { command, variables, cwd, streams, network } = program;
        let (name, args) = command.split_first().context("the image has no command, and none was given")?;
        let launch = Launch {
            program: name.into(),
            args: args.iter().map(Into::into).collect(),
            env: confine::to_env(self.environment(variables)),
            cwd,
            confinement: None,
        };
        let View { guard, hidden, read_only, expected, .. } = self.view.clone();
        let contained = Contained { launch, network, guard, hidden, read_only, expected };
        self.come_up().await?;
        let bridge = self.bridge.take().context("the container has run a program already")?;
        let started = async {
            let keeper = Keeper::new(contained.hand_to(bridge, streams)?)?;
            keeper.started().await.map_err(|reason| anyhow!(self.gateway.sanitise(&reason)))?;
            Ok(keeper)
        };
        tokio::time::timeout(DEADLINE, started).await.context("the program did not start")?
    }

    /// The wait with which [`Container::run`] begins. If this is cancelled, no program has run.
    pub(crate) async fn come_up(&mut self) -> Result<()> {
        if let Some(listener) = self.listener.take() {
            let accepted = tokio::time::timeout(DEADLINE, self.accept_bridge(listener)).await;
            self.bridge = Some(accepted.context("the container did not come up")??);
        }
        Ok(())
    }

    async fn accept_bridge(&mut self, listener: UnixListener) -> Result<OwnedFd> {
        tokio::select! {
            accepted = listener.accept() => Ok(accepted?.0.into_std()?.into()),
            ended = self.life.ended() => {
                let (exit, words) = ended?;
                self.check_memory(exit)?;
                bail!("the gateway's own executable cannot run in `{}`: {words}", self.image.name)
            }
        }
    }

    fn environment(&self, given: Variables) -> Variables {
        let mut variables: Variables = self.image.variables.iter().cloned().collect();
        variables.extend(
            [("HOME", HOME), ("USER", folder::USER)].map(|(name, value)| (name.into(), value.into())),
        );
        // Loopback is the container's own, apart from the addresses that the gateway answers on there.
        variables
            .extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost,127.0.0.1,::1".into())));
        variables.extend(given.into_iter().map(|(name, value)| {
            // A path that keeps its place keeps its spelling, such as a slash at its end.
            let moved = self.inside(value.as_ref()).filter(|path| path.as_path() != Path::new(&value));
            (name, moved.map_or(value, |path| path.display().to_string()))
        }));
        variables
    }

    /// Call this once the keeper has ended. It gives the program's code when the container is gone.
    pub(crate) async fn finish(&mut self) -> Result<i32> {
        let ended = tokio::time::timeout(DEADLINE, self.life.ended()).await;
        let (exit, _) = ended.context("the container did not stop")??;
        self.check_memory(exit).map(|()| exit.code)
    }

    /// Kills it if it still runs, and returns when it is gone.
    pub(crate) async fn remove(mut self) {
        self.life.end().await;
    }

    fn check_memory(&self, exit: ic_docker::Exit) -> Result<()> {
        const KILLED: i32 = 128 + nix::libc::SIGKILL;
        let limit =
            self.limits.memory_bytes.map_or("all the memory".into(), |bytes| format!("{} MiB", bytes >> 20));
        let fix =
            format!("raise `dockerResources.memoryMb` in {}", self.gateway.site.home.config_file().display());
        match exit.out_of_memory {
            true if exit.code == KILLED => bail!("the container was killed for using {limit}; {fix}"),
            true => tracing::warn!("a process in the container was killed when it had used {limit}; {fix}"),
            false => {}
        }
        Ok(())
    }
}

fn limits(gateway: &Gateway, engine: &Engine) -> Limits {
    let resources = gateway.loaded().settings.docker_resources;
    let wanted = Limits {
        memory_bytes: resources.memory_mb.map(|megabytes| i64::from(megabytes) << 20),
        cpus: resources.cpus,
        processes: Some(MAX_PROCESSES),
    };
    let limits = engine.enforceable(wanted);
    let lost = [
        ("memory", wanted.memory_bytes.is_some() && limits.memory_bytes.is_none()),
        ("CPU", wanted.cpus.is_some() && limits.cpus.is_none()),
        ("processes", limits.processes.is_none()),
    ];
    let lost: Vec<_> = lost.into_iter().filter_map(|(name, is_lost)| is_lost.then_some(name)).collect();
    if !lost.is_empty() {
        tracing::warn!("this Docker engine cannot limit a container's {}", lost.join(", "));
    }
    limits
}
