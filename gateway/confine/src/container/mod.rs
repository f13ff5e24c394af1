//! Runs a command in a container that has no network, with this executable as the bridge to its egress.
//!
//! The container starts with no knowledge of the command. The bridge dials a socket, and is sent the command,
//! its variables and its streams. So a container can come up while the gateway does, no variable shows in
//! `docker inspect`, and no byte of the program's passes through the engine.

mod folder;
mod lifecycle;
pub(crate) mod mounts;
mod own_binary;
#[cfg(test)]
mod tests;
pub(crate) mod view;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ic_config::Environment;
use ic_docker::{Engine, Image, Limits, Mount, Spec};
use ic_sandbox::{BRIDGE_FLAG, Contained, Expect, Guard, Launch, Network};
use ic_session::{ContainerFacts, Session};
use nix::unistd::{getegid, geteuid};
use tokio::net::UnixListener;

use self::folder::ContainerFolder;
use self::lifecycle::Lifecycle;
use self::own_binary::OwnBinary;
use self::view::ContainerView;
use crate::keeper::Keeper;
use crate::reach::real_path;
use crate::variables::{Variables, no_proxy_for_loopback, to_env};

/// Where [`Container::files`] is mounted.
const FILES: &str = "/run/ic-gateway";
pub(crate) const BRIDGE_SOCKET: &str = "bridge.sock";
pub const CONTAINER_HOME: &str = "/home/agent";
const MAX_PROCESSES: i64 = 4096;
/// For a container to come up, and for it to go once its program has ended.
const DEADLINE: Duration = Duration::from_secs(120);

/// The engine that `DOCKER_HOST` names, or the usual one.
pub async fn connect_to_engine(environment: &Environment) -> Result<Engine, ic_docker::Error> {
    Engine::connect(&ic_docker::socket_path(|name| environment.get(name), Path::exists)?).await
}

/// What must be known before a container is made.
pub struct ContainerPlan {
    pub image: Image,
    /// For people who list containers, such as `agent codex` or `server github`.
    pub role: String,
    pub view: ContainerView,
    /// A folder of the host's to be `$HOME`.
    pub home: PathBuf,
}

/// What to run in it. Paths are the container's.
pub struct ContainedProgram {
    pub command: Vec<String>,
    /// On top of the image's. One that names a path in a mounted folder of the host's is translated.
    pub variables: Variables,
    pub cwd: PathBuf,
    /// Pipes or a pseudo-terminal of our own, and never the user's: the container could reopen them.
    pub streams: [OwnedFd; 3],
    /// From the program's egress.
    pub network: Network,
    /// Ports can be published, and the host's can be asked for.
    pub shares_ports: bool,
}

/// Dropping it removes the container in the background, which the gateway's shutdown waits for.
pub struct Container {
    session: Arc<Session>,
    folder: Arc<ContainerFolder>,
    /// It is closed after the first connection, so that nothing else in the container can pose as the bridge.
    listener: Option<UnixListener>,
    bridge: Option<OwnedFd>,
    lifecycle: Lifecycle,
    image: Image,
    view: ContainerView,
    limits: Limits,
    own_command: Vec<String>,
}

impl Container {
    /// The engine creates and starts the container in the background.
    pub async fn start(session: &Arc<Session>, engine: &Engine, plan: ContainerPlan) -> Result<Self> {
        let ContainerPlan { image, role, mut view, home } = plan;
        let own = OwnBinary::find(&session.location.executable).await?;
        let folder = Arc::new(
            ContainerFolder::create(&session.location.home).context("cannot make the container's folder")?,
        );
        let listener = folder.listen(BRIDGE_SOCKET).context("cannot make the container's socket")?;
        let user = if engine.is_rootless() { (0, 0) } else { (geteuid().as_raw(), getegid().as_raw()) };
        view.mounts.extend([Mount::read_only(folder.files(), FILES), Mount::writable(home, CONTAINER_HOME)]);
        // A socket can be dialled even on a read-only mount.
        view.mask(&real_path(engine.socket()));
        let etc = folder.write_etc(user, CONTAINER_HOME)?;
        let limits = limits(session, engine);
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
        let lifecycle = Lifecycle::begin(session, engine.clone(), spec, folder.clone());
        let (session, listener) = (session.clone(), Some(listener));
        let own_command = own.command;
        Ok(Self { session, folder, listener, bridge: None, lifecycle, image, view, limits, own_command })
    }

    /// A folder that the container can read and not write, for certificates and generated files.
    pub fn files(&self) -> PathBuf {
        self.folder.files()
    }

    /// Where to bind a socket for the program, and its path inside. The bridge checks that it answers.
    pub fn offer_socket(&mut self, name: &str) -> (PathBuf, PathBuf) {
        let inside = Path::new(FILES).join(name);
        self.view.expected.push((inside.clone(), Expect::Answers));
        (self.folder.short_path(name), inside)
    }

    pub fn guard(&self) -> Guard {
        self.view.guard.clone()
    }

    /// Runs this executable inside. Its arguments follow.
    pub fn own_command(&self) -> &[String] {
        &self.own_command
    }

    /// What the container calls a path of the host's, if it is mounted.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        self.view.inside(path)
    }

    /// For the audit log.
    pub fn facts(&self) -> ContainerFacts {
        let Limits { memory_bytes, cpus, processes } = self.limits;
        let (image, image_id) = (self.image.name.clone(), self.image.id.clone());
        ContainerFacts {
            name: format!("ic-gateway-{}", self.folder.name()),
            image,
            image_id,
            memory_bytes,
            cpus,
            processes,
        }
    }

    /// Waits for the bridge, which checks the isolation and then starts the program. Call it once.
    pub async fn run(&mut self, program: ContainedProgram) -> Result<Keeper> {
        let ContainedProgram { command, variables, cwd, streams, network, shares_ports } = program;
        let (name, args) = command.split_first().context("the image has no command, and none was given")?;
        let launch = Launch {
            program: name.into(),
            args: args.iter().map(Into::into).collect(),
            env: to_env(self.environment(variables)),
            cwd,
            confinement: None,
        };
        let ContainerView { guard, hidden, read_only, expected, .. } = self.view.clone();
        let contained = Contained { launch, network, shares_ports, guard, hidden, read_only, expected };
        self.come_up().await?;
        let bridge = self.bridge.take().context("the container has run a program already")?;
        let started = async {
            let keeper = Keeper::new(contained.hand_to(bridge, streams)?)?;
            keeper.started().await.map_err(|reason| anyhow!(self.session.sanitise(&reason.to_string())))?;
            Ok(keeper)
        };
        tokio::time::timeout(DEADLINE, started).await.context("the program did not start")?
    }

    /// Waits until the bridge has connected. [`Container::run`] begins with this. If it is cancelled, no program has run.
    pub async fn come_up(&mut self) -> Result<()> {
        if let Some(listener) = self.listener.take() {
            let accepted = tokio::time::timeout(DEADLINE, self.accept_bridge(listener)).await;
            self.bridge = Some(accepted.context("the container did not come up")??);
        }
        Ok(())
    }

    async fn accept_bridge(&mut self, listener: UnixListener) -> Result<OwnedFd> {
        tokio::select! {
            accepted = listener.accept() => Ok(accepted?.0.into_std()?.into()),
            ended = self.lifecycle.ended() => {
                let (exit, words) = ended?;
                self.check_memory(exit)?;
                bail!("the gateway's own executable cannot run in `{}`: {words}", self.image.name)
            }
        }
    }

    fn environment(&self, given: Variables) -> Variables {
        let mut variables: Variables = self.image.variables.iter().cloned().collect();
        variables.extend(
            [("HOME", CONTAINER_HOME), ("USER", folder::USER)]
                .map(|(name, value)| (name.into(), value.into())),
        );
        variables.extend(no_proxy_for_loopback());
        variables.extend(given.into_iter().map(|(name, value)| {
            // A path that keeps its place keeps its spelling, such as a slash at its end.
            let moved = self.inside(value.as_ref()).filter(|path| path.as_path() != Path::new(&value));
            (name, moved.map_or(value, |path| path.display().to_string()))
        }));
        variables
    }

    /// Call this once the keeper has ended. It gives the program's code when the container is gone.
    pub async fn finish(&mut self) -> Result<i32> {
        let ended = tokio::time::timeout(DEADLINE, self.lifecycle.ended()).await;
        let (exit, _) = ended.context("the container did not stop")??;
        self.check_memory(exit).map(|()| exit.code)
    }

    /// Kills it if it still runs, and returns when it is gone.
    pub async fn remove(mut self) {
        self.lifecycle.end().await;
    }

    fn check_memory(&self, exit: ic_docker::Exit) -> Result<()> {
        const KILLED: i32 = 128 + nix::libc::SIGKILL;
        let limit =
            self.limits.memory_bytes.map_or("all the memory".into(), |bytes| format!("{} MiB", bytes >> 20));
        let fix = format!(
            "raise `dockerResources.memoryMb` in {}",
            self.session.location.home.config_file().display()
        );
        match exit.out_of_memory {
            true if exit.code == KILLED => bail!("the container was killed for using {limit}; {fix}"),
            true => tracing::warn!("a process in the container was killed when it had used {limit}; {fix}"),
            false => {}
        }
        Ok(())
    }
}

fn limits(session: &Session, engine: &Engine) -> Limits {
    let resources = session.configuration().settings.docker_resources;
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
