//! Starts the program in the best tier that works, and learns whether it ran.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::SigSet;
use rustix::process::{Pid, Signal, set_parent_process_death_signal, setsid};
use serde::{Deserialize, Serialize};

use super::broker::{self, Broker, Tether, View};
use super::filter::Shape;
use super::plan::Plan;
use super::{Channel, Context, gaps, namespace, privileges, ruleset, sys, tree};
use crate::{Confinement, Enforced, Guard, Launch, Network, START_FAILED, Tier};

/// How long one step of a start may take.
pub(super) const STEP_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
const NAMESPACE_FIX: &str = "allow unprivileged user namespaces (on Ubuntu, with an AppArmor profile that grants this program `userns`), or use the `landlock` tier";
const ONLY_OUTER: &str = "it runs inside another of the gateway's sandboxes, and only that one confines it";

pub(super) struct Running<'a> {
    /// The process whose exit code is the program's.
    pub(super) child: Pid,
    pub(super) broker: Option<Broker<'a>>,
    /// Only a bridge serves one itself.
    pub(super) network: Option<namespace::InnerNetwork>,
    init: Option<namespace::Gate>,
}

impl<'a> Running<'a> {
    /// A program that shares the keeper's own namespaces, in a container.
    pub(super) fn beside(child: Pid, broker: Broker<'a>, network: namespace::InnerNetwork) -> Self {
        Self { child, broker: Some(broker), network: Some(network), init: None }
    }

    /// Lets connections be reported, now that the start has been.
    pub(super) fn announce(&self) {
        self.init.iter().for_each(namespace::Gate::open);
    }
}

/// What a starting child tells the keeper.
#[derive(Serialize, Deserialize)]
pub(super) enum Progress {
    /// Every layer is in force. The seccomp listener, if there is one, travels beside this.
    Ready,
    NoNamespaces(String),
    Failed(String),
}

/// Everything that a child needs to confine itself.
#[derive(Clone, Copy)]
pub(super) struct Jail<'a> {
    pub(super) confinement: &'a Confinement,
    pub(super) plan: &'a Plan,
    pub(super) shape: Shape,
    pub(super) proxy: Option<SocketAddr>,
}

enum Outcome {
    Ran { listener: Option<OwnedFd> },
    NoNamespaces(String),
}

pub(super) fn start<'a>(launch: &Launch, control: &'a Channel) -> io::Result<(Running<'a>, Enforced)> {
    // A guarding keeper outside opens every file, and would not obey a second sandbox's rules.
    let Some(confinement) = launch.confinement.as_ref().filter(|_| !sys::is_guarded()) else {
        let gaps = Vec::from_iter(launch.confinement.as_ref().map(|_| ONLY_OUTER.into()));
        let (child, _) = start_directly(launch, None)?;
        let running = Running { child, broker: None, network: None, init: None };
        return Ok((running, Enforced { gaps, ..Enforced::default() }));
    };
    let abi = ruleset::usable_abi(confinement.abi_cap)?;
    let plan = Plan::new(confinement)?;
    let is_needed = |guard: &&Guard| **guard != Guard::default() || plan.beyond_landlock().next().is_some();
    let guard = confinement.guard.as_ref().filter(is_needed);
    let jail = |tier| Jail {
        confinement,
        plan: &plan,
        proxy: None,
        shape: Shape {
            tier,
            abi,
            keep_terminal: confinement.keep_terminal,
            brokers_moves: abi < ruleset::ABI_MOVE
                || tier == Tier::Namespaces && namespace::splits_writable(&plan),
            brokers_approvals: !plan.approved.is_empty(),
            guards_files: guard.is_some(),
        },
    };

    let mut started = None;
    if confinement.tier != Tier::Landlock {
        let jail = jail(Tier::Namespaces);
        let (progress, theirs) = Channel::pair()?;
        let reason = match namespace::start_init(launch, jail, theirs, control) {
            Err(error) => Some(error.to_string()),
            Ok((child, gate)) => match await_program(&progress)? {
                Outcome::NoNamespaces(reason) => Some(reason),
                Outcome::Ran { listener } => {
                    started = Some((jail.shape, child, listener, Some(gate), None));
                    None
                }
            },
        };
        if let Some(reason) = reason {
            tree::kill_all();
            if confinement.tier == Tier::Namespaces {
                return Err(io::Error::other(format!(
                    "namespaces do not work here ({reason}): {NAMESPACE_FIX}"
                )));
            }
        }
    }
    let (shape, child, listener, init, tether) = match started {
        Some(started) => started,
        None => {
            gaps::refuse_exposure(&plan, &confinement.must_hide)?;
            let tether = match &confinement.network {
                Network::None => None,
                Network::Proxied { loopback_addresses, .. } => Some(Tether::open(loopback_addresses)?),
            };
            let jail = Jail { proxy: tether.as_ref().map(Tether::address), ..jail(Tier::Landlock) };
            let (child, listener) = start_directly(launch, Some(jail))?;
            (jail.shape, child, listener, None, tether)
        }
    };
    privileges::drop_for_keeper()?;
    privileges::allow_many_files()?;
    let enforced =
        Enforced { tier: Some(shape.tier), abi, gaps: gaps::describe(&plan, shape, listener.is_some()) };
    let guarding = guard.map(|guard| {
        broker::check_memory_access(child)?;
        let view = if init.is_some() { View::of_namespaces(child) } else { View::shared() };
        io::Result::Ok(broker::Guarding::new(guard.clone(), view?))
    });
    let guarding = guarding.transpose()?;
    let broker = listener.map(|listener| Broker::new(listener, plan, shape.tier, tether, guarding, control));
    let broker = broker.transpose()?;
    Ok((Running { child, broker, network: None, init }, enforced))
}

fn start_directly(launch: &Launch, jail: Option<Jail>) -> io::Result<(Pid, Option<OwnedFd>)> {
    let (progress, theirs) = Channel::pair()?;
    let child = fork_program(launch, jail, theirs)?;
    match await_program(&progress)? {
        Outcome::Ran { listener } => Ok((child, listener)),
        Outcome::NoNamespaces(reason) => Err(io::Error::other(reason)),
    }
}

/// The channel closes on `exec`, so silence after `Ready` means that the program runs.
fn await_program(progress: &Channel) -> io::Result<Outcome> {
    let mut outcome = Err(io::Error::other("the sandbox died while it was being set up"));
    loop {
        progress.wait(STEP_TIMEOUT).context("the sandbox did not start")?;
        match progress.try_recv()? {
            Some((Progress::Ready, listener)) => outcome = Ok(Outcome::Ran { listener }),
            Some((Progress::NoNamespaces(reason), _)) => return Ok(Outcome::NoNamespaces(reason)),
            Some((Progress::Failed(reason), _)) => return Err(io::Error::other(reason)),
            None => return outcome,
        }
    }
}

pub(super) fn fork_program(launch: &Launch, jail: Option<Jail>, progress: Channel) -> io::Result<Pid> {
    sys::fork(0, move || {
        let Err(error) = become_program(launch, jail, &progress);
        let _ = progress.send(&Progress::Failed(format!("{:.8192}", error.to_string())), None);
        START_FAILED
    })
    .context("cannot start a process")
}

fn become_program(launch: &Launch, jail: Option<Jail>, progress: &Channel) -> io::Result<Infallible> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if !launch.confinement.as_ref().is_some_and(|confinement| confinement.keep_terminal) {
        setsid()?;
    }
    SigSet::empty().thread_set_mask()?;
    std::env::set_current_dir(&launch.cwd).context(format_args!("cannot enter {}", launch.cwd.display()))?;

    let mut command = Command::new(&launch.program);
    command.args(&launch.args).env_clear().envs(launch.env.iter().cloned());
    let mut listener = None;
    if let Some(Jail { confinement, plan, shape, proxy }) = jail {
        if let Some(proxy) = proxy {
            command.envs(PROXY_VARIABLES.map(|name| (name, format!("http://{proxy}"))));
            if shape.tier == Tier::Landlock {
                command.env("NODE_USE_ENV_PROXY", "1");
            }
        }
        privileges::drop_for_program().context("cannot drop privileges")?;
        ruleset::enforce(plan, shape.tier, shape.abi).context("cannot apply Landlock")?;
        // From here to `exec`, no call may notify: the keeper is not yet answering.
        listener = shape.install().context("cannot apply seccomp")?;
        privileges::lower_limits(&confinement.limits).context("cannot set resource limits")?;
    }
    progress.send(&Progress::Ready, listener.as_ref().map(AsFd::as_fd))?;
    let error = command.exec();
    let unreachable = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied);
    let hint = if jail.is_some() && unreachable {
        " (it or its interpreter is missing, hidden or not executable)"
    } else {
        ""
    };
    Err(error).context(format_args!("cannot run `{}`{hint}", launch.program.display()))
}
