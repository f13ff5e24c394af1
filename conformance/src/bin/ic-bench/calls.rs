//! Calls on stdio. The routes take turns, so a change in the machine's load meets them all.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use crate::measure::{memory_mib, percentile};
use crate::peer::Peer;
use crate::stage::{Route, Stage};

const ROUNDS: usize = 20;
const IN_FLIGHT: usize = 64;
const LIST_TOOLS: &str = "{\"jsonrpc\":\"2.0\",\"id\":\"list\",\"method\":\"tools/list\"}\n";

/// Each route's samples from `ROUNDS` turns of `calls` calls, after one turn to warm up.
fn take_turns(
    stage: &Stage,
    peers: &mut [Peer],
    calls: u64,
    turn: impl Fn(&mut Peer, &[String]) -> Result<Vec<Duration>>,
) -> Result<[Vec<Duration>; 4]> {
    let mut samples: [Vec<Duration>; 4] = Default::default();
    for round in 0..=ROUNDS as u64 {
        let lines: Vec<_> = (round * calls..(round + 1) * calls).map(|number| stage.call(number)).collect();
        for (peer, samples) in peers.iter_mut().zip(&mut samples) {
            let taken = turn(peer, &lines)?;
            if round > 0 {
                samples.extend(taken);
            }
        }
    }
    Ok(samples)
}

fn open_all(stage: &Stage) -> Result<Vec<Peer>> {
    Route::ALL.into_iter().map(|route| Peer::open(stage, route)).collect()
}

fn one_at_a_time(peer: &mut Peer, lines: &[String]) -> Result<Vec<Duration>> {
    lines.iter().map(|line| peer.time(line)).collect()
}

pub(crate) fn latency(stage: &Stage) -> Result<()> {
    let samples = take_turns(stage, &mut open_all(stage)?, 500, one_at_a_time)?;
    let micros =
        samples.map(|mut samples| [50, 99].map(|at| percentile(&mut samples, at).as_secs_f64() * 1e6));
    let [direct, relay, _, gateway] = micros.map(|[median, _]| median);
    println!("\n| Latency | p50, µs | p99, µs | Added at p50, µs |\n|---|---|---|---|");
    for (route, [median, tail]) in Route::ALL.iter().zip(micros) {
        println!("| {route:?} | {median:.0} | {tail:.0} | {:.0} |", median - direct);
    }
    println!("\nThe gateway adds {:.2}x what the relay adds.", (gateway - direct) / (relay - direct));
    Ok(())
}

pub(crate) fn throughput(stage: &Stage) -> Result<()> {
    const CALLS: u64 = 2000;
    let samples = take_turns(stage, &mut open_all(stage)?, CALLS, |peer, lines| {
        let start = Instant::now();
        let (first, rest) = lines.split_at(IN_FLIGHT);
        first.iter().try_for_each(|line| peer.send(line))?;
        rest.iter().try_for_each(|line| peer.receive().and_then(|()| peer.send(line)))?;
        first.iter().try_for_each(|_| peer.receive())?;
        Ok(vec![start.elapsed()])
    })?;
    println!("\n| Throughput, {IN_FLIGHT} in flight | Calls/s |\n|---|---|");
    let rates = samples.map(|mut turns| CALLS as f64 / percentile(&mut turns, 50).as_secs_f64());
    for (route, rate) in Route::ALL.iter().zip(rates) {
        println!("| {route:?} | {rate:.0} |");
    }
    let [.., envelope, gateway] = rates;
    println!("\nThe gateway makes {:.0}% of the envelope relay's calls.", 100.0 * gateway / envelope);
    Ok(())
}

pub(crate) fn large() -> Result<()> {
    let row = |id| json!({"id": id, "name": format!("item {id}"), "tags": ["a", "b"], "ok": true});
    let text = "A line of a source file, with \"quotes\" in it, as a tool would return.\n".repeat(13_800);
    println!(
        "\n| 1 MB result | Direct, ms | Relay, ms | Envelope, ms | Gateway, ms | Gateway / envelope | Peak memory gained / size |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (name, result) in [
        ("Text", json!({"content": [{"type": "text", "text": text}]})),
        (
            "Structured",
            json!({"content": [], "structuredContent": {"rows": Vec::from_iter((0..17_000).map(row))}}),
        ),
    ] {
        let stage = Stage::answering(&result)?;
        let mut peers = open_all(&stage)?;
        let gateway = peers.last_mut().context("no route")?;
        gateway.time(LIST_TOOLS)?;
        let (pid, idle) = (gateway.pid(), memory_mib(gateway.pid(), "VmRSS")?);
        let samples = take_turns(&stage, &mut peers, 10, one_at_a_time)?;
        let gained =
            (memory_mib(pid, "VmHWM")? - idle) * f64::from(1 << 20) / result.to_string().len() as f64;
        let [direct, relay, envelope, gateway] =
            samples.map(|mut all| percentile(&mut all, 50).as_secs_f64() * 1e3);
        let ratio = gateway / envelope;
        println!(
            "| {name} | {direct:.2} | {relay:.2} | {envelope:.2} | {gateway:.2} | {ratio:.2} | {gained:.1} |"
        );
    }
    Ok(())
}
