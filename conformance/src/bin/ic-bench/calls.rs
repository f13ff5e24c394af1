//! Small calls on stdio. The routes take turns, so a change in the machine's load meets them all.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::peer::Peer;
use crate::percentile;
use crate::stage::{Route, Stage};

const ROUNDS: usize = 20;
const IN_FLIGHT: usize = 64;

/// Each route's samples from `ROUNDS` turns of `calls` calls, after one turn to warm up.
fn take_turns(
    stage: &Stage,
    calls: u64,
    turn: impl Fn(&mut Peer, &[String]) -> Result<Vec<Duration>>,
) -> Result<[Vec<Duration>; 3]> {
    let mut peers =
        Route::ALL.map(|route| Peer::open(stage, route)).into_iter().collect::<Result<Vec<_>>>()?;
    let mut samples: [Vec<Duration>; 3] = Default::default();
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

pub(crate) fn latency(stage: &Stage) -> Result<()> {
    let samples = take_turns(stage, 500, |peer, lines| {
        let timed = lines.iter().map(|line| {
            let start = Instant::now();
            peer.send(line)?;
            peer.receive()?;
            Ok(start.elapsed())
        });
        timed.collect()
    })?;
    let micros =
        samples.map(|mut samples| [50, 99].map(|at| percentile(&mut samples, at).as_secs_f64() * 1e6));
    let [direct, relay, gateway] = micros.map(|[median, _]| median);
    println!("\n| Latency | p50, µs | p99, µs | Added at p50, µs |\n|---|---|---|---|");
    for (route, [median, tail]) in Route::ALL.iter().zip(micros) {
        println!("| {route:?} | {median:.0} | {tail:.0} | {:.0} |", median - direct);
    }
    println!("\nThe gateway adds {:.2}x what the relay adds.", (gateway - direct) / (relay - direct));
    Ok(())
}

pub(crate) fn throughput(stage: &Stage) -> Result<()> {
    const CALLS: u64 = 2000;
    let samples = take_turns(stage, CALLS, |peer, lines| {
        let start = Instant::now();
        let (first, rest) = lines.split_at(IN_FLIGHT);
        first.iter().try_for_each(|line| peer.send(line))?;
        rest.iter().try_for_each(|line| peer.receive().and_then(|()| peer.send(line)))?;
        first.iter().try_for_each(|_| peer.receive())?;
        Ok(vec![start.elapsed()])
    })?;
    println!("\n| Throughput, {IN_FLIGHT} in flight | Calls/s |\n|---|---|");
    for (route, mut turns) in Route::ALL.iter().zip(samples) {
        println!("| {route:?} | {:.0} |", CALLS as f64 / percentile(&mut turns, 50).as_secs_f64());
    }
    Ok(())
}
