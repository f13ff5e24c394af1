//! How long a server is waited for. A loaded machine may take longer, so only the least time is checked.

use std::time::{Duration, Instant};

use serde_json::json;

use super::*;
use crate::harness::wait_until;

#[test]
fn a_servers_start() {
    let (world, start) = (World::with_fixture(&["--hang"]), Instant::now());
    world.settings(json!({"limits": {"startTimeoutSeconds": 2}}));
    let _client = serve(&world, Era::Legacy);
    wait_until("a second start", || world.received("fx", "fixture/started").len() >= 2);
    assert!(start.elapsed() >= Duration::from_secs(2));
    // The default would also lead to a second start, but the failure names the limit that was applied.
    let failure = "it did not answer within 2 s (limits.startTimeoutSeconds)";
    wait_until(failure, || world.audit("server").iter().any(|line| line.to_string().contains(failure)));
}

#[test]
fn a_call_with_no_progress() {
    let world = World::with_fixture(&[]);
    world.settings(json!({"limits": {"callTimeoutSeconds": 1}}));
    let mut client = serve(&world, Era::Legacy);
    client.tool_names();
    let start = Instant::now();
    assert_contains(&client.call("fx__hold", json!({})).line, "callTimeoutSeconds");
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn a_server_that_never_applies_its_roots() {
    let (world, start) = (World::with_fixture(&["--late-roots-ms=600000"]), Instant::now());
    world.set_server("fx", json!({"pack": "filesystem"}));
    serve(&world, Era::Legacy).call("fx__echo", json!({})).text();
    assert!(start.elapsed() >= Duration::from_secs(2));
}
