//! Tries to break the `ic-gateway` binary beside this one. docs/development/testing.md says how to run it.

mod call;
mod client;
mod disk;
mod faults;
mod gateway;
mod http;
mod kill;
mod ledger;
mod processes;
mod share;
mod soak;
mod stage;
mod wait;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use fastrand::Rng;

#[derive(Parser)]
struct Cli {
    /// Fixes the calls and the faults, but not how the kernel interleaves them
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    #[command(subcommand)]
    scenario: Scenario,
}

#[derive(Subcommand)]
enum Scenario {
    /// Many clients call while servers are killed, stall and flood
    Soak(soak::Args),
    /// The gateway gets SIGKILL at random moments
    Kill(kill::Args),
    /// The disk fills up at random moments
    FullDisk(disk::Args),
    /// Two gateways share a home, a workspace and a log
    SharedHome(share::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Cli { seed, scenario } = Cli::parse();
    let _reaper = processes::OrphanReaper::adopt_orphans()?;
    let rng = &mut Rng::with_seed(seed);
    match scenario {
        Scenario::Soak(args) => soak::run(&args, rng).await,
        Scenario::Kill(args) => kill::run(&args, rng).await,
        Scenario::FullDisk(args) => disk::run(&args, rng).await,
        Scenario::SharedHome(args) => share::run(&args, rng).await,
    }
    .with_context(|| format!("failed with --seed {seed}"))
}
