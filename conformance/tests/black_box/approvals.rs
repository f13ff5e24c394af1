//! The life of an escalated call, answered from the command line.

use std::fs;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::approvals_support::*;
use crate::harness::{Era, World, assert_contains, wait_until};

#[test]
fn a_held_call_reports_progress_and_runs_when_approved() {
    for era in Era::BOTH {
        let world = world_holding(HOLD);
        let mut client = serve(&world, era, &[]);
        let call = client.start_call(POST, json!({"to": "ada"}));
        let (progress, request) = (client.progress(call), the_request(&world));
        assert_contains(progress["message"].as_str().unwrap(), id(&request));
        assert_eq!(
            ["kind", "serverName", "toolName", "arguments"].map(|key| request[key].clone()),
            [json!("call"), json!("fx"), json!("post"), json!({"to": "ada"})]
        );
        assert!(ran(&world).is_empty());

        answer(&world, "approve", &[]);
        client.reply(call).text();
        assert_eq!(ran(&world), [json!({"to": "ada"})]);
        assert_eq!(events(&world), ["opened", "approved", "spent"]);
        let line = world.audit("call").pop().unwrap();
        assert_eq!((&line["escalationResult"], &line["approvalId"]), (&json!("approved"), &request["id"]));
    }
}

#[test]
fn after_the_hold_an_approval_is_spent_once_by_the_identical_call() {
    for era in Era::BOTH {
        let world = world_holding(1);
        let mut client = serve(&world, era, &[]);
        let call = client.start_call(POST, json!({"to": "ada", "n": 1}));
        let steps = [(); 2].map(|()| client.progress(call)["progress"].as_f64().unwrap());
        assert!(steps[0] < steps[1]);
        assert_contains(client.reply(call).refusal(PENDING), id(&the_request(&world)));

        answer(&world, "approve", &[]);
        client.call(POST, json!({"to": "eve", "n": 1})).refusal(PENDING);
        assert!(ran(&world).is_empty());
        client.call(POST, json!({"n": 1, "to": "ada"})).text();
        client.call(POST, json!({"n": 1, "to": "ada"})).refusal(PENDING);
        assert_eq!(ran(&world), [json!({"n": 1, "to": "ada"})]);
    }
}

#[test]
fn a_denial_carries_its_note_to_the_agent() {
    for hold in [HOLD, NO_HOLD] {
        let world = world_holding(hold);
        let mut client = serve(&world, Era::Legacy, &[]);
        let call = client.start_call(POST, json!({}));
        let pending = (hold == NO_HOLD).then(|| client.reply(call));
        answer(&world, "deny", &["--note", "Ask Ada first."]);
        let reply = if pending.is_some() { client.call(POST, json!({})) } else { client.reply(call) };
        assert_contains(reply.refusal(DENIED), "Ask Ada first.");
        assert!(ran(&world).is_empty());
        assert_eq!(events(&world), ["opened", "denied"]);
    }
}

#[test]
fn a_request_that_nobody_answers_is_logged_as_a_timeout() {
    let world = world_holding(HOLD);
    world.settings(json!({"escalationTimeoutSeconds": 30, "approvals": {"notify": false}}));
    let mut client = serve(&world, Era::Legacy, &[]);
    assert_contains(client.call(POST, json!({})).refusal(DENIED), "timed out");
    assert_eq!(events(&world), ["opened", "timeout"]);
    assert_eq!(world.audit("call")[0]["escalationResult"], "timeout");
    world.run(&["approvals", "approve", id(&world.audit("approval")[0])]).expect_code(1);
    assert!(ran(&world).is_empty());
}

#[test]
fn a_cancelled_call_never_runs() {
    for era in Era::BOTH {
        let world = world_holding(HOLD);
        let mut client = serve(&world, era, &[]);
        let call = client.start_call(POST, json!({}));
        let request = the_request(&world);
        client.notify("notifications/cancelled", json!({"requestId": call}));
        wait_until("the request is withdrawn", || waiting(&world).is_empty());
        world.run(&["approvals", "approve", id(&request)]).expect_code(1);

        client.call("fx__echo", json!({"later": true})).text();
        assert_eq!(ran(&world), [json!({"later": true})]);
        assert_eq!(events(&world), ["opened", "withdrawn"]);
    }
}

#[test]
fn a_client_that_leaves_takes_its_request_along() {
    let world = world_holding(HOLD);
    let mut client = serve(&world, Era::Legacy, &[]);
    client.start_call(POST, json!({}));
    the_request(&world);
    assert!(client.close().success());
    assert_eq!(events(&world), ["opened", "withdrawn"]);
    assert!(ran(&world).is_empty());
}

/// Lets the running server read this folder, so that an approved read needs no one-call instance, which could not
/// record its calls. The policy still asks.
fn let_sandbox_read(world: &World, name: &str) {
    world.set_server("fx", json!({"sandbox": {"allowRead": [world.path(name)]}}));
}

#[test]
fn a_link_swapped_during_the_wait_voids_the_approval() {
    let world = world_holding(HOLD);
    let [shown, other, key] =
        ["shown.txt", "other.txt", "user/.ssh/id"].map(|name| world.write(name, format!("text of {name}")));
    let link = world.path("workspace/link");
    let_sandbox_read(&world, "shown.txt");
    let mut client = serve(&world, Era::Legacy, &[]);
    let mut read_while_swapping_to = |target: &str| {
        symlink(&shown, &link).unwrap();
        let call = client.start_call("fx__read_file", json!({"path": link}));
        assert_eq!(the_request(&world)["arguments"]["path"], shown);
        fs::remove_file(&link).unwrap();
        symlink(target, &link).unwrap();
        answer(&world, "approve", &[]);
        let reply = client.reply(call);
        fs::remove_file(&link).unwrap();
        reply
    };
    assert_contains(read_while_swapping_to(&other).refusal(DENIED), "changed during the wait");
    read_while_swapping_to(&key).refusal("DENIED:");
    assert!(ran(&world).is_empty());
    assert_eq!(read_while_swapping_to(&shown).text(), "text of shown.txt");
}

#[test]
fn a_session_grant_ends_with_its_gateway_and_an_always_grant_when_revoked() {
    for (flag, lasts) in [("--session", false), ("--always", true)] {
        let world = world_holding(NO_HOLD);
        let [file, beside] =
            ["notes/a.txt", "notes/b.txt"].map(|name| json!({"path": world.write(name, "")}));
        let_sandbox_read(&world, "notes");
        let mut first = serve(&world, Era::Legacy, &[]);
        first.call("fx__read_file", file.clone()).refusal(PENDING);
        assert_contains(&answer(&world, "approve", &[flag]), &format!("only {}", world.path("notes/a.txt")));
        for _ in 0..3 {
            first.call("fx__read_file", file.clone()).text();
        }
        first.call("fx__read_file", beside).refusal(PENDING);
        assert_eq!(grants(&world).len(), 1);
        first.close();

        let mut second = serve(&world, Era::Legacy, &[]);
        assert_eq!(grants(&world).len(), usize::from(lasts));
        if lasts {
            second.call("fx__read_file", file.clone()).text();
            world.run(&["approvals", "revoke", id(&grants(&world)[0])]).expect_code(0);
            assert!(grants(&world).is_empty());
        }
        second.call("fx__read_file", file).refusal(PENDING);
    }
}

#[test]
fn a_folder_grant_yields_to_a_deny_and_can_be_revoked() {
    let world = world_holding(NO_HOLD);
    let rule = "rules: [{name: no-keys, if: {paths: {roles: [read-path], glob: '**/*.key'}}, then: deny}]";
    world.write("policy.yaml", format!("{FILE_POLICY}{rule}"));
    world.write("notes/a.txt", "");
    let_sandbox_read(&world, "notes");
    let mut client = serve(&world, Era::Legacy, &[]);
    let mut read = |name: &str| client.call("fx__read_file", json!({"path": world.write(name, name)}));
    read("notes/a.txt").refusal(PENDING);
    answer(&world, "approve", &["--session", "--wide"]);

    assert_eq!(read("notes/deep/b.txt").text(), "notes/deep/b.txt");
    assert_contains(read("notes/deep/b.key").refusal("DENIED:"), "no-keys");
    read("notes-old/a.txt").refusal(PENDING);
    world.run(&["approvals", "revoke", id(&grants(&world)[0])]).expect_code(0);
    read("notes/deep/b.txt").refusal(PENDING);
    read("notes/a.txt").refusal(PENDING);
    assert_eq!(ran(&world).len(), 1);
}

#[test]
fn an_approved_read_reaches_a_folder_made_beside_a_hidden_file_after_the_start() {
    let world = world_holding(NO_HOLD);
    world.set_server("fx", json!({"args": []}));
    let mut client = serve(&world, Era::Legacy, &[]);
    client.call("fx__read_file", json!({"path": world.write("workspace/ready", "")})).text();
    let late = json!({"path": world.write("late/a.txt", "arrived")});
    client.call("fx__read_file", late.clone()).refusal(PENDING);
    answer(&world, "approve", &[]);
    assert_eq!(client.call("fx__read_file", late).text(), "arrived");
}

#[test]
fn a_lasting_grant_is_void_under_another_policy_or_server_command() {
    let world = world_holding(NO_HOLD);
    let post = || serve(&world, Era::Legacy, &[]).call(POST, json!({}));
    let mut client = serve(&world, Era::Legacy, &[]);
    client.call(POST, json!({})).refusal(PENDING);
    answer(&world, "approve", &["--always"]);
    client.close();

    world.write(
        "policy.yaml",
        format!("{FILE_POLICY}rules: [{{name: new, if: {{tool: [big]}}, then: deny}}]"),
    );
    post().refusal(PENDING);
    world.write("policy.yaml", FILE_POLICY);
    post().text();
    world.set_server("fx", json!({"env": {"MODE": "other"}}));
    post().refusal(PENDING);
}

#[test]
fn two_gateways_share_one_list_and_no_approval() {
    let world = world_holding(NO_HOLD);
    let [mut first, mut second] = Era::BOTH.map(|era| serve(&world, era, &[]));
    first.call(POST, json!({})).refusal(PENDING);
    let pending = second.call(POST, json!({}));
    let open = waiting(&world);
    assert_eq!(open.len(), 2);
    assert_contains(pending.refusal(PENDING), id(&open[1]));

    world.run(&["approvals", "approve", id(&open[1])]).expect_code(0);
    first.call(POST, json!({})).refusal(PENDING);
    second.call(POST, json!({})).text();
    assert_eq!(the_request(&world)["id"], open[0]["id"]);
}

#[test]
fn a_crash_grants_nothing() {
    let world = world_holding(NO_HOLD);
    let calls = ["once", "session", "open"].map(|name| json!({name: true}));
    let mut client = serve(&world, Era::Legacy, &[]);
    for (call, flags) in calls.iter().zip([Some(&[][..]), Some(&["--session"]), None]) {
        client.call(POST, call.clone()).refusal(PENDING);
        flags.map(|flags| answer(&world, "approve", flags));
    }
    let unanswered = the_request(&world);
    client.process().signal(Signal::SIGKILL);
    client.process().wait();

    let mut client = serve(&world, Era::Legacy, &[]);
    world.run(&["approvals", "approve", id(&unanswered)]).expect_code(1);
    assert!(waiting(&world).is_empty() && grants(&world).is_empty());
    for call in calls {
        client.call(POST, call).refusal(PENDING);
    }
    assert!(ran(&world).is_empty());
}

#[test]
fn a_flood_is_merged_and_bounded_and_stalls_nothing() {
    let world = world_holding(NO_HOLD);
    let mut client = serve(&world, Era::Legacy, &[]);
    for _ in 0..100 {
        client.call(POST, json!({})).refusal(PENDING);
    }
    assert_eq!(events(&world), ["opened"]);

    for number in 1..200 {
        let reply = client.call(POST, json!({"n": number}));
        if number < ic_approvals::MAX_OPEN_PER_PRINCIPAL {
            reply.refusal(PENDING);
        } else {
            assert_contains(reply.refusal("ESCALATION REQUIRED:"), "too many requests");
        }
    }
    let open = waiting(&world);
    assert_eq!(open.len(), ic_approvals::MAX_OPEN_PER_PRINCIPAL);
    client.call("fx__echo", json!({})).text();
    world.run(&["approvals", "approve", id(&open[0])]).expect_code(0);
    client.call(POST, json!({})).text();
    client.call(POST, json!({"n": 200})).refusal(PENDING);
}
