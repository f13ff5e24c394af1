//! The keeper process: starts the program, serves it, and ends its tree.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::signalfd::SignalFd;
use rustix::process::{Signal, getpid, ioctl_tiocsctty, set_child_subreaper, setsid};

use super::broker::Broker;
use super::channel::{read_back, wait_for_any};

use super::program::release_streams;
use super::signals::{KEEPER_SIGNALS, watch_signals};
use super::start::{self, RunningProgram};
use super::{Channel, Context, sys, tree};
use crate::messages::{Notice, Order};
use crate::{Answer, Launch};

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

pub(super) fn keep(control: &Channel) -> io::Result<i32> {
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
    let signals = watch_signals(&KEEPER_SIGNALS)?;
    let (running, enforced) = start::start(&launch, control)?;
    release_streams()?;
    control.send(&Notice::from(enforced), None)?;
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

/// Serves the program until it ends or must be killed, and returns the exit code. The caller then kills the tree.
pub(super) fn serve(control: &Channel, signals: &SignalFd, mut running: RunningProgram) -> io::Result<i32> {
    let killed = 128 + Signal::KILL.as_raw();
    let mut deadline: Option<Instant> = None;
    let mut code = None;
    loop {
        let mut watched = vec![control.as_fd(), signals.as_fd()];
        watched.extend(running.broker.iter().flat_map(Broker::watched));

        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Ok(code.unwrap_or(killed));
        }
        let tick = running.broker.as_ref().and_then(Broker::next_poll);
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
                (Ok(Some((Order::Loopback(address, is_open), _))), Some(broker)) => {
                    broker.take_loopback_answer(address, is_open)
                }
                (Ok(Some((Order::Dial(port), Some(reply)))), Some(broker)) => {
                    broker.dial(port, &Channel(reply))
                }
                (Ok(Some((Order::Terminate, _))), _) => terminate = true,
                (Ok(Some(_)), _) => {}
                (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => break,
                _ => return Ok(code.unwrap_or(killed)),
            }
        }
        if let Some(broker) = &mut running.broker {
            broker.serve(&ready[2..]);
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
