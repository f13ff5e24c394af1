//! The keeper as the first process of a container. When it exits, the kernel kills all the others.

mod check;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, exit};
use std::time::Duration;

use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};

use super::keeper::{WATCHED, in_memory, serve, watch_signals};
use super::namespace::InnerNetwork;
use super::start::{PROXY_VARIABLES, Running};
use super::{Channel, Context, privileges, sys};
use crate::control::{Notice, Order};
use crate::{Contained, Enforced, START_FAILED};

/// The gateway may start a container first, and then wait for a registry or a person.
const ORDER_WAIT: Duration = Duration::from_secs(600);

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
        // The engine keeps this for the gateway to ask for.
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
    let Contained { launch, network, expected } =
        serde_json::from_reader(io::BufReader::new(File::from(receive()?)))?;
    let (stdin, stdout, stderr) = (receive()?, receive()?, receive()?);
    check::isolation(&expected).context("the container is not isolated")?;
    let network = InnerNetwork::open(&network)?;
    let signals = watch_signals(&WATCHED)?;
    std::env::set_current_dir(&launch.cwd).context(format_args!("cannot enter {}", launch.cwd.display()))?;

    let mut command = Command::new(&launch.program);
    command.args(&launch.args).env_clear().envs(launch.env).stdin(stdin).stdout(stdout).stderr(stderr);
    if let Some(proxy) = network.proxy() {
        command.envs(PROXY_VARIABLES.map(|name| (name, format!("http://{proxy}"))));
    }
    sys::start_own_session(&mut command);
    let spawned = command.spawn().map(|child| Pid::from_child(&child));
    // Our copies of the streams go with it, so that the program's closing them is seen.
    drop(command);
    let child = spawned.context(format_args!("the image cannot run `{}`", launch.program.display()))?;
    privileges::allow_many_files()?;
    control.send(&Notice::Started(Enforced::default()), None)?;
    serve(control, &signals, Running::beside(child, network))
}
