//! SIGKILL at random moments of a gateway's start, work and exit, each followed by a clean session.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::time::sleep;

use crate::call::{Answer, Call, Disconnected, Expected, STEADY};
use crate::client::Client;
use crate::gateway::{Gateway, Launch, Transport};
use crate::ledger::Ledger;
use crate::processes::wait_until_none_is_left;
use crate::stage::{SMALL_PARTS, Stage};

/// Every check reads all the logs of a home, so homes are replaced before that gets slow.
const KILLS_FOR_EACH_HOME: usize = 5;
const IN_FLIGHT: usize = 16;
const MAX_PADDING: usize = 12 << 10;
/// The kill comes within the time that this many batches take.
const MAX_BATCHES: f64 = 3.0;
const MAX_EXIT: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 200)]
    times: usize,
}

#[derive(Clone, Copy, Debug)]
enum Moment {
    Starting,
    Working,
    Exiting,
}

pub(crate) async fn run(args: &Args, rng: &mut Rng) -> Result<()> {
    let (mut received, mut interrupted, mut torn) = (0, 0, 0);
    // Measured, so that the kills cover the start of a slow build as well as of a fast one.
    let mut start_time = Duration::from_millis(20);
    for first in (0..args.times).step_by(KILLS_FOR_EACH_HOME) {
        let stage = Stage::new(&std::env::temp_dir(), &[], SMALL_PARTS)?;
        let named_log = first / KILLS_FOR_EACH_HOME % 2 == 1;
        let (mut answers, mut ledger) = (Vec::new(), Ledger::default());
        for (earlier, number) in (first..args.times).take(KILLS_FOR_EACH_HOME).enumerate() {
            let transports = [Transport::ALL[rng.usize(..Transport::ALL.len())]];
            let launch = Launch::new(&stage, &transports, named_log);
            let moment = [Moment::Starting, Moment::Working, Moment::Working, Moment::Exiting][number % 4];
            let trial = async {
                let mut gateway = launch.start()?;
                let killed =
                    interrupt(&mut gateway, transports[0], moment, start_time, rng, &mut answers).await;
                killed.with_context(|| gateway.last_words())?;
                wait_until_none_is_left().await?;
                if named_log {
                    // The log is checked now, before the next start repairs its end.
                    Ledger::read(&stage, &launch.logs()).await?.check(&answers)?;
                }
                let began = Instant::now();
                answers.push(launch.run_cleanly().await?);
                start_time = began.elapsed();
                ledger = Ledger::read(&stage, &launch.logs()).await?;
                ledger.check(&answers)?;
                ledger.check_endings(&answers)?;
                ledger.check_closed(earlier as u64 + 1)?;
                check_swept(&stage)
            };
            trial.await.with_context(|| format!("kill {number}, {moment:?}, on {transports:?}"))?;
        }
        received += ledger.received();
        interrupted += ledger.interrupted();
        torn += ledger.torn_lines();
    }
    println!("{} kills cut off {interrupted} calls and tore {torn} lines", args.times);
    println!(
        "{received} calls reached a server, all recorded; every log verifies and every next start was clean"
    );
    Ok(())
}

async fn interrupt(
    gateway: &mut Gateway,
    transport: Transport,
    moment: Moment,
    start_time: Duration,
    rng: &mut Rng,
    answers: &mut Vec<Answer>,
) -> Result<()> {
    let (id, fraction, rng) = (gateway.id, rng.f64(), &mut rng.fork());
    match moment {
        // The random fraction is squared to favour early moments, when most files are made.
        Moment::Starting => sleep(start_time.mul_f64(fraction * fraction)).await,
        Moment::Working | Moment::Exiting => {
            let mut client = gateway.connect(transport).await?;
            client.call(Call::echo(STEADY, Expected::Success), answers).await?;
            if let Moment::Working = moment {
                call_until_killed(&mut client, id, rng, answers).await?;
            } else {
                kill(id, Signal::SIGTERM)?;
                sleep(MAX_EXIT.mul_f64(fraction * fraction)).await;
            }
        }
    }
    let status = gateway.end(Signal::SIGKILL).await?;
    let exited_first = matches!(moment, Moment::Exiting) && status.success();
    ensure!(status.signal() == Some(Signal::SIGKILL as i32) || exited_first, "it ended with {status}");
    gateway.check_silence()
}

/// Keeps calls in flight, sends SIGKILL at a random moment, and reads the answers already on their way.
pub(crate) async fn call_until_killed(
    client: &mut Client,
    gateway: Pid,
    rng: &mut Rng,
    answers: &mut Vec<Answer>,
) -> Result<()> {
    let began = Instant::now();
    client.exchange(&batch(rng), answers).await?;
    let delay = began.elapsed().mul_f64(MAX_BATCHES * rng.f64());
    // The signal comes from another thread, so that it can arrive while this one is busy and not only while it
    // waits.
    let killer = std::thread::spawn(move || {
        std::thread::sleep(delay);
        kill(gateway, Signal::SIGKILL)
    });
    let error = loop {
        if let Err(error) = client.exchange(&batch(rng), answers).await {
            break error;
        }
    };
    killer.join().ok().context("the killer panicked")??;
    if error.is::<Disconnected>() { Ok(()) } else { Err(error) }
}

pub(crate) fn batch(rng: &mut Rng) -> Vec<Call> {
    (0..IN_FLIGHT).map(|_| Call::padded(rng, MAX_PADDING, Expected::Success)).collect()
}

/// A clean session removes the temporary folders that killed ones left to their servers.
fn check_swept(stage: &Stage) -> Result<()> {
    for server in fs::read_dir(stage.home().join("servers"))? {
        for entry in fs::read_dir(server?.path())? {
            let temporary = entry?.path().join("tmp");
            ensure!(!temporary.exists(), "{temporary:?} was left behind");
        }
    }
    Ok(())
}
