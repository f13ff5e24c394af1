//! Calls in flight: what survives the trip, concurrency, progress, cancellation and time limits.

use serde_json::json;

use crate::harness::{Era, PAIRINGS, World, assert_contains, wait_until};

const AWKWARD: &str = r#"{"z":123456789012345678901234567890,"m":1.0E+2,"a":[-0.0,1.50]}"#;

#[test]
fn arguments_keep_their_key_order_and_number_spellings() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        let params =
            json!({"name": "fx__echo", "arguments": "HERE", "x-vendor": 1, "_meta": {"vendor/trace": "t"}});
        let request = client.compose("tools/call", params);
        client.send_line(request.to_string().replace(r#""HERE""#, AWKWARD));
        let reply = client.reply(request["id"].clone());
        for part in [AWKWARD, r#""x-vendor":1"#, r#""vendor/trace":"t""#] {
            assert_contains(reply.text(), part);
        }
    }
}

#[test]
fn results_and_errors_arrive_as_the_server_wrote_them() {
    let members = format!(r#""x-vendor":{AWKWARD},"content":[{{"text":"lone \ud800","type":"text"}}]"#);
    let error = format!(r#"{{"message":"no","code":7,"data":{AWKWARD}}}"#);
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        client.start_call("fx__raw", json!({"result": format!("{{{members}}}")}));
        assert_contains(
            &client.next("the result", |reply| reply.line.contains(r#""result""#)).line,
            &members,
        );
        assert_contains(&client.call("fx__raw", json!({"error": error})).line, &error);
    }
}

#[test]
fn messages_of_several_megabytes_pass_both_ways() {
    let world = World::with_fixture(&[]);
    let text = "word ".repeat(1 << 20);
    let reply = world.serve(Era::Legacy, &[]).call("fx__echo", json!({"text": text}));
    assert!(reply.json()["params"]["arguments"]["text"] == text);
}

#[test]
fn a_waiting_call_does_not_hold_up_later_ones() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        let held: Vec<_> =
            (0..32).map(|n| client.start_call("fx__hold", json!({"label": n.to_string()}))).collect();
        for id in &held {
            client.progress(*id);
        }
        client.call("fx__release", json!({})).text();
        for (n, id) in held.into_iter().enumerate() {
            assert_eq!(client.reply(id).text(), n.to_string());
        }
    }
}

#[test]
fn ids_come_back_as_sent_even_when_calls_share_one() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    let ids = [json!(1), json!(1), json!("1"), json!(0), json!(u64::MAX)];
    for (n, id) in ids.iter().enumerate() {
        let params = json!({"name": "fx__hold", "arguments": {"label": n.to_string()}});
        client.send_line(
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string(),
        );
    }
    wait_until("all calls to arrive", || world.received("fx", "tools/call").len() == ids.len());
    client.start_call("fx__release", json!({}));
    for (n, id) in ids.iter().enumerate() {
        let reply = client
            .next("a held call", |reply| reply.message["result"]["content"][0]["text"] == *n.to_string());
        assert_eq!(&reply.message["id"], id);
    }
}

#[test]
fn progress_arrives_in_order_under_the_clients_token() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        let id = client.start_call("fx__sleep", json!({"ms": 30, "steps": 3}));
        client.reply(id).text();
        assert_eq!([(); 3].map(|()| client.progress(id)["progress"].clone()), [1, 2, 3]);
    }
}

#[test]
fn a_cancellation_stops_just_that_call() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        let [dropped, kept] = ["dropped", "kept"].map(|label| {
            let id = client.start_call("fx__hold", json!({"label": label}));
            client.progress(id);
            id
        });
        client.notify("notifications/cancelled", json!({"requestId": dropped}));
        wait_until("the cancellation", || !world.received("fx", "notifications/cancelled").is_empty());
        assert_eq!(client.call("fx__cancelled", json!({})).json(), json!(["dropped"]));
        client.call("fx__release", json!({})).text();
        assert_eq!(client.reply(kept).text(), "kept");
        assert!(client.backlog.iter().all(|reply| reply.message["id"] != dropped));
        let holds = world.audit("call").into_iter().filter(|call| call["toolName"] == "hold");
        assert_eq!(holds.count(), 2, "a cancelled call ends with a `call` line too");
    }
}

#[test]
fn a_call_past_its_time_limit_fails_and_is_cancelled() {
    let world = World::with_fixture(&[]);
    world.settings(json!({"limits": {"callTimeoutSeconds": 2}}));
    let mut client = world.serve(Era::Legacy, &[]);
    let reply = client.call("fx__hold", json!({"label": "slow"}));
    assert!(reply.failed(), "{}", reply.line);
    assert_contains(&reply.line, "callTimeoutSeconds");
    assert_eq!(client.call("fx__cancelled", json!({})).json(), json!(["slow"]));
}

#[test]
fn log_messages_reach_a_client_that_asked() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        let mut params = json!({"name": "fx__log", "arguments": {"level": "error", "text": "overheated"}});
        match client_era {
            Era::Legacy => assert!(!client.request("logging/setLevel", json!({"level": "info"})).failed()),
            Era::Modern => params["_meta"] = json!({"io.modelcontextprotocol/logLevel": "info"}),
        }
        client.request("tools/call", params).text();
        assert_eq!(client.notification("notifications/message")["data"], "overheated");
    }
}

#[test]
fn calls_sent_before_the_end_of_input_are_answered() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    let id = client.start_call("fx__sleep", json!({"ms": 100}));
    assert!(client.close().success());
    client.reply(id).text();
}
