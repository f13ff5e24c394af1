//! Whether a call stays as quick when there are more rules, servers or clients.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::http;
use crate::measure::percentile;
use crate::peer::Peer;
use crate::stage::{MAX_SERVERS, Route, Stage};

const ROUNDS: u64 = 10;
const CALLS: u64 = 500;

pub(crate) fn run() -> Result<()> {
    println!("\n| Scale | Time per call, small, µs | Large, µs | Ratio |\n|---|---|---|---|");
    report("100 to 10,000 rules", on_stdio([(100, 1), (10_000, 1)])?);
    report("5 to 50 servers", on_stdio([(0, 5), (0, MAX_SERVERS)])?);
    report("10 to 100 clients", http::time_per_call(&Stage::new()?, [10, 100])?);
    Ok(())
}

fn report(name: &str, times: [Duration; 2]) {
    let [small, large] = times.map(|time| time.as_secs_f64() * 1e6);
    println!("| {name} | {small:.0} | {large:.0} | {:.2} |", large / small);
}

/// The kinds that long policies are made of. None matches the call, so none ends the search early.
fn rule(number: u64) -> Value {
    let condition = match number % 4 {
        0 => json!({"server": ["fx"], "tool": [format!("tool_{number}")]}),
        1 => json!({"server": [format!("server-{number}")]}),
        2 => json!({"paths": {"roles": ["read-path"], "within": format!("/srv/project-{number}")}}),
        _ => json!({"domains": {"roles": ["fetch-url"], "allowed": [format!("*.host-{number}.test")]}}),
    };
    json!({"name": format!("rule-{number}"), "if": condition, "then": "deny"})
}

/// The median time of a call with these numbers of rules and servers. The calls go to each server in turn.
fn on_stdio(sizes: [(u64, u64); 2]) -> Result<[Duration; 2]> {
    let mut gateways = Vec::new();
    for (rules, servers) in sizes {
        let stage = Stage::new()?;
        stage.set_rules(&Vec::from_iter((0..rules).map(rule)))?;
        stage.set_servers(servers)?;
        gateways.push((Peer::open(&stage, Route::Gateway)?, stage, servers));
    }
    let mut samples: [Vec<Duration>; 2] = Default::default();
    for round in 0..=ROUNDS {
        for ((peer, stage, servers), samples) in gateways.iter_mut().zip(&mut samples) {
            for number in round * CALLS..(round + 1) * CALLS {
                let took = peer.time(&stage.call_to(number % *servers, number))?;
                // The first round warms up.
                samples.extend((round > 0).then_some(took));
            }
        }
    }
    Ok(samples.map(|mut samples| percentile(&mut samples, 50)))
}
