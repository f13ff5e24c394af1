//! The keeper process: starts the program, serves it, and ends its tree.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, exit};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal as Watched};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{Signal, getpid, ioctl_tiocsctty, set_child_subreaper, setsid};

use super::broker::Broker;
use super::channel::{in_memory, read_back, wait_for_any};
use super::namespace::InnerNetwork;
use super::start::{self, Running};
use super::{Channel, Context, bridge, sys, tree};
use crate::control::{Notice, Order};
use crate::{Answer, BRIDGE_FLAG, Launch, START_FAILED};

const KEEPER_FLAG: &str = "--ic-sandbox-keeper=";
/// Makes this executable exit at once, so that a probe has something to run.
pub(crate) const PROBE_FLAG: &str = "--ic-sandbox-probe";
/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
pub(super) const WATCHED: [Watched; 5] =
    [Watched::SIGCHLD, Watched::SIGTERM, Watched::SIGHUP, Watched::SIGINT, Watched::SIGQUIT];

/// The launch travels over the channel, so that no secret shows in the keeper's arguments.
pub(crate) fn keeper_command(launch: &Launch) -> io::Result<(Command, Channel)> {
    let (ours, theirs) = Channel::pair()?;
    ours.send(&Order::Start, Some(in_memory(launch)?.as_fd()))?;

    let mut command = Command::new("/proc/self/exe");
    command.arg0("ic-keeper").arg(format!("{KEEPER_FLAG}{}", theirs.0.as_raw_fd())).env_clear();
    // These lead to the user's git settings, which say what the host executes.
    command.envs(ic_guarded::VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    sys::pass_descriptor(&mut command, theirs.0);
    Ok((command, ours))
}

/// Becomes a keeper and never returns, if this process was started as one.
///
/// Call it first in `main`, before any thread starts or any file is opened.
pub fn run_if_keeper() {
    let Some(flag) = std::env::args_os().nth(1) else { return };
    if flag == PROBE_FLAG {
        exit(0);
    }
    if let Some(socket) = flag.to_str().and_then(|flag| flag.strip_prefix(BRIDGE_FLAG)) {
        bridge::run(socket);
    }
    let Some(number) = flag.to_str().and_then(|flag| flag.strip_prefix(KEEPER_FLAG)) else { return };
    let Some(Ok(control)) = number.parse().ok().map(sys::adopt_descriptor) else { exit(START_FAILED) };
    let control = Channel(control);
    let code = keep(&control).unwrap_or_else(|error| {
        let _ = control.send(&Notice::Failed(error.to_string()), None);
        START_FAILED
    });
    tree::kill_all();
    exit(code)
}

fn keep(control: &Channel) -> io::Result<i32> {
    sys::close_inherited(&control.0).context("cannot list open files in /proc")?;
    let launch = receive_launch(control)?;
    rustix::thread::set_name(c"ic-keeper")?;
    sys::keep_exit_codes();
    set_child_subreaper(Some(getpid()))?;
    let (keeps_terminal, owns_terminal) =
        launch.confinement.as_ref().map(|it| (it.keep_terminal, it.own_terminal)).unwrap_or_default();
    if !keeps_terminal || owns_terminal {
        setsid().context("cannot start a session")?;
    }
    if owns_terminal {
        ioctl_tiocsctty(io::stdin()).context("cannot take the terminal")?;
    }
    let signals = watch_signals(&WATCHED)?;
    let (running, enforced) = start::start(&launch, control)?;
    release_streams()?;
    control.send(&Notice::Started(enforced), None)?;
    running.announce();
    serve(control, &signals, running)
}

fn receive_launch(control: &Channel) -> io::Result<Launch> {
    let Some((Order::Start, Some(file))) = control.try_recv()? else {
        return Err(io::Error::other("the keeper was given nothing to run"));
    };
    let mut launch: Launch = read_back(file)?;
    // A relative path would start from our own folder, which lies beneath the sandbox's mounts.
    if launch.cwd.is_relative() {
        launch.cwd = std::env::current_dir()?.join(&launch.cwd);
    }
    Ok(launch)
}

pub(super) fn watch_signals(signals: &[Watched]) -> io::Result<SignalFd> {
    let set: SigSet = signals.iter().copied().collect();
    set.thread_block()?;
    Ok(SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?)
}

/// Leaves the standard streams to the program, so that its closing them is seen at the other end.
pub(super) fn release_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    Ok(nix::unistd::dup2_stderr(&null)?)
}

/// Returns the exit code, once the tree should be killed.
pub(super) fn serve(control: &Channel, signals: &SignalFd, mut running: Running) -> io::Result<i32> {
    let killed = 128 + Signal::KILL.as_raw();
    let mut deadline: Option<Instant> = None;
    let mut code = None;
    loop {
        let mut watched = vec![control.as_fd(), signals.as_fd()];
        watched.extend(running.broker.iter().flat_map(Broker::watched));
        let brokered = watched.len();
        watched.extend(running.network.iter().flat_map(InnerNetwork::watched));
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Ok(code.unwrap_or(killed));
        }
        let tick = running.broker.as_ref().and_then(Broker::next_look);
        let ready = wait_for_any(&watched, left.into_iter().chain(tick).min())?;

        // Orders come first, so that a permit is known before the call that needs it.
        let (mut terminate, mut interrupted) = (false, false);
        while !ready[0].is_empty() {
            match (control.try_recv::<Order>(), &mut running.broker) {
                (Ok(Some((Order::Signal(number), _))), _) => {
                    Signal::from_named_raw(number).into_iter().for_each(tree::signal_all);
                    interrupted = true;
                }
                (Ok(Some((Order::Answer(id), file))), Some(broker)) => {
                    broker.take_answer(id, file.and_then(|it| read_back(it).ok()).unwrap_or(Answer::Refuse));
                }
                (Ok(Some((Order::Permit(path), _))), Some(broker)) => broker.permit(path),
                (Ok(Some((Order::Revoke(path), _))), Some(broker)) => broker.revoke(&path),
                (Ok(Some((Order::Terminate, _))), _) => terminate = true,
                (Ok(Some(_)), _) => {}
                (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => break,
                _ => return Ok(code.unwrap_or(killed)),
            }
        }
        if let Some(broker) = &mut running.broker {
            broker.serve(&ready[2..brokered]);
        }
        if let Some(network) = &mut running.network {
            network.serve(&ready[brokered..], control);
        }
        if ready[1].is_empty() && !terminate && code.is_none() {
            continue;
        }
        while let Some(signal) = signals.read_signal()? {
            let number = signal.ssi_signo.cast_signed();
            // SIGINT and SIGQUIT come from a shared terminal, which sends them to the program too.
            terminate |= [libc::SIGTERM, libc::SIGHUP].contains(&number);
            interrupted |= number != libc::SIGCHLD;
        }
        code = code.or(tree::reap(running.child));
        if let Some(code) = code.filter(|_| deadline.is_none() || !tree::any_left()) {
            // The program's last write to a guarded file may still wait for an answer.
            tree::kill_all();
            if interrupted || !running.broker.as_mut().is_some_and(Broker::has_unsaved_files) {
                return Ok(code);
            }
        }
        if terminate && deadline.is_none() {
            tree::signal_all(Signal::TERM);
            deadline = Some(Instant::now() + GRACE);
        }
    }
}
