//! What the soak does to servers.

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::json;

use crate::call::{Answer, Call, Expected, Outcome, STEADY};
use crate::client::Client;
use crate::processes::{Process, descendants};
use crate::stage::Stage;
use crate::wait::wait_for;

const FLOOD_LINES: u32 = 5000;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// The server gets SIGKILL.
    Kill,
    /// The server's parent process gets SIGKILL.
    KillKeeper,
    /// It exits in the middle of a call.
    Crash,
    /// It is stopped until a call has timed out, and then answers what it was sent meanwhile.
    Stall,
    FloodStderr,
    FloodJunk,
    FloodLogs,
    FloodListChanges,
    FloodProgress,
    /// It answers requests that nobody made.
    FloodAnswers,
}

impl Fault {
    pub(crate) const ALL: [Self; 10] = [
        Self::Kill,
        Self::KillKeeper,
        Self::Crash,
        Self::Stall,
        Self::FloodStderr,
        Self::FloodJunk,
        Self::FloodLogs,
        Self::FloodListChanges,
        Self::FloodProgress,
        Self::FloodAnswers,
    ];

    /// A signal goes to every principal's instance of `victim`, and a call to that of `client`.
    pub(crate) async fn inflict(
        self,
        stage: &Stage,
        victim: &str,
        client: &mut Client,
        answers: &mut Vec<Answer>,
    ) -> Result<()> {
        wait_until_serving(victim, client, answers).await?;
        let print = |stream: &str, line: String| ("print", json!({stream: line, "times": FLOOD_LINES}));
        let notify = |method: &str, params| {
            print("stdout", json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string())
        };
        let (tool, arguments) = match self {
            Self::Kill => return kill(stage, victim, |server| server.id).await,
            Self::KillKeeper => return kill(stage, victim, |server| server.parent).await,
            Self::Stall => return stall(stage, victim, client, answers).await,
            Self::Crash => ("crash", json!({})),
            Self::FloodStderr => print("stderr", "grumble ".repeat(20)),
            Self::FloodJunk => print("stdout", "{this is not JSON".into()),
            Self::FloodLogs => notify("notifications/message", json!({"level": "error", "data": "noise"})),
            Self::FloodListChanges => notify("notifications/tools/list_changed", json!({})),
            Self::FloodProgress => ("sleep", json!({"ms": 0, "steps": FLOOD_LINES})),
            Self::FloodAnswers => {
                print("stdout", json!({"jsonrpc": "2.0", "id": 1, "result": {}}).to_string())
            }
        };
        client.call(Call::new(victim, tool, arguments, Expected::Either), answers).await.map(drop)
    }
}

/// Kills the `target` of each instance, and waits for the instances to end.
async fn kill(stage: &Stage, victim: &str, target: fn(&Process) -> Pid) -> Result<()> {
    let doomed = instances(stage, victim);
    ensure!(!doomed.is_empty(), "it has no process");
    let is_target = |process: &&Process| doomed.iter().any(|server| target(server) == process.id);
    descendants().iter().filter(is_target).for_each(|process| process.signal(Signal::SIGKILL));
    wait_for("it to die", async || {
        let lives = instances(stage, victim).iter().any(|now| doomed.iter().any(|old| old.id == now.id));
        Ok((!lives).then_some(()))
    })
    .await
}

async fn stall(stage: &Stage, victim: &str, client: &mut Client, answers: &mut Vec<Answer>) -> Result<()> {
    let signal = |signal| instances(stage, victim).iter().for_each(|process| process.signal(signal));
    wait_for("a call to time out", async || {
        signal(Signal::SIGSTOP);
        let answer = client.call(Call::echo(victim, Expected::Either), answers).await?;
        Ok((answer.outcome == Outcome::Failed).then_some(()))
    })
    .await?;
    client.call(Call::echo(STEADY, Expected::Success), answers).await?;
    signal(Signal::SIGCONT);
    Ok(())
}

pub(crate) async fn wait_until_serving(
    server: &str,
    client: &mut Client,
    answers: &mut Vec<Answer>,
) -> Result<()> {
    wait_for(&format!("`{server}` to serve"), async || {
        let answer = client.call(Call::echo(server, Expected::Either), answers).await?;
        Ok((answer.outcome == Outcome::Succeeded).then_some(()))
    })
    .await
}

fn instances(stage: &Stage, server: &str) -> Vec<Process> {
    let (program, record) = (stage.fixture(), stage.record(server));
    let mut found = descendants();
    found.retain(|process| {
        let line = process.command_line();
        line.starts_with(&*program.to_string_lossy()) && line.contains(&*record.to_string_lossy())
    });
    found
}
