//! Runs this executable again as a keeper, and recognises such a run when it begins.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, exit};

use super::keeper::keep;
use super::{Channel, bridge, in_memory, sys, tree};
use crate::messages::{Notice, Order};
use crate::{BRIDGE_FLAG, Launch, START_FAILED};

const KEEPER_FLAG: &str = "--ic-sandbox-keeper=";
/// Makes this executable exit at once, so that a probe has something to run.
pub(crate) const PROBE_FLAG: &str = "--ic-sandbox-probe";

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
