//! An approved path outside the sandbox is reached by an instance that exists for that call alone.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::approvals_support::*;
use crate::harness::{Client, Era, FIXTURE, Reply, World, assert_contains, processes_with, wait_until};

const TIERS: [&str; 2] = ["--sandbox-tier=namespaces", "--sandbox-tier=landlock"];

/// The fixture keeps no record here, because a one-call instance could not write it.
fn world_with(policy: &str) -> World {
    let world = world_holding(HOLD);
    world.set_server("fx", json!({"args": [format!("--resource=marker:{}", world.root.display())]}));
    world.write("policy.yaml", policy);
    world
}

fn approved(world: &World, client: &mut Client, tool: &str, arguments: Value) -> Reply {
    let call = client.start_call(tool, arguments);
    answer(world, "approve", &[]);
    client.reply(call)
}

fn one_call_starts(world: &World) -> usize {
    world.audit("server").iter().filter(|line| line["event"] == "one-call").count()
}

#[test]
fn a_file_in_the_hidden_home_is_created_replaced_and_read() {
    for (tier, era) in TIERS.into_iter().zip(Era::BOTH) {
        let world = world_with(FILE_POLICY);
        let mut client = serve(&world, era, &[tier]);
        let path = world.path("user/notes.txt");
        for content in ["one", "two"] {
            approved(&world, &mut client, "fx__write_file", json!({"path": path, "content": content})).text();
            assert_eq!(fs::read_to_string(&path).unwrap(), content);
        }
        let marker = format!("marker:{}", world.root.display());
        client.call("fx__echo", json!({})).text();
        assert_eq!(approved(&world, &mut client, "fx__read_file", json!({"path": path})).text(), "two");
        assert_eq!(one_call_starts(&world), 3);
        wait_until("only the standing server is left", || {
            processes_with(&marker).iter().filter(|line| line.starts_with(FIXTURE)).count() == 1
        });
    }
}

#[test]
fn the_standing_server_gains_nothing() {
    // The policy does not see the path of `read_file`, so only the kernel can refuse it.
    let policy = "
extends: default
rules: [{name: unjudged, if: {tool: [read_file]}, then: allow}]
annotations: {fx: {read_file: {path: [none]}, write_file: {path: [write-path], content: [none]}}}";
    for (tier, sandboxed) in [(TIERS[0], true), (TIERS[1], true), (TIERS[0], false)] {
        let world = world_with(policy);
        if !sandboxed {
            world.set_server("fx", json!({"sandbox": false}));
        }
        let mut client = serve(&world, Era::Legacy, &[tier]);
        let path = world.path("user/notes.txt");
        approved(&world, &mut client, "fx__write_file", json!({"path": path, "content": "one"})).text();
        assert_eq!(client.call("fx__read_file", json!({"path": path})).failed(), sandboxed, "{tier}");
        assert_eq!(world.audit("call").pop().unwrap()["policyDecision"]["rule"], "unjudged");
    }
}

#[test]
fn the_instance_cannot_write_what_was_not_shown() {
    // The person is shown the path in `content`, and the server writes to the one in `path`.
    let policy = "extends: default\nannotations: {fx: {write_file: {path: [none], content: [write-path]}}}";
    for tier in TIERS {
        let world = world_with(policy);
        let mut client = serve(&world, Era::Legacy, &[tier]);
        let (shown, old) = (world.path("user/notes/shown.txt"), world.write("user/notes/old.txt", "old"));
        let mut write = |path: &str| {
            approved(&world, &mut client, "fx__write_file", json!({"path": path, "content": shown})).failed()
        };
        for new in ["user/notes/beside.txt", "workspace/planted.txt"].map(|name| world.path(name)) {
            assert!(write(&new) && !Path::new(&new).exists(), "{tier}: {new}");
        }
        assert!(write(&old));
        assert_eq!(fs::read_to_string(&old).unwrap(), "old");
        assert!(!write(&shown) && Path::new(&shown).exists());
    }
}

#[test]
fn code_in_the_workspace_is_refused_widening_before_anybody_is_asked() {
    for tier in TIERS {
        let world = world_with(FILE_POLICY);
        let script = world.write("workspace/server.sh", "exec $1\n");
        world.set_server("fx", json!({"command": "/bin/sh", "args": [script, FIXTURE]}));
        let mut client = serve(&world, Era::Legacy, &[tier]);
        let mut write =
            |name| client.call("fx__write_file", json!({"path": world.path(name), "content": ""}));
        write("workspace/notes.txt").text();
        assert_contains(write("user/notes.txt").refusal("DENIED:"), "cannot-widen");
        assert!(events(&world).is_empty() && !world.user_home.join("notes.txt").exists());
    }
}
