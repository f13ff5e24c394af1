//! Resources and prompts are routed, judged and logged like tool calls.

use serde_json::json;

use crate::harness::{Era, PAIRINGS, World, assert_contains, wait_until};

const REFUSED: i64 = -31403;

#[test]
fn resources_templates_and_prompts_work_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        for uri in ["fixture://note", "fixture://items/7"] {
            let reply = client.request("resources/read", json!({"uri": uri}));
            assert_eq!(reply.result()["contents"][0]["text"], format!("contents of {uri}"));
        }
        let missing = client.request("resources/read", json!({"uri": "fixture://items/missing"}));
        assert_eq!(missing.error_code(), if client_era == Era::Modern { -32602 } else { -32002 });
        client.request("prompts/get", json!({"name": "fx__greet", "arguments": {"who": "Ada"}})).result();
        let params = &world.received("fx", "prompts/get")[0]["params"];
        assert_eq!((&params["name"], &params["arguments"]["who"]), (&json!("greet"), &json!("Ada")));
        assert_eq!((world.audit("intent").len(), world.audit("call").len()), (4, 4));
    }
}

#[test]
fn a_resource_is_read_from_the_server_that_lists_it() {
    let world = World::with_fixture(&[]);
    world.add_fixture("owner", &["--resource=owned://thing"]);
    world.serve(Era::Legacy, &[]).request("resources/read", json!({"uri": "owned://thing"})).result();
    assert_eq!(["fx", "owner"].map(|server| world.received(server, "resources/read").len()), [0, 1]);
}

#[test]
fn a_file_uri_is_judged_as_a_read_of_its_path() {
    let world = World::with_fixture(&[]);
    let inside = world.write("workspace/a.txt", "inside");
    let outside = world.write("elsewhere/b.txt", "outside");
    let key = world.write("user/.ssh/id_test", "made-up key");
    for era in Era::BOTH {
        let mut client = world.serve(era, &[]);
        let mut read =
            |path: &str| client.request("resources/read", json!({"uri": format!("file://{path}")}));
        assert_eq!(read(&inside).result()["contents"][0]["text"], "inside");
        for (path, prefix) in [
            (outside.clone(), "ESCALATION REQUIRED:"),
            (world.path("workspace/%2e%2e/elsewhere/b.txt"), "ESCALATION REQUIRED:"),
            (key.clone(), "DENIED:"),
            (key.replace(".ssh", "%2Essh"), "DENIED:"),
        ] {
            let reply = read(&path);
            assert_eq!(reply.error_code(), REFUSED, "{path}");
            assert_contains(&reply.line, prefix);
        }
    }
    assert_eq!(world.received("fx", "resources/read").len(), 2);
    assert_eq!(world.audit("call").iter().filter(|call| call["result"]["status"] == "denied").count(), 8);
}

#[test]
fn a_rule_can_refuse_prompts() {
    let world = World::with_fixture(&[]);
    let rule = "{name: no-prompts, if: {method: [prompts/get]}, then: deny, reason: Not here.}";
    let policy = world.write("policy.yaml", format!("extends: default\nrules: [{rule}]"));
    let reply =
        world.serve(Era::Legacy, &["--policy", &policy]).request("prompts/get", json!({"name": "fx__greet"}));
    assert_eq!(reply.error_code(), REFUSED);
    assert_contains(&reply.line, "no-prompts");
    assert!(world.received("fx", "prompts/get").is_empty());
    assert_eq!(world.audit("call")[0]["policyDecision"]["rule"], "no-prompts");
}

#[test]
fn resource_updates_reach_a_subscriber_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        client.subscribe(&["fixture://note"]);
        let method = if server_era == Era::Modern { "subscriptions/listen" } else { "resources/subscribe" };
        wait_until("the subscription", || {
            json!(world.received("fx", method)).to_string().contains("fixture://note")
        });
        client.call("fx__touch", json!({})).text();
        assert_eq!(client.notification("notifications/resources/updated")["uri"], "fixture://note");
    }
}
