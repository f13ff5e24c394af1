//! Two named clients of one gateway see nothing of each other.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Era, World, assert_contains, finish, processes_with, wait_until};
use crate::listen_support::{Http, Running, call, listen_command};

const TOKENS: [(&str, &str); 2] =
    [("ANN_TOKEN", "first-token-for-tests"), ("BOB_TOKEN", "second-token-for-tests")];

fn start(bobs_policy: &str) -> (World, Running, [Http; 2]) {
    let world = World::with_fixture(&[]);
    if bobs_policy == "readonly" {
        // Its workspace is read-only, so this server cannot record what it receives.
        world.set_server("fx", json!({"args": []}));
    }
    let bob = json!({"tokenEnv": "BOB_TOKEN", "policy": bobs_policy});
    world.settings(json!({"clients": {"ann": {"tokenEnv": "ANN_TOKEN"}, "bob": bob}}));
    let gateway = Running::start(listen_command(&world).arg("--policy=allow-all").envs(TOKENS));
    let clients = TOKENS.map(|(_, token)| gateway.http.with_token(token));
    (world, gateway, clients)
}

#[test]
fn each_has_its_own_policy_audit_identity_and_metrics() {
    let (world, gateway, [ann, bob]) = start("readonly");
    let write = call("fx__write_file", json!({"path": world.path("workspace/note"), "content": "x"}));
    ann.in_new_session().post(&write).reply().text();
    bob.in_new_session().post(&write).reply().refusal("DENIED");
    let summary = |line: &serde_json::Value| json!([line["principal"], line["result"]["status"]]);
    let calls: Vec<_> = world.audit("call").iter().map(summary).collect();
    assert_eq!(calls, [json!(["ann", "success"]), json!(["bob", "denied"])]);
    let sees = |http: &Http| {
        let metrics = http.ask("GET /metrics").text();
        ["\"ann\"", "\"bob\""].map(|name| metrics.contains(name))
    };
    assert_eq!([&ann, &bob, &gateway.http].map(sees), [[true, false], [false, true], [true, true]]);
}

#[test]
fn the_same_request_id_and_a_stolen_session_id_lead_nowhere() {
    let (_world, _gateway, [ann, bob]) = start("allow-all");
    let (ann, bob) = (ann.in_new_session(), bob.in_new_session());
    let mut anns = ann.post(call("fx__hold", json!({"label": "ann's"})));
    let (event_id, _) = anns.next().unwrap();

    let stolen = ann.with_token(TOKENS[1].1);
    assert_eq!(stolen.post(call("fx__release", json!({}))).status, 404);
    assert_eq!(stolen.with("last-event-id", &event_id).ask("GET /mcp").status, 404);
    assert_eq!(stolen.ask("DELETE /mcp").status, 404);
    assert_eq!(bob.with("last-event-id", &event_id).ask("GET /mcp").status, 410);

    let bobs = bob.post(call("fx__hold", json!({"label": "bob's"})));
    bob.post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}));
    assert!(!bobs.text().contains("result"));
    ann.post(call("fx__release", json!({}))).reply().text();
    assert_eq!(anns.reply().text(), "ann's");
}

#[test]
fn server_state_and_notifications_stay_with_their_principal() {
    for era in Era::BOTH {
        let (_world, _gateway, [ann, bob]) = start("allow-all");
        let mut clients = [ann.client(era), ann.client(era), bob.client(era)];
        for client in &mut clients {
            client.tool_names();
            client.subscribe(&["fixture://note"]);
        }
        let [ann, anns_other, bob] = &mut clients;
        ann.call("fx__add_tool", json!({"name": "secret"})).text();
        anns_other.notification("notifications/tools/list_changed");
        assert!(anns_other.tool_names().contains(&"fx__secret".to_owned()));

        // This message comes later on the same stream, so a leaked one would have arrived before it.
        bob.call("fx__touch", json!({})).text();
        bob.notification("notifications/resources/updated");
        assert!(bob.backlog.is_empty());
        assert!(!bob.tool_names().contains(&"fx__secret".to_owned()));
    }
}

#[test]
fn a_request_handle_works_only_for_the_principal_that_got_it() {
    let (_world, _gateway, clients) = start("allow-all");
    let [mut ann, mut bob] = clients.map(|http| http.client(Era::Modern));
    let mut params = json!({"name": "fx__ask", "arguments": {"question": "elicitation"}});
    let asked = ann.request("tools/call", params.clone());
    let key = asked.result()["inputRequests"].as_object().unwrap().keys().next().unwrap();
    params["requestState"] = asked.result()["requestState"].clone();
    params["inputResponses"] = json!({key: {"action": "accept", "content": {"name": "Ann"}}});
    assert_eq!(bob.request("tools/call", params.clone()).error_code(), -32602);
    assert_contains(ann.request("tools/call", params).text(), "Ann");
}

#[test]
fn a_client_removed_by_a_reload_loses_its_token_calls_and_servers() {
    // In the second, the reload also gives two clients one token, which must not keep the removed one in.
    for clients in [
        json!({"ann": {"tokenEnv": "ANN_TOKEN"}}),
        json!({"ann": {"tokenEnv": "ANN_TOKEN"}, "twin": {"tokenEnv": "ANN_TOKEN"}}),
    ] {
        let (world, gateway, [ann, bob]) = start("allow-all");
        let (ann, bob) = (ann.in_new_session(), bob.in_new_session());
        let mut held = bob.post(call("fx__hold", json!({})));
        held.next().unwrap();
        ann.post(call("fx__echo", json!({}))).reply().text();
        let servers = || processes_with(&world.path("workspace/fx.received")).len();
        let before = servers();

        world.settings(json!({"clients": clients}));
        gateway.process.signal(Signal::SIGHUP);
        assert!(held.next().is_none());
        assert_eq!(bob.post(call("fx__echo", json!({}))).status, 401);
        ann.post(call("fx__echo", json!({}))).reply().text();
        wait_until("the removed client's server to stop", || servers() < before);
    }
}

#[test]
fn a_call_that_waits_for_input_does_not_keep_a_removed_clients_server_running() {
    let (world, gateway, [_, bob]) = start("allow-all");
    let question = json!({"name": "fx__ask", "arguments": {"question": "elicitation"}});
    let asked = bob.client(Era::Modern).request("tools/call", question);
    assert_eq!(asked.result()["resultType"], "input_required");
    world.settings(json!({}));
    gateway.process.signal(Signal::SIGHUP);
    let is_cancelled = |line: &serde_json::Value| line["principal"] == "bob" && line["toolName"] == "ask";
    wait_until("the call to end", || world.audit("call").iter().any(is_cancelled));
    // The one that is left is the Unix socket's.
    wait_until("the server to stop", || processes_with(&world.path("workspace/fx.received")).len() == 1);
}

#[test]
fn a_client_cannot_take_the_name_of_a_built_in_principal() {
    let world = World::with_fixture(&[]);
    for name in ["http", "stdio", "cli", "agent"] {
        world.settings(json!({"clients": {name: {"tokenEnv": "ANN_TOKEN"}}}));
        assert_contains(&finish(listen_command(&world).envs(TOKENS), "").expect_code(2).stderr, "built-in");
        assert_contains(&world.run(&["run", "--", "true"]).expect_code(125).stderr, "built-in");
    }
}

#[test]
fn two_clients_cannot_start_with_one_token() {
    let world = World::with_fixture(&[]);
    world.settings(json!({"clients": {"ann": {"tokenEnv": "ANN_TOKEN"}, "bob": {"tokenEnv": "ANN_TOKEN"}}}));
    assert_contains(&finish(listen_command(&world).envs(TOKENS), "").expect_code(2).stderr, "same token");
}
