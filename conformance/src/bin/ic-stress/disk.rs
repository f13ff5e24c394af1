//! The disk under the gateway's home and log fills up, and later has room again.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use nix::sys::signal::Signal;
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use tempfile::TempDir;

use crate::call::{Answer, Call, Disconnected, Expected, Outcome, STEADY, count};
use crate::client::Client;
use crate::gateway::{Gateway, Launch, Transport};
use crate::ledger::Ledger;
use crate::processes::wait_until_none_is_left;
use crate::stage::{SMALL_PARTS, Stage};

const TMPFS_BYTES: u64 = 4 << 20;
const PAGE: u64 = 4096;
const IN_FLIGHT: usize = 8;
const MAX_PADDING: usize = 6000;
/// Refusals to see before the disk has room again. A small call may still fit between them.
const REFUSALS: usize = 20;
const MAX_BATCHES: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 200)]
    times: usize,
    /// Use RLIMIT_FSIZE, as happens anyway where a user cannot mount a tmpfs in a namespace
    #[arg(long)]
    rlimit: bool,
    /// The tmpfs, when this program runs itself again in the namespace
    #[arg(long, hide = true)]
    mounted: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
enum Recovery {
    /// The gateway goes on once there is room.
    Recovers,
    /// It gets this signal while the disk is full.
    Ends(Signal),
    /// The disk has only a few pages free when it starts.
    StartsFull,
}

pub(crate) async fn run(args: &Args, rng: &mut Rng) -> Result<()> {
    let mut recoveries =
        vec![Recovery::Recovers, Recovery::Ends(Signal::SIGTERM), Recovery::Ends(Signal::SIGKILL)];
    let disk = match &args.mounted {
        Some(folder) => {
            let found = statfs(folder)?;
            let is_ours = found.filesystem_type() == TMPFS_MAGIC && found.blocks() <= TMPFS_BYTES / PAGE;
            ensure!(is_ours, "{folder:?} is not a small tmpfs, so it will not be filled");
            recoveries.push(Recovery::StartsFull);
            Disk::Tmpfs(folder.clone())
        }
        None if !args.rlimit && run_again_on_tmpfs()? => return Ok(()),
        None => Disk::Limit,
    };
    let (mut received, mut refused) = (0, 0);
    for number in 0..args.times {
        let (recovery, transports) =
            (recoveries[number % recoveries.len()], [Transport::ALL[rng.usize(..Transport::ALL.len())]]);
        let stage = disk.stage()?;
        let launch = Launch::new(&stage, &transports, rng.bool());
        let mut answers = Vec::new();
        let ledger = trial(&disk, launch, recovery, rng, &mut answers).await;
        let ledger = ledger.with_context(|| format!("filling {number}, {recovery:?}, on {transports:?}"))?;
        received += ledger.received();
        refused += count(&answers, Outcome::Unrecordable);
    }
    let by = if let Disk::Limit = disk { "RLIMIT_FSIZE" } else { "a tmpfs" };
    println!("{} full disks, by {by}, refused {refused} calls", args.times);
    println!(
        "{received} calls reached a server, all recorded; every chain is intact and every next start was clean"
    );
    Ok(())
}

/// Gives `false` if this user cannot have a mount namespace.
fn run_again_on_tmpfs() -> Result<bool> {
    let folder = TempDir::with_prefix("ic-")?;
    let in_namespace = || {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--mount", "sh", "-c"]);
        command.arg(format!(r#"mount -t tmpfs -o size={TMPFS_BYTES} tmpfs "$0" && exec "$@""#));
        command.arg(folder.path());
        command
    };
    if !in_namespace().arg("true").output().is_ok_and(|probe| probe.status.success()) {
        return Ok(false);
    }
    let mut again = in_namespace();
    again.arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    ensure!(again.arg("--mounted").arg(folder.path()).status()?.success(), "the run on a tmpfs failed");
    Ok(true)
}

async fn trial(
    disk: &Disk,
    launch: Launch<'_>,
    recovery: Recovery,
    rng: &mut Rng,
    answers: &mut Vec<Answer>,
) -> Result<Ledger> {
    if let (Recovery::StartsFull, Disk::Tmpfs(folder)) = (recovery, disk) {
        fill_tmpfs(folder, rng.u64(..8) * PAGE)?;
    }
    let mut gateway = launch.start()?;
    let lived = live(disk, launch, &mut gateway, recovery, &mut rng.fork(), answers).await;
    lived.with_context(|| gateway.last_words())?;
    wait_until_none_is_left().await?;
    Ledger::read_after_full_disk(launch.stage, &launch.logs()).await?.check(answers)?;

    disk.free(None)?;
    answers.push(launch.run_cleanly().await?);
    let ledger = Ledger::read_after_full_disk(launch.stage, &launch.logs()).await?;
    ledger.check(answers)?;
    ledger.check_closed(if let Recovery::Recovers = recovery { 0 } else { 1 })?;
    Ok(ledger)
}

async fn live(
    disk: &Disk,
    launch: Launch<'_>,
    gateway: &mut Gateway,
    recovery: Recovery,
    rng: &mut Rng,
    answers: &mut Vec<Answer>,
) -> Result<()> {
    let connected = gateway.connect(launch.transports[0]).await;
    if let Recovery::StartsFull = recovery {
        return match connected {
            Ok(mut client) => {
                call_until_refused(&mut client, rng, answers).await?;
                gateway.stop().await
            }
            Err(error) if error.is::<Disconnected>() => {
                let status = gateway.wait().await?;
                let says_why = gateway.last_words().contains("No space left");
                ensure!(matches!(status.code(), Some(1 | 2)) && says_why, "it ended with {status}");
                Ok(())
            }
            Err(error) => Err(error),
        };
    }
    let mut client = connected?;
    client.exchange(&batch(rng, Expected::Success), answers).await?;
    disk.fill(launch, gateway, rng.u64(..2 * SMALL_PARTS))?;
    call_until_refused(&mut client, rng, answers).await?;
    match recovery {
        Recovery::Ends(Signal::SIGKILL) => return gateway.end(Signal::SIGKILL).await.map(drop),
        Recovery::Recovers => {
            disk.free(Some(gateway))?;
            client.exchange(&batch(rng, Expected::Success), answers).await?;
            client.call(Call::echo(STEADY, Expected::Success), answers).await?;
        }
        _ => {}
    }
    gateway.stop().await
}

fn batch(rng: &mut Rng, expect: Expected) -> Vec<Call> {
    (0..IN_FLIGHT).map(|_| Call::padded(rng, MAX_PADDING, expect)).collect()
}

async fn call_until_refused(client: &mut Client, rng: &mut Rng, answers: &mut Vec<Answer>) -> Result<()> {
    for _ in 0..MAX_BATCHES {
        client.exchange(&batch(rng, Expected::Either), answers).await?;
        if answers.len() - count(answers, Outcome::Succeeded) >= REFUSALS {
            return Ok(());
        }
    }
    anyhow::bail!("calls went on with no room for their lines")
}

enum Disk {
    Tmpfs(PathBuf),
    /// A limit on the size of each file that the gateway writes.
    Limit,
}

impl Disk {
    fn stage(&self) -> Result<Stage> {
        match self {
            Self::Tmpfs(folder) => Stage::new(folder, &[], SMALL_PARTS),
            // A new part would start below the limit.
            Self::Limit => Stage::new(&std::env::temp_dir(), &[], 1 << 30),
        }
    }

    /// Leaves the log about `room` more bytes.
    fn fill(&self, launch: Launch<'_>, gateway: &Gateway, room: u64) -> Result<()> {
        match self {
            Self::Tmpfs(folder) => fill_tmpfs(folder, room),
            Self::Limit => {
                let used = launch.logs().first().context("there is no log")?.metadata()?.len();
                limit_file_size(gateway, &(used + room).to_string())
            }
        }
    }

    fn free(&self, gateway: Option<&Gateway>) -> Result<()> {
        match self {
            Self::Tmpfs(folder) => Ok(fs::write(folder.join(BALLAST), "")?),
            Self::Limit => gateway.map_or(Ok(()), |gateway| limit_file_size(gateway, "unlimited")),
        }
    }
}

const BALLAST: &str = "ballast";

fn fill_tmpfs(folder: &Path, room: u64) -> Result<()> {
    let mut ballast = File::create(folder.join(BALLAST))?;
    let filled = io::copy(&mut io::repeat(0).take(2 * TMPFS_BYTES), &mut ballast);
    ensure!(filled.is_err_and(|error| error.kind() == io::ErrorKind::StorageFull), "the disk does not fill");
    Ok(ballast.set_len(ballast.metadata()?.len().saturating_sub(room))?)
}

fn limit_file_size(gateway: &Gateway, soft_limit: &str) -> Result<()> {
    let arguments = [format!("--pid={}", gateway.id), format!("--fsize={soft_limit}:")];
    ensure!(Command::new("prlimit").args(arguments).status().context("prlimit")?.success(), "prlimit failed");
    Ok(())
}
