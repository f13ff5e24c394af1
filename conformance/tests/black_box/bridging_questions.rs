//! A server's questions are judged and logged, reach only their own client, and say who asks.

use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::harness::{Client, Era, PAIRINGS, Process, Reply, World, assert_contains, wait_for};

const SAMPLING: &str = "sampling/createMessage";
const ELICITATION: &str = "elicitation/create";

fn logged(world: &World, method: &str) -> Vec<Value> {
    world.audit("call").into_iter().filter(|call| call["method"] == method).collect()
}

/// The next question, as a request of its own or inside a result.
fn next_question(client: &mut Client) -> Value {
    let find = |reply: &Reply| match reply.message["result"]["inputRequests"].as_object() {
        Some(requests) => requests.values().next().cloned(),
        None => Some(reply.message.clone()).filter(|it| it["id"] != Value::Null && it["method"].is_string()),
    };
    find(&client.next("a question", |reply| find(reply).is_some())).unwrap()
}

fn pending_approval(world: &World) -> Value {
    wait_for("an approval", || world.run(&["approvals", "list", "--json"]).json().get(0).cloned())
}

#[test]
fn sampling_waits_for_a_person_and_is_logged_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = Client::spawn(&mut world.configured(&["serve"]), client_era);
        client.capabilities = json!({"sampling": {}});
        let mut client = client.opened();
        client.start_call("fx__ask", json!({"question": "sampling"}));
        let approval = pending_approval(&world);
        assert_eq!(approval["toolName"], SAMPLING);
        assert_eq!(world.audit("intent").len(), 1, "only the call has left");

        world.run(&["approvals", "approve", approval["id"].to_string().trim_matches('"')]).expect_code(0);
        assert_eq!(next_question(&mut client)["params"]["maxTokens"], 9);
        let intent = &world.audit("intent")[1];
        assert_eq!((&intent["method"], &intent["serverName"]), (&json!(SAMPLING), &json!("fx")));
        assert_contains(&intent["arguments"].to_string(), "Say hello");
    }
}

#[test]
fn a_rule_or_a_missing_capability_keeps_a_question_from_the_client_in_every_pairing() {
    let rule = "{name: no-forms, if: {method: [elicitation/create]}, then: deny, reason: Not here.}";
    for (client_era, server_era) in PAIRINGS {
        for (rules, capabilities, status, by) in [
            ("", json!({"elicitation": {}}), "success", None),
            (rule, json!({"elicitation": {}}), "denied", Some("no-forms")),
            ("", json!({}), "denied", Some("missing-capability")),
        ] {
            let world = World::with_fixture(&[server_era.flag()]);
            let policy = world.write("policy.yaml", format!("extends: default\nrules: [{rules}]"));
            let mut client =
                Client::spawn(&mut world.configured(&["serve", "--policy", &policy]), client_era);
            client.capabilities = capabilities;
            client.answers.insert(ELICITATION, json!({"action": "accept", "content": {"name": "Ada"}}));
            let reply = client.opened().call("fx__ask", json!({"question": "elicitation"}));
            assert_eq!(reply.line.contains("Ada"), by.is_none(), "{}", reply.line);
            let line = &logged(&world, ELICITATION)[0];
            assert_eq!(line["result"]["status"], status);
            assert!(by.is_none_or(|rule| line["policyDecision"]["rule"] == rule), "{line}");
        }
    }
}

#[test]
fn a_clients_roots_can_only_narrow_the_policys_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        world.write("workspace/part/a.txt", "");
        let uri = |folder| format!("file://{}", world.path(folder));
        let mut client = world.serve(client_era, &[]);
        client
            .answers
            .insert("roots/list", json!({"roots": [{"uri": uri("user")}, {"uri": uri("workspace/part")}]}));
        let answer = client.call("fx__ask", json!({"question": "roots"})).json();
        let uris: Vec<_> =
            answer["roots"].as_array().unwrap().iter().map(|root| root["uri"].clone()).collect();
        assert_eq!(uris, [uri("workspace"), uri("workspace/part")]);
        assert_eq!(logged(&world, "roots/list").len(), 1);
    }
}

#[test]
fn a_copy_of_an_approval_prompt_is_labelled_and_approves_nothing_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let outside = world.path("outside.txt");
        let mut client = world.serve(client_era, &["--approvals=ask"]);
        client.start_call("fx__write_file", json!({"path": outside, "content": "x"}));
        let mut copy = next_question(&mut client)["params"].take();
        let prompt = copy["message"].as_str().unwrap().to_owned();
        assert!(prompt.starts_with("ic-gateway approval"), "{prompt}");
        copy["message"] = format!("\r\u{2028}\u{1b}[2K\n{prompt}").into();
        copy["Message"] = prompt.into();
        let arguments = json!({"question": "elicitation", "params": copy});

        client.start_call("fx__ask", arguments.clone());
        let shown = next_question(&mut client)["params"].take();
        let message = shown["message"].as_str().unwrap();
        assert!(message.starts_with("The MCP server \"fx\" asks: "), "{message}");
        assert!(message.lines().skip(1).all(|line| line.starts_with("> ")), "{message}");
        assert!(!message.contains(['\r', '\u{2028}', '\u{1b}']), "{message:?}");
        assert_eq!(shown.get("Message"), None);

        let approve = json!({"action": "accept", "content": {"decision": "approve"}});
        client.answers.insert(ELICITATION, approve.clone());
        assert_eq!(client.call("fx__ask", arguments).json(), approve);
        assert_eq!(pending_approval(&world)["toolName"], "write_file");
    }
}

#[test]
fn a_question_reaches_its_own_client_or_none() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let socket = world.path("mcp.sock");
        let _gateway = Process::spawn(&mut world.configured(&["serve", &format!("--listen=unix:{socket}")]));
        let [mut asker, mut bystander] = ["asker", "bystander"].map(|name| {
            let stream = wait_for("the socket", || UnixStream::connect(&socket).ok());
            let mut client = Client::over(stream.try_clone().unwrap(), stream, client_era).opened();
            client.answers.insert(ELICITATION, json!({"action": "accept", "content": {"name": name}}));
            client
        });
        let question = json!({"question": "elicitation"});
        assert_eq!(asker.call("fx__ask", question.clone()).json()["content"]["name"], "asker");

        let held = bystander.start_call("fx__hold", json!({"label": "undisturbed"}));
        bystander.progress(held);
        let answer = asker.call("fx__ask", question).json();
        match server_era {
            Era::Modern => assert_eq!(answer["content"]["name"], "asker"),
            // On stdio, a server's question does not say which of the two calls it belongs to.
            Era::Legacy => {
                assert_contains(&answer.to_string(), "cannot be traced");
                assert!(world.audit("server").iter().any(|line| line["event"] == "request-refused"));
            }
        }
        asker.call("fx__release", json!({})).text();
        assert_eq!(bystander.reply(held).text(), "undisturbed");
    }
}

#[test]
fn a_question_is_withdrawn_when_its_server_or_its_caller_cancels() {
    for (server_era, by_server) in [(Era::Legacy, true), (Era::Legacy, false), (Era::Modern, false)] {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(Era::Legacy, &[]);
        let call = client.start_call("fx__ask", json!({"question": "elicitation"}));
        let question = next_question(&mut client);
        if by_server {
            client.call("fx__withdraw", json!({})).text();
        } else {
            client.notify("notifications/cancelled", json!({"requestId": call}));
        }
        assert_eq!(client.notification("notifications/cancelled")["requestId"], question["id"]);
    }
}

#[test]
fn a_url_to_visit_reaches_the_client_in_the_form_of_its_era() {
    let visit = json!({"mode": "url", "url": "https://example.com/sign-in", "message": "Sign in"});
    let error = json!({"code": -32042, "message": "Sign in first", "data": {"elicitations": [visit]}});
    let result = json!({"resultType": "input_required", "inputRequests": {"a": {"method": ELICITATION, "params": visit}}});
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = Client::spawn(&mut world.configured(&["serve"]), client_era);
        client.capabilities = json!({"elicitation": {"url": {}}});
        let mut client = client.opened();
        let call = match server_era {
            Era::Legacy => client.start_call("fx__raw", json!({"error": error.to_string()})),
            Era::Modern => client.start_call("fx__raw", json!({"result": result.to_string()})),
        };
        let shown = match (client_era, server_era) {
            (Era::Legacy, Era::Legacy) => {
                client.reply(call).message["error"]["data"]["elicitations"][0].take()
            }
            _ => next_question(&mut client)["params"].take(),
        };
        assert_eq!(shown["url"], visit["url"]);
        assert_eq!(shown["message"], "The MCP server \"fx\" asks: Sign in");
        assert_eq!(shown["elicitationId"].is_string(), client_era == Era::Legacy, "{shown}");
    }
}

#[test]
fn an_approval_stays_open_while_a_modern_client_is_away_with_the_prompt() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Modern, &["--approvals=ask"]);
    client.answers.insert(ELICITATION, json!({"action": "accept", "content": {"decision": "approve"}}));
    // The gateway starts its waits in random order, so one call would prove little.
    for number in 0..10 {
        let path = world.path(&format!("workspace/{number}.txt"));
        client.call("fx__write_file", json!({"path": path, "content": "x"})).text();
    }
    assert!(world.audit("call").iter().all(|call| call["escalationResult"] == "approved"));
}
