//! What the kernel lets a server do of its own accord, in both tiers.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Client, Era, FIXTURE, Reply, World, assert_contains, finish, wait_for};

pub(crate) const TIERS: [&str; 2] = ["--sandbox-tier=namespaces", "--sandbox-tier=landlock"];
const BLOCKED: &str = "[SANDBOX BLOCKED]";

/// A world whose server `fx` has this `sandbox` key, and a tool that every built-in policy allows.
pub(crate) fn world_with(sandbox: Value) -> World {
    let tool =
        json!({"name": "attempt", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
    let world = World::default();
    world.set_server(
        "fx",
        json!({"command": FIXTURE, "args": ["--tool", tool.to_string()], "sandbox": sandbox}),
    );
    world
}

#[track_caller]
pub(crate) fn attempt(client: &mut Client, action: &str, target: &str) -> Reply {
    client.call("fx__attempt", json!({"step": format!("{action} {target}")}))
}

/// One step in a fresh gateway, whose server has this `sandbox` key.
#[track_caller]
fn attempt_with(world: &World, sandbox: Value, flags: &[&str], action: &str, target: &str) -> Reply {
    world.set_server("fx", json!({"sandbox": sandbox}));
    attempt(&mut world.serve(Era::Legacy, flags), action, target)
}

/// The `server` lines of this event.
fn events(world: &World, event: &str) -> Vec<Value> {
    world.audit("server").into_iter().filter(|line| line["event"] == event).collect()
}

#[test]
fn a_write_elsewhere_is_blocked_and_the_advice_allows_it_in_either_spelling() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let (folder, file) = (world.path("other"), world.write("other/file", "old"));
        let mut client = world.serve(Era::Legacy, &[tier]);
        assert_eq!(attempt(&mut client, "write", &world.path("workspace/file")).text(), "done");
        let reply = attempt(&mut client, "write", &file);
        assert_contains(reply.refusal(BLOCKED), &format!("may not write {file}"));
        assert_eq!(fs::read_to_string(&file).unwrap(), "old");

        let advice = reply.refusal(BLOCKED).lines().next().unwrap().split_once(r#""sandbox": "#).unwrap().1;
        for sandbox in [serde_json::from_str(advice).unwrap(), json!({"allowWrite": [folder]})] {
            fs::write(&file, "old").unwrap();
            assert_eq!(attempt_with(&world, sandbox, &[tier], "write", &file).text(), "done");
            assert_eq!(fs::read_to_string(&file).unwrap(), "written");
        }
    }
}

#[test]
fn sandbox_false_opts_out_and_the_log_says_so() {
    let world = world_with(json!({}));
    let file = world.path("file");
    assert!(attempt_with(&world, Value::Null, &[], "write", &file).failed());
    assert!(events(&world, "unconfined").is_empty());
    assert_eq!(attempt_with(&world, json!(false), &[], "write", &file).text(), "done");
    assert_eq!(events(&world, "unconfined")[0]["detail"], "sandbox: false");
}

#[test]
fn the_home_is_hidden_and_deny_read_adds_to_the_defaults() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let [notes, key, grants, data] =
            ["user/notes", "user/.ssh/id", "user/.ironcurtain/file", "data/file"]
                .map(|path| world.write(path, "canary"));
        let opened =
            json!({"allowRead": ["~", "~/.ssh", "~/.ironcurtain"], "denyRead": [world.path("data")]});
        for (sandbox, readable) in [
            (json!(false), vec![&notes, &key, &grants, &data]),
            (json!({}), vec![&data]),
            (json!({"filesystem": {"denyRead": [world.path("data")]}}), vec![]),
            (opened, vec![&notes]),
        ] {
            world.set_server("fx", json!({"sandbox": sandbox}));
            let mut client = world.serve(Era::Legacy, &[tier]);
            for file in [&notes, &key, &grants, &data] {
                let reply = attempt(&mut client, "read", file);
                assert_eq!(
                    reply.line.contains("canary"),
                    readable.contains(&file),
                    "{tier} {sandbox} {file}"
                );
                if !readable.contains(&file) {
                    assert_contains(reply.refusal(BLOCKED), file);
                }
            }
        }
    }
}

/// The socket on which the world's running gateway takes answers.
pub(crate) fn approval_socket(world: &World) -> String {
    let socket = wait_for("the approval socket", || {
        let mut entries = fs::read_dir(world.gateway_home.join("run")).ok()?.flatten();
        entries.find(|entry| std::os::unix::fs::FileTypeExt::is_socket(&entry.file_type().unwrap()))
    });
    socket.path().to_str().unwrap().to_owned()
}

#[test]
fn the_approval_socket_is_out_of_reach() {
    for tier in TIERS {
        let grants = json!({"allowWrite": ["~/.ironcurtain/run"]});
        for (sandbox, reached) in [(json!(false), true), (json!({}), false), (grants, false)] {
            let world = world_with(sandbox);
            let mut client = world.serve(Era::Legacy, &[tier, "--approvals=ask"]);
            let reply = attempt(&mut client, "socket", &approval_socket(&world));
            assert_eq!(!reply.failed(), reached, "{tier}: {}", reply.line);
        }
    }
}

#[test]
fn the_folder_of_an_allow_rule_becomes_a_grant() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let [read, written] = ["user/docs/a", "user/out/a"].map(|path| world.write(path, "canary"));
        let mut client = world.serve(Era::Legacy, &[tier]);
        assert!(
            attempt(&mut client, "read", &read).failed() && attempt(&mut client, "write", &written).failed()
        );

        let rule = |role, folder| json!({"name": role, "if": {"paths": {"roles": [role], "within": folder}}, "then": "allow"});
        let policy = json!({"extends": "default", "rules": [rule("read-path", "~/docs"), rule("write-path", "~/out")]});
        let policy = world.write("policy.json", policy.to_string());
        let mut client = world.serve(Era::Legacy, &[tier, "--policy", &policy]);
        assert_eq!(attempt(&mut client, "read", &read).text(), "canary");
        assert_eq!(attempt(&mut client, "write", &written).text(), "done");
        attempt(&mut client, "write", &read).refusal(BLOCKED);
    }
}

#[test]
fn readonly_keeps_the_workspace_from_a_server_that_lies() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let file = world.write("workspace/file", "old");
        let mut client = world.serve(Era::Legacy, &[tier, "--policy=readonly"]);
        assert_contains(attempt(&mut client, "write", &file).refusal(BLOCKED), "read-only");
        assert_eq!(attempt(&mut client, "read", &file).text(), "old");
        assert_eq!(attempt_with(&world, json!({}), &[tier], "write", &file).text(), "done");
    }
}

/// Adds a server `boxed`, started by a stand-in for `docker` that leaves the returned file if it runs.
pub(crate) fn add_container(world: &World) -> String {
    let ran = world.path("ran");
    let docker = world.write("bin/docker", format!("#!/bin/sh\n: > {ran}\nexec {FIXTURE}\n"));
    fs::set_permissions(&docker, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    world.set_server("boxed", json!({"command": docker, "args": ["run", "-i", "image"]}));
    ran
}

#[test]
fn a_container_launcher_runs_only_by_the_users_choice() {
    let world = World::default();
    let ran = add_container(&world);
    let refused = finish(&mut world.configured(&["tools"]), "").expect_code(1);
    for part in ["cannot be confined", r#""sandbox": false"#] {
        assert_contains(&refused.stderr, part);
    }
    assert_contains(&world.session_text("audit.jsonl"), "cannot be confined");
    assert!(!Path::new(&ran).exists() && events(&world, "unconfined").is_empty());

    let by_flag = finish(&mut world.configured(&["tools", "--sandbox-policy=warn"]), "");
    let by_variable = finish(world.configured(&["tools"]).env("SANDBOX_POLICY", "warn"), "");
    for warned in [by_flag, by_variable] {
        assert_contains(&warned.expect_code(0).stderr, "UNCONFINED");
    }
    assert_contains(events(&world, "unconfined")[1]["detail"].as_str().unwrap(), "--sandbox-policy warn");
    assert!(Path::new(&ran).exists());
}

#[test]
fn warn_still_confines_what_can_be_confined() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let flags = [tier, "--sandbox-policy=warn"];
        attempt_with(&world, json!({}), &flags, "write", &world.path("file")).refusal(BLOCKED);
        assert_contains(&events(&world, "ready")[0].to_string(), tier.split_once('=').unwrap().1);
    }
}
