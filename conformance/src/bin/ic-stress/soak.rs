//! Many clients call one gateway, round after round, while its servers are killed, stall and flood.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::sync::{Mutex, mpsc};

use crate::call::{Answer, Call, Expected, Outcome, STEADY, count};
use crate::client::Client;
use crate::faults::{Fault, wait_until_serving};
use crate::gateway::{Gateway, Launch, Transport};
use crate::ledger::Ledger;
use crate::processes::{ResourceUse, wait_until_none_is_left};
use crate::stage::{SMALL_PARTS, Stage};
use crate::wait::wait_for;

/// Each is a principal, with its own instance of every server.
const TRANSPORTS: [Transport; 2] = [Transport::Socket, Transport::Http];
/// The highest allowed ratio of peak memory in the second half of the rounds to that in the first. A steady leak
/// gives nearly 2.
const MAX_MEMORY_GROWTH: f64 = 1.25;
const CALLS_FOR_EACH_ROUND: usize = 10_000;
const MAX_ROUNDS: usize = 20;
const MAX_BATCH: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 1_000_000)]
    calls: usize,
    /// Half use a Unix socket and half HTTP
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    clients: u16,
    /// Print memory and do not judge it, for a run too short to fill the caches
    #[arg(long)]
    ignore_memory: bool,
}

pub(crate) async fn run(args: &Args, rng: &mut Rng) -> Result<()> {
    let rounds = (args.calls / CALLS_FOR_EACH_ROUND).clamp(1, MAX_ROUNDS);
    // Each death doubles a server's pause before it starts again, so a long run spreads them over more servers.
    let victims: Vec<_> = (0..2 + rounds / 2).map(|number| format!("victim{number}")).collect();
    let stage = Stage::new(&std::env::temp_dir(), &victims, SMALL_PARTS.max(args.calls as u64 * 16))?;
    let gateway = Launch::new(&stage, &TRANSPORTS, false).start()?;
    let mut soak = Soak { stage: &stage, victims: &victims, gateway, rng, answers: Vec::new() };
    let memory = soak.run(args, rounds).await.with_context(|| soak.gateway.last_words())?;
    wait_until_none_is_left().await?;

    let (ledger, answers) = (Ledger::read(&stage, &stage.session_logs()).await?, &soak.answers);
    ledger.check(answers)?;
    ledger.check_endings(answers)?;
    ledger.check_closed(0)?;
    println!(
        "{} calls, each answered once: {} succeeded, {} refused, {} failed with their server",
        answers.len(),
        count(answers, Outcome::Succeeded),
        count(answers, Outcome::Refused),
        count(answers, Outcome::Failed),
    );
    println!(
        "{} reached a server, all recorded; the log verifies in {} files",
        ledger.received(),
        ledger.files
    );
    let (early, late) = memory.split_at(rounds / 2);
    if let Some((early, late)) = early.iter().max().zip(late.iter().max()) {
        let growth = *late as f64 / *early as f64;
        println!("memory in the second half: {growth:.2} times that in the first");
        ensure!(
            args.ignore_memory || growth <= MAX_MEMORY_GROWTH,
            "over {MAX_MEMORY_GROWTH} counts as a leak"
        );
    } else {
        ensure!(args.ignore_memory, "too few calls to judge memory; add some, or pass --ignore-memory");
    }
    Ok(())
}

struct Soak<'a> {
    stage: &'a Stage,
    victims: &'a [String],
    gateway: Gateway,
    rng: &'a mut Rng,
    answers: Vec<Answer>,
}

impl Soak<'_> {
    /// Returns the memory in use after each round.
    async fn run(&mut self, args: &Args, rounds: usize) -> Result<Vec<u64>> {
        self.wait_for_servers().await?;
        let first = ResourceUse::take(self.gateway.id)?;
        let mut memory = Vec::new();
        for round in 1..=rounds {
            let began = Instant::now();
            self.round(args.clients.into(), args.calls.div_ceil(rounds)).await?;
            self.wait_for_servers().await?;
            let ResourceUse { processes, descriptors, memory_kib } = self.wait_to_shrink_to(first).await?;
            let seconds = began.elapsed().as_secs_f64();
            println!(
                "round {round}: {seconds:.1} s, {processes} processes, {descriptors} descriptors, {memory_kib} KiB"
            );
            memory.push(memory_kib);
        }
        self.gateway.stop().await?;
        Ok(memory)
    }

    async fn wait_for_servers(&mut self) -> Result<()> {
        for transport in TRANSPORTS {
            let mut client = self.gateway.connect(transport).await?;
            for server in self.stage.servers() {
                wait_until_serving(server, &mut client, &mut self.answers).await?;
            }
            client.close().await?;
        }
        Ok(())
    }

    async fn wait_to_shrink_to(&self, first: ResourceUse) -> Result<ResourceUse> {
        let mut now = first;
        let flat = wait_for("processes and descriptors to be released", async || {
            now = ResourceUse::take(self.gateway.id)?;
            Ok((now.processes <= first.processes && now.descriptors <= first.descriptors).then_some(now))
        });
        flat.await.with_context(|| format!("it began with {first:?} and has {now:?}"))
    }

    /// New clients share `calls` between them, and each fault strikes once, at a random point.
    async fn round(&mut self, clients: usize, calls: usize) -> Result<()> {
        let (queue, batches) = mpsc::channel(1);
        let batches = Mutex::new(batches);
        let mut working = Vec::new();
        for transport in TRANSPORTS.into_iter().cycle().take(clients) {
            working.push(work(self.gateway.connect(transport).await?, &batches));
        }
        let (answers, ()) = tokio::try_join!(try_join_all(working), self.direct(queue, calls))?;
        self.answers.extend(answers.into_iter().flatten());
        Ok(())
    }

    async fn direct(&mut self, queue: mpsc::Sender<Vec<Call>>, calls: usize) -> Result<()> {
        let mut faults = Fault::ALL;
        self.rng.shuffle(&mut faults);
        let share = calls.div_ceil(faults.len());
        for fault in faults {
            let victim = &self.victims[self.rng.usize(..self.victims.len())];
            let mut saboteur = self.gateway.connect(TRANSPORTS[self.rng.usize(..TRANSPORTS.len())]).await?;
            let before = self.rng.usize(..=share / 2);
            feed(&queue, self.rng, self.victims, before).await?;
            let harm = async {
                let inflicted = fault.inflict(self.stage, victim, &mut saboteur, &mut self.answers).await;
                inflicted.with_context(|| format!("{fault:?} on `{victim}`"))
            };
            tokio::try_join!(harm, feed(&queue, self.rng, self.victims, share - before))?;
            saboteur.close().await?;
        }
        Ok(())
    }
}

/// Half of the calls go to the steady server, and none of those may fail.
async fn feed(
    queue: &mpsc::Sender<Vec<Call>>,
    rng: &mut Rng,
    victims: &[String],
    calls: usize,
) -> Result<()> {
    let mut left = calls;
    while left > 0 {
        let size = rng.usize(1..=MAX_BATCH).min(left);
        let call = |_| match victims.get(rng.usize(..2 * victims.len())) {
            Some(victim) => Call::mixed(rng, victim, Expected::Either),
            None => Call::mixed(rng, STEADY, Expected::Success),
        };
        queue.send((0..size).map(call).collect()).await.ok().context("no client is left")?;
        left -= size;
    }
    Ok(())
}

async fn work(mut client: Client, batches: &Mutex<mpsc::Receiver<Vec<Call>>>) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    loop {
        let Some(batch) = batches.lock().await.recv().await else { break };
        client.exchange(&batch, &mut answers).await?;
    }
    client.close().await?;
    Ok(answers)
}
