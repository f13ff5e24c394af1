//! What it costs to have a gateway at all: the time to start, and the memory at rest.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::peer::Peer;
use crate::percentile;
use crate::stage::{Route, Stage};

const STARTS: usize = 21;

pub(crate) fn time(stage: &Stage) -> Result<()> {
    let mut samples: [[Vec<Duration>; 2]; 3] = Default::default();
    for _ in 0..STARTS {
        for (route, [handshakes, first_calls]) in Route::ALL.into_iter().zip(&mut samples) {
            let start = Instant::now();
            let mut peer = Peer::open(stage, route)?;
            handshakes.push(start.elapsed());
            peer.send(&stage.call(0))?;
            peer.receive()?;
            first_calls.push(start.elapsed());
        }
    }
    println!("\n| Start-up | To the handshake's reply, ms | To the first result, ms |\n|---|---|---|");
    for (route, samples) in Route::ALL.iter().zip(samples) {
        let [handshake, first_call] =
            samples.map(|mut samples| percentile(&mut samples, 50).as_secs_f64() * 1e3);
        println!("| {route:?} | {handshake:.1} | {first_call:.1} |");
    }
    Ok(())
}

pub(crate) fn memory(stage: &Stage) -> Result<()> {
    println!("\n| Idle memory | RSS, MiB |\n|---|---|");
    for route in [Route::Relay, Route::Gateway] {
        let mut peer = Peer::open(stage, route)?;
        peer.send(&stage.call(0))?;
        peer.receive()?;
        std::thread::sleep(Duration::from_secs(1));
        let status = fs::read_to_string(format!("/proc/{}/status", peer.pid()))?;
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))
            .context("no VmRSS")?;
        println!("| {route:?} | {:.1} |", kib.trim().parse::<f64>()? / 1024.0);
    }
    Ok(())
}
