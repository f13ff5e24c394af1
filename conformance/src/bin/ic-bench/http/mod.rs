//! Streamable HTTP in front of a stdio server. The proxies take turns, so a change in load meets them all.

mod client;
mod proxy;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use client::Connection;
use futures_util::future::try_join_all;
use proxy::Proxy;

use crate::measure::percentile;
use crate::peer::Peer;
use crate::stage::{Route, Stage};

const ROUNDS: u64 = 10;
const CONNECTIONS: usize = 16;
const TIMED_CALLS: u64 = 300;
const TURN: Duration = Duration::from_secs(1);
const IDLE_SESSIONS: usize = 1000;

/// Other proxies to measure in the same run. conformance/bench installs and passes both.
#[derive(clap::Args)]
pub(crate) struct OtherProxies {
    #[arg(long, value_name = "PROGRAM")]
    supergateway: Option<PathBuf>,
    #[arg(long, value_name = "PROGRAM")]
    mcp_proxy: Option<PathBuf>,
}

struct Contestant {
    proxy: Proxy,
    connections: Vec<Connection>,
    calls: u64,
    latencies: Vec<Duration>,
    rates: Vec<f64>,
}

impl Contestant {
    async fn enter(proxy: Proxy) -> Result<Self> {
        let first = Connection::in_new_session(proxy.port).await?;
        let connections = try_join_all((0..CONNECTIONS).map(|_| first.another())).await?;
        Ok(Self { proxy, connections, calls: 0, latencies: Vec::new(), rates: Vec::new() })
    }

    async fn take_turn(&mut self, stage: &Stage) -> Result<()> {
        // Others close connections that were idle during our turns.
        self.connections = try_join_all(self.connections.iter().map(Connection::another)).await?;
        for number in self.calls..self.calls + TIMED_CALLS {
            let (line, start) = (stage.call(number), Instant::now());
            self.connections[0].call(line).await?;
            self.latencies.push(start.elapsed());
        }
        let first = self.calls + TIMED_CALLS;
        let (next, start) = (std::cell::Cell::new(first), Instant::now());
        try_join_all(self.connections.iter_mut().map(|connection| async {
            while start.elapsed() < TURN {
                connection.call(stage.call(next.replace(next.get() + 1))).await?;
            }
            anyhow::Ok(())
        }))
        .await?;
        self.calls = next.get();
        self.rates.push((self.calls - first) as f64 / start.elapsed().as_secs_f64());
        Ok(())
    }

    fn median_rate(&mut self) -> f64 {
        self.rates.sort_by(f64::total_cmp);
        self.rates[self.rates.len() / 2]
    }
}

pub(crate) fn run(stage: &Stage, rivals: &OtherProxies) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        calls(stage, rivals).await?;
        idle_sessions(stage).await
    })
}

async fn calls(stage: &Stage, rivals: &OtherProxies) -> Result<()> {
    let mut contestants = vec![Contestant::enter(Proxy::gateway(stage)?).await?];
    if let Some(program) = &rivals.supergateway {
        contestants.push(Contestant::enter(Proxy::supergateway(stage, program)?).await?);
    }
    if let Some(program) = &rivals.mcp_proxy {
        contestants.push(Contestant::enter(Proxy::mcp_proxy(stage, program)?).await?);
    }
    let (mut direct, mut floor) = (Peer::open(stage, Route::Direct)?, Vec::new());
    for round in 0..=ROUNDS {
        for number in 0..TIMED_CALLS {
            let (line, start) = (stage.call(number), Instant::now());
            direct.send(&line).and_then(|()| direct.receive())?;
            floor.push(start.elapsed());
        }
        for contestant in &mut contestants {
            contestant.take_turn(stage).await?;
            // The first round warms up.
            if round == 0 {
                (contestant.latencies, contestant.rates, floor) = Default::default();
            }
        }
    }
    report(&mut contestants, percentile(&mut floor, 50));
    Ok(())
}

fn report(contestants: &mut [Contestant], floor: Duration) {
    let micros = |time: Duration| time.as_secs_f64() * 1e6;
    println!(
        "\n| HTTP | Calls/s, {CONNECTIONS} connections | p50, µs | p99, µs | Added to stdio at p50, µs |"
    );
    println!("|---|---|---|---|---|");
    let mut figures = Vec::new();
    for contestant in contestants {
        let [median, tail] = [50, 99].map(|at| micros(percentile(&mut contestant.latencies, at)));
        let (rate, added) = (contestant.median_rate(), median - micros(floor));
        println!("| {} | {rate:.0} | {median:.0} | {tail:.0} | {added:.0} |", contestant.proxy.name);
        figures.push((rate, added));
    }
    let best = figures[1..].iter().copied().reduce(|one, other| (one.0.max(other.0), one.1.min(other.1)));
    if let Some((rate, added)) = best {
        let (faster, share) = (figures[0].0 / rate, figures[0].1 / added);
        println!("\nAgainst the best of the others: {faster:.1}x the calls, {share:.2}x the added latency.");
    }
}

/// For each count, the time per call when that many clients, each in its own session, call without a pause.
pub(crate) fn time_per_call(stage: &Stage, clients: [usize; 2]) -> Result<[Duration; 2]> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut contestants = Vec::new();
        for count in clients {
            let mut contestant = Contestant::enter(Proxy::gateway(stage)?).await?;
            let sessions = (0..count).map(|_| Connection::in_new_session(contestant.proxy.port));
            contestant.connections = try_join_all(sessions).await?;
            contestants.push(contestant);
        }
        for _ in 0..ROUNDS / 2 {
            for contestant in &mut contestants {
                contestant.take_turn(stage).await?;
            }
        }
        Ok([0, 1].map(|at| Duration::from_secs_f64(1.0 / contestants[at].median_rate())))
    })
}

async fn idle_sessions(stage: &Stage) -> Result<()> {
    let gateway = Proxy::gateway(stage)?;
    let mut sessions = Vec::new();
    println!("\n| Gateway's resident memory | MiB |\n|---|---|");
    for number in 0..IDLE_SESSIONS {
        let mut connection = Connection::in_new_session(gateway.port).await?;
        connection.call(stage.call(number as u64)).await?;
        sessions.push(connection);
        if number == 0 {
            println!("| One session | {:.1} |", gateway.resident_mib()?);
        }
    }
    let _streams = try_join_all(sessions.iter_mut().map(Connection::listen)).await?;
    println!(
        "| {IDLE_SESSIONS} sessions, each with its event stream open | {:.1} |",
        gateway.resident_mib()?
    );
    Ok(())
}
