//! Limits of `docs/reference/limits.md`, each tried at its value and one past it. The gateway's memory is capped, and
//! the harness gives every wait a deadline.

mod approvals;
mod calls;
mod confined;
mod files;
mod health;
mod lists;
mod lock;
mod messages;
mod network;
mod replays;
mod waits;

use std::process::Command;

use crate::harness::{Client, Era, Reply, World, assert_contains, finish};

const MEMORY_CAP_KIB: usize = 1 << 20;

/// The error is the text of the refusal.
pub(crate) type Outcome = Result<(), String>;

/// `attempt` passes at `limit`, and one past it fails with `refusal` in its message.
#[track_caller]
pub(crate) fn edge(limit: usize, refusal: &str, mut attempt: impl FnMut(usize) -> Outcome) {
    if let Err(said) = attempt(limit) {
        panic!("{limit} is refused: {said:.2000}");
    }
    let Err(said) = attempt(limit + 1) else { panic!("{} passes", limit + 1) };
    assert_contains(&said, refusal);
}

/// The same, for a limit on how many may pile up. `add` is given a new number each time.
#[track_caller]
fn fill(limit: usize, refusal: &str, mut add: impl FnMut(usize) -> Outcome) {
    let mut numbers = 1..;
    edge(limit, refusal, |last| {
        let count = if last == limit { limit } else { 1 };
        numbers.by_ref().take(count).try_for_each(&mut add)
    });
}

pub(crate) fn passes_if(passed: bool, said: impl Into<String>) -> Outcome {
    if passed { Ok(()) } else { Err(said.into()) }
}

fn answered(reply: Reply) -> Outcome {
    passes_if(!reply.failed(), reply.line)
}

/// The same command under the cap, which its children inherit.
fn capped(command: &Command) -> Command {
    capped_after(":", command)
}

/// The same, once a shell has run `setup`.
fn capped_after(setup: &str, command: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!(r#"ulimit -d {MEMORY_CAP_KIB} && {setup} && exec "$@""#)).arg("sh");
    shell.arg(command.get_program()).args(command.get_args());
    shell.current_dir(command.get_current_dir().unwrap()).env_clear();
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}

pub(crate) fn succeeds(command: &Command) -> Outcome {
    let finished = finish(&mut capped(command), "");
    passes_if(finished.code == Some(0), finished.stdout + &finished.stderr)
}

/// A client that has sent nothing yet, of a gateway that allows what it can.
fn spawn(world: &World, era: Era, flags: &[&str]) -> Client {
    let mut command = world.configured(&["serve", "--approvals=deny", "--policy=allow-all"]);
    Client::spawn(&mut capped(command.args(flags)), era)
}

fn serve(world: &World, era: Era) -> Client {
    spawn(world, era, &[]).opened()
}

/// `text` with its `@` replaced by as many letters as make it `bytes` long.
pub(crate) fn padded(text: &str, bytes: usize) -> String {
    text.replace('@', &"x".repeat(bytes + 1 - text.len()))
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn the_cap_stops_a_program_that_takes_more() {
    let mut command = Command::new("/bin/dd");
    command.current_dir("/").args(["if=/dev/null", "of=/dev/null", "count=1", "conv=swab"]);
    command.arg(format!("bs={MEMORY_CAP_KIB}K"));
    finish(&mut command, "").expect_code(0);
    assert_contains(&succeeds(&command).unwrap_err(), "memory");
}
