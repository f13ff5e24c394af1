//! Finds out which tiers work on this machine.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use serde::Serialize;

use crate::{Confinement, Enforced, Event, Launch, Network, Tier};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// What this machine can enforce.
#[derive(Clone, Debug, Serialize)]
pub struct Support {
    /// The kernel's Landlock ABI, as far as we can use it; 0 without Landlock.
    pub abi: u8,
    /// Best first, so `Auto` takes the first that works.
    pub tiers: Vec<TierSupport>,
}

/// The result of trying one tier.
#[derive(Clone, Debug, Serialize)]
pub struct TierSupport {
    pub tier: Tier,
    /// Why the tier does not work here, and the fix. `None` when it works.
    pub problem: Option<String>,
    /// What it cannot stop, whatever the confinement.
    pub gaps: Vec<String>,
}

/// Tries each tier on a real process.
pub fn probe() -> Support {
    let mut support = Support { abi: 0, tiers: Vec::new() };
    for tier in [Tier::Namespaces, Tier::Landlock] {
        support.tiers.push(match try_tier(tier) {
            Ok(enforced) => {
                support.abi = enforced.abi;
                TierSupport {
                    tier,
                    problem: None,
                    gaps: enforced.gaps.iter().map(ToString::to_string).collect(),
                }
            }
            Err(problem) => TierSupport { tier, problem: Some(problem.to_string()), gaps: Vec::new() },
        });
    }
    support
}

/// Tries one tier on a real process.
pub fn try_tier(tier: Tier) -> io::Result<Enforced> {
    let network = Network::Proxied { ports: Vec::new(), loopback_addresses: Vec::new() };
    let launch = Launch {
        program: std::env::current_exe()?,
        args: vec![crate::os::PROBE_FLAG.into()],
        env: Vec::new(),
        cwd: "/".into(),
        confinement: Some(Confinement { tier, network, ..Confinement::default() }),
    };
    let (mut keeper, control) = launch.spawn(Stdio::null(), Stdio::null(), Stdio::null())?;
    let event = control.recv_timeout(PROBE_TIMEOUT);
    drop(control);
    keeper.wait()?;
    match event? {
        Event::Started(enforced) => Ok(enforced),
        Event::Failed(reason) => Err(io::Error::other(reason)),
        _ => Err(io::Error::other("the keeper ended without a report")),
    }
}
