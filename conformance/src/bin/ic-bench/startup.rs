//! The time that a gateway takes to start, and its memory when idle.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::measure::{memory_mib, percentile};
use crate::peer::Peer;
use crate::stage::{Route, Stage};

const STARTS: usize = 21;

pub(crate) fn time(stage: &Stage) -> Result<()> {
    let mut samples: [[Vec<Duration>; 2]; 4] = Default::default();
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
        println!("| {route:?} | {:.1} |", memory_mib(peer.pid(), "VmRSS")?);
    }
    Ok(())
}
