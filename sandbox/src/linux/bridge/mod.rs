//! The keeper as the first process of a container. When it exits, the kernel kills all the others.

mod check;

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, exit};
use std::time::Duration;

use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};

use super::broker::{self, Broker, GuardSetup, Loopback, ProgramView, SocketSetup};
use super::channel::{in_memory, read_back};
use super::filter::FilterOptions;
use super::keeper::serve;
use super::namespace::{InnerNetwork, NetworkRequests};
use super::plan::AccessPlan;
use super::program::PROXY_VARIABLES;
use super::signals::{KEEPER_SIGNALS, watch_signals};
use super::start::RunningProgram;
use super::{Channel, Context, privileges, sys};
use crate::messages::{Notice, Order};
use crate::{Confinement, Contained, Enforced, START_FAILED, Tier};

/// How long the bridge waits for its instructions. The gateway may start the container first, and then wait for a
/// registry or a person.
const ORDER_WAIT: Duration = Duration::from_secs(600);

/// The container stands in for the namespaces and for Landlock, so the filter only has to guard files and Unix sockets.
const FILTER: FilterOptions = FilterOptions {
    tier: Tier::Namespaces,
    abi: u8::MAX,
    keep_terminal: false,
    brokers_moves: false,
    brokers_approvals: false,
    guards_files: true,
    is_workstation: false,
    is_container: true,
};

/// Sends the instructions, then each stream, as the descriptor of one `Start`.
pub(crate) fn instruct(bridge: OwnedFd, contained: &Contained, streams: [OwnedFd; 3]) -> io::Result<Channel> {
    let channel = Channel(bridge);
    for descriptor in std::iter::once(in_memory(contained)?.into()).chain(streams) {
        channel.send(&Order::Start, Some(descriptor.as_fd()))?;
    }
    Ok(channel)
}

pub(super) fn run(socket: &str) -> ! {
    let control = Channel::connect(socket).unwrap_or_else(|error| {
        // This goes to the container's log, from which the gateway reads it.
        let _ = writeln!(io::stderr(), "the gateway's socket does not answer: {error}");
        exit(START_FAILED)
    });
    exit(bridge(&control).unwrap_or_else(|error| {
        let _ = control.send(&Notice::Failed(format!("{:.8192}", error.to_string())), None);
        START_FAILED
    }))
}

fn bridge(control: &Channel) -> io::Result<i32> {
    // The program has our user id, and could otherwise trace us and so outlive the gateway.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(c"ic-bridge")?;
    let receive = || {
        control.wait(ORDER_WAIT)?;
        match control.try_recv()? {
            Some((Order::Start, Some(descriptor))) => Ok(descriptor),
            _ => Err(io::Error::other("the bridge was given nothing to run")),
        }
    };
    let Contained { launch, network, shares_ports, guard, hidden, read_only, expected } =
        read_back(receive()?)?;
    let (stdin, stdout, stderr) = (receive()?, receive()?, receive()?);
    check::isolation(&expected).context("the container is not isolated")?;
    let mut network = InnerNetwork::open(&network)?;
    let signals = watch_signals(&KEEPER_SIGNALS)?;
    std::env::set_current_dir(&launch.cwd).context(format_args!("cannot enter {}", launch.cwd.display()))?;

    let mut command = Command::new(&launch.program);
    command.args(&launch.args).env_clear().envs(launch.env).stdin(stdin).stdout(stdout).stderr(stderr);
    if let Some(proxy) = network.proxy() {
        command.envs(PROXY_VARIABLES.map(|name| (name, format!("http://{proxy}"))));
    }
    let filter = FilterOptions { is_workstation: shares_ports, ..FILTER };
    let (progress, theirs) = Channel::pair()?;
    sys::start_own_session(&mut command, move || {
        theirs.send(&(), filter.install()?.as_ref().map(AsFd::as_fd))
    });
    let spawned = command.spawn().map(|child| Pid::from_child(&child));
    // This closes our copies of the streams, so that the other end notices when the program closes its own.
    drop(command);
    let child = spawned.context(format_args!("the image cannot run `{}`", launch.program.display()))?;
    privileges::allow_many_files()?;
    let Some(((), Some(listener))) = progress.try_recv()? else {
        return Err(io::Error::other("the program's system calls cannot be guarded"));
    };
    broker::check_memory_access(child)?;
    let guard_setup = Some(GuardSetup::new(guard, ProgramView::shared(None)?));
    // All else is left to the engine's mounts.
    let all = Confinement { write: vec!["/".into()], keep_terminal: true, ..Confinement::default() };
    let plan = AccessPlan::new(&Confinement { hidden, read_only, ..all })?;
    let (requests, theirs) = Channel::pair()?;
    let loopback = Channel(requests.0.try_clone()?);
    let loopback = shares_ports.then(|| Loopback::in_namespace(NetworkRequests(loopback), "self".into()));
    let broker =
        Broker::new(listener, plan, filter, SocketSetup { proxied: None, loopback }, guard_setup, control)?;
    control.send(&Notice::from(Enforced::default()), None)?;
    let to_gateway = Channel(control.0.try_clone()?);
    std::thread::Builder::new().spawn(move || network.serve_until(None, &theirs, &to_gateway))?;
    serve(control, &signals, RunningProgram::in_container(child, broker))
}
