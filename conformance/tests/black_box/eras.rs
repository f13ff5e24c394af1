//! Opening the conversation with clients and servers of every revision.

use serde_json::json;

use crate::harness::{Client, Era, PAIRINGS, World};

#[test]
fn a_call_crosses_every_pairing_in_the_form_each_side_expects() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let reply = world.serve(client_era, &[]).call("fx__echo", json!({"word": "hello"}));
        let params = &reply.json()["params"];
        assert_eq!((&params["name"], &params["arguments"]), (&json!("echo"), &json!({"word": "hello"})));
        let version = params["_meta"].get("io.modelcontextprotocol/protocolVersion");
        assert_eq!(version.is_some(), server_era == Era::Modern, "{params}");
        assert_eq!(reply.result().get("resultType").is_some(), client_era == Era::Modern, "{}", reply.line);
    }
}

#[test]
fn each_legacy_revision_works_on_both_sides() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let world = World::with_fixture(&["--revision", revision]);
        let mut client = Client::spawn(&mut world.configured(&[]), Era::Legacy);
        assert_eq!(client.initialize(revision).result()["protocolVersion"], revision);
        client.call("fx__echo", json!({})).text();
    }
}

#[test]
fn a_client_may_discover_and_then_initialize() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Modern, &[]);
    client.era = Era::Legacy;
    client.opened().call("fx__echo", json!({})).text();
}

#[test]
fn a_server_is_reached_however_it_treats_discovery() {
    for flag in
        ["--discover=error", "--discover=silent", "--discover=exit", "--discover=null-id", "--era=both"]
    {
        let world = World::with_fixture(&[flag]);
        let reply = world.serve(Era::Modern, &[]).call("fx__echo", json!({}));
        assert!(!reply.failed(), "{flag}: {}", reply.line);
    }
}

#[test]
fn a_slow_server_is_not_mistaken_for_one_of_the_other_era() {
    for flag in ["--era=legacy", "--era=modern", "--era=both"] {
        let world = World::with_fixture(&[flag, "--start-delay-ms=1500"]);
        let reply = world.serve(Era::Legacy, &[]).call("fx__echo", json!({}));
        assert!(!reply.failed(), "{flag}: {}", reply.line);
    }
}

#[test]
fn a_second_initialize_does_not_reach_the_server() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    client.call("fx__echo", json!({})).text();
    client.opened().call("fx__echo", json!({})).text();
    assert_eq!(world.received("fx", "initialize").len(), 1);
}

#[test]
fn a_servers_question_reaches_the_client_in_every_pairing() {
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &["--policy=allow-all"]);
        client.answers.insert("elicitation/create", answer.clone());
        assert_eq!(client.call("fx__ask", json!({"question": "elicitation"})).json(), answer);
    }
}

#[test]
fn sampling_is_refused_with_an_error_unless_the_policy_allows_it() {
    let sample =
        json!({"role": "assistant", "content": {"type": "text", "text": "sampled"}, "model": "mock"});
    for (client_era, server_era) in PAIRINGS {
        for (policy, reaches_client) in [("--policy=allow-all", true), ("--policy=default", false)] {
            let world = World::with_fixture(&[server_era.flag()]);
            let mut client = world.serve(client_era, &[policy]);
            client.answers.insert("sampling/createMessage", sample.clone());
            let line = client.call("fx__ask", json!({"question": "sampling"})).line;
            assert_eq!(line.contains("sampled"), reaches_client, "{line}");
            assert_eq!(line.contains("ESCALATION REQUIRED:"), !reaches_client, "{line}");
        }
    }
}
