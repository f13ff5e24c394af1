//! What is translated between revisions: results, batches, completion, logs and subscriptions.

use serde_json::{Value, json};

use crate::harness::{Client, Era, PAIRINGS, World, assert_contains, wait_until};

const MODERN: &str = "2026-07-28";
const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN];

fn client_of(world: &World, revision: &str) -> Client {
    let mut command = world.configured(&["serve", "--policy=allow-all"]);
    if revision == MODERN {
        return Client::spawn(&mut command, Era::Modern).opened();
    }
    let mut client = Client::spawn(&mut command, Era::Legacy);
    assert_eq!(client.initialize(revision).result()["protocolVersion"], revision);
    client
}

#[test]
fn a_call_crosses_all_twenty_five_pairs_of_revisions() {
    let world = World::default();
    for revision in REVISIONS {
        let flag = if revision == MODERN { "--era=modern".into() } else { format!("--revision={revision}") };
        world.add_fixture(revision, &[&flag]);
    }
    for ours in REVISIONS {
        let mut client = client_of(&world, ours);
        for theirs in REVISIONS {
            let reply = client.call(&format!("{theirs}__echo"), json!({"from": ours}));
            let params = &reply.json()["params"];
            assert_eq!(params["arguments"], json!({"from": ours}));
            assert_eq!(params.get("_meta").is_some(), theirs == MODERN, "{ours} to {theirs}: {params}");
            assert_eq!(reply.result().get("resultType").is_some(), ours == MODERN, "{ours} to {theirs}");
        }
    }
}

#[test]
fn content_that_a_revision_lacks_arrives_as_text() {
    let world = World::with_fixture(&["--era=modern"]);
    let audio = json!({"type": "audio", "data": "AAAA", "mimeType": "audio/wav"});
    let link = json!({"type": "resource_link", "name": "note", "uri": "fixture://note"});
    let result = json!({"content": [audio, link], "structuredContent": [1, 2]}).to_string();
    for (revision, kinds) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
        (MODERN, ["audio", "resource_link"]),
    ] {
        let reply = client_of(&world, revision).call("fx__raw", json!({"result": result}));
        assert_eq!([0, 1].map(|index| &reply.result()["content"][index]["type"]), kinds, "{revision}");
        assert_contains(&reply.line, "fixture://note");
        assert_eq!(reply.result().get("structuredContent").is_some(), revision == MODERN, "{revision}");
    }
}

#[test]
fn each_call_of_a_batch_is_judged_and_only_one_revision_has_batches() {
    let world = World::with_fixture(&["--era=modern"]);
    let protected = world.write("workspace/.env", "WORD=made-up");
    for revision in REVISIONS {
        let mut client = client_of(&world, revision);
        let calls = [("fx__echo", json!({})), ("fx__read_file", json!({"path": protected}))].map(
            |(name, arguments)| client.compose("tools/call", json!({"name": name, "arguments": arguments})),
        );
        let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        client.send_line(json!([calls[0], notification, calls[1]]).to_string());
        let reply = client.next("the batch's reply", |reply| reply.message.get("method").is_none());
        if revision != "2025-03-26" {
            assert_eq!(reply.error_code(), -32600, "{revision}");
            continue;
        }
        let replies = reply.message.as_array().unwrap();
        let text = |call: &Value| replies.iter().find(|reply| reply["id"] == call["id"]).unwrap().to_string();
        assert_eq!(replies.len(), 2);
        assert_contains(&text(&calls[0]), "echo");
        assert_contains(&text(&calls[1]), "DENIED:");
    }
    assert_eq!((world.received("fx", "tools/call").len(), world.audit("call").len()), (1, 2));
}

#[test]
fn completion_reaches_the_owner_of_a_prompt_or_template_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        let template = json!({"type": "ref/resource", "uri": "fixture://items/{id}"});
        for reference in [&json!({"type": "ref/prompt", "name": "fx__greet"}), &template] {
            let params = json!({"ref": reference, "argument": {"name": "who", "value": "A"}});
            let reply = client.request("completion/complete", params);
            assert_eq!(reply.result()["completion"]["values"], json!(["Ada", "Alan"]));
        }
        let received = world.received("fx", "completion/complete");
        assert_eq!(received[0]["params"]["ref"]["name"], "greet");
        assert_eq!(received[1]["params"]["ref"], template);
    }
}

#[test]
fn a_log_message_below_the_clients_level_is_held_back_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        let mut meta = json!({});
        match client_era {
            Era::Legacy => assert!(!client.request("logging/setLevel", json!({"level": "error"})).failed()),
            Era::Modern => {
                client.call("fx__log", json!({"level": "alert", "text": "not asked for"})).text();
                meta["io.modelcontextprotocol/logLevel"] = "error".into();
            }
        }
        for level in ["warning", "error"] {
            let arguments = json!({"level": level, "text": level});
            client
                .request("tools/call", json!({"name": "fx__log", "arguments": arguments, "_meta": meta}))
                .text();
        }
        assert_eq!(client.notification("notifications/message")["data"], "error");
    }
}

#[test]
fn a_subscription_ends_at_the_server_when_the_client_ends_it_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        let uri = json!({"uri": "fixture://note"});
        let stream = (client_era == Era::Modern).then(|| {
            let filter = json!({"resourceSubscriptions": ["fixture://note"]});
            let stream = client.send("subscriptions/listen", json!({"notifications": filter}));
            assert_eq!(
                client.notification("notifications/subscriptions/acknowledged")["notifications"],
                filter
            );
            stream
        });
        if stream.is_none() {
            client.subscribe(&["fixture://note"]);
        }
        let subscribed = || match server_era {
            Era::Legacy => {
                world.received("fx", "resources/subscribe").len()
                    > world.received("fx", "resources/unsubscribe").len()
            }
            Era::Modern => {
                json!(world.received("fx", "subscriptions/listen").last()).to_string().contains("://note")
            }
        };
        wait_until("the subscription", subscribed);
        client.call("fx__touch", json!({})).text();
        let update = client.notification("notifications/resources/updated");
        assert_eq!(update["_meta"]["io.modelcontextprotocol/subscriptionId"], json!(stream), "{update}");

        match stream {
            Some(stream) => client.notify("notifications/cancelled", json!({"requestId": stream})),
            None => assert!(!client.request("resources/unsubscribe", uri).failed()),
        }
        wait_until("its end", || !subscribed());
    }
}
