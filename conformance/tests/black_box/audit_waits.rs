//! An audit log that cannot take a line holds up only the calls that need one.

use std::fs::{self, File};
use std::io;

use nix::sys::stat::Mode;
use serde_json::json;

use crate::harness::{Client, Era, World};

/// Starts three calls and then a ping, and checks that the ping is answered first. Returns the calls' ids.
///
/// If the ping had to wait for the log, the first call's refusal would be sent before the ping's reply.
fn calls_overtaken_by_a_ping(world: &World, client: &mut Client, text: &str) -> [u64; 3] {
    let forwarded = world.received("fx", "tools/call").len();
    let calls = [(); 3].map(|()| client.start_call("fx__echo", json!({"text": text})));
    // There are several, because the first may be read before any of the calls has reached the log.
    for _ in 0..20 {
        let ping = client.send("ping", json!({}));
        let first = client.next("any reply", |reply| reply.message.get("method").is_none());
        assert_eq!(first.message["id"], ping, "{:.300}", first.line);
    }
    assert_eq!(world.received("fx", "tools/call").len(), forwarded, "no call leaves unrecorded");
    calls
}

#[test]
fn a_ping_overtakes_calls_that_wait_for_a_locked_log() {
    let world = World::with_fixture(&[]);
    let log = world.path("shared.jsonl");
    let mut client = world.serve(Era::Legacy, &["--audit-log", &log]);
    client.call("fx__echo", json!({})).text();

    let holder = File::open(&log).unwrap();
    holder.lock().unwrap();
    let calls = calls_overtaken_by_a_ping(&world, &mut client, "");
    drop(holder);

    assert!(calls.into_iter().all(|call| !client.reply(call).failed()));
    assert!(client.close().success());
    let report = world.run(&["audit", "verify", "--json", "--require-seal", &log]).expect_code(0).json();
    assert_eq!(report["closedCleanly"], true);
    assert_eq!(fs::read_to_string(&log).unwrap().matches(r#""kind":"call""#).count(), 4);
}

#[test]
fn a_ping_overtakes_calls_that_wait_for_a_full_pipe() {
    let world = World::with_fixture(&[]);
    let log = world.path("pipe");
    nix::unistd::mkfifo(log.as_str(), Mode::S_IRWXU).unwrap();
    // Opening for writing too means that this does not wait for the gateway to open its end.
    let unread = File::options().read(true).write(true).open(&log).unwrap();
    let mut client = world.serve(Era::Legacy, &["--audit-log", &log]);
    client.call("fx__echo", json!({})).text();

    let calls = calls_overtaken_by_a_ping(&world, &mut client, &"x".repeat(100_000));
    let pipe = File::open(&log).unwrap();
    drop(unread);
    let reader = std::thread::spawn(move || io::read_to_string(pipe).unwrap());

    assert!(calls.into_iter().all(|call| !client.reply(call).failed()));
    assert!(client.close().success());
    assert_eq!(reader.join().unwrap().matches(r#""kind":"call""#).count(), 4);
}
