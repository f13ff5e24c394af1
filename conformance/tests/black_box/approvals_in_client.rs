//! Approvals given inside the client, through elicitation.

use serde_json::{Value, json};

use crate::approvals_support::*;
use crate::harness::{Client, Era, World, assert_contains};
use crate::listen_support::{MAIN_TOKEN, Running};

const ELICIT: &str = "elicitation/create";

fn choosing(mut client: Client, form: Value) -> Client {
    client.answers.insert(ELICIT, json!({"action": "accept", "content": form}));
    client
}

fn serve_choosing(world: &World, era: Era, flags: &[&str], form: Value) -> Client {
    choosing(spawn(world, era, flags).opened(), form)
}

#[test]
fn the_user_approves_once_or_for_the_session() {
    for era in Era::BOTH {
        let world = world_holding(HOLD);
        let mut client = serve_choosing(&world, era, &[], json!({"decision": "approve"}));
        client.call(POST, json!({})).text();
        assert_eq!(world.audit("approval")[1]["by"], "client");
        assert!(grants(&world).is_empty());

        let mut client = choosing(client, json!({"decision": "approve for this session"}));
        client.call(POST, json!({})).text();
        let mut client = choosing(client, json!({"decision": "deny"}));
        client.call(POST, json!({})).text();
        assert_eq!((ran(&world).len(), grants(&world).len()), (3, 1));
    }
}

#[test]
fn the_user_denies_with_a_note() {
    for era in Era::BOTH {
        let world = world_holding(HOLD);
        let mut client = serve_choosing(&world, era, &[], json!({"decision": "deny", "note": "Not today."}));
        assert_contains(client.call(POST, json!({})).refusal(DENIED), "Not today.");
        assert!(ran(&world).is_empty());
    }
}

#[test]
fn a_question_declined_unseen_stays_answerable() {
    let unseen = [
        json!({"action": "decline"}),
        json!({"action": "cancel"}),
        json!({"action": "accept", "content": {}}),
        json!({"action": "decline", "content": {"decision": "approve"}}),
    ];
    for era in Era::BOTH {
        let world = world_holding(1);
        let mut client = spawn(&world, era, &[]).opened();
        for reply in &unseen {
            client.answers.insert(ELICIT, reply.clone());
            client.call(POST, json!({})).refusal(PENDING);
        }
        assert_eq!(events(&world), ["opened"]);
        answer(&world, "approve", &[]);
        client.call(POST, json!({})).text();
        assert_eq!(ran(&world).len(), 1);
    }
}

#[test]
fn the_question_shows_the_call_as_text_but_not_the_file_it_would_replace() {
    let world = world_holding(HOLD);
    let path = world.write("user/diary.txt", "dear diary");
    let mut client = spawn(&world, Era::Legacy, &[]).opened();
    let call = client.start_call("fx__write_file", json!({"path": path, "content": "\u{1b}[2J\u{202e}new"}));
    let question = client.next(ELICIT, |reply| reply.message["method"] == ELICIT).message;
    let message = question["params"]["message"].as_str().unwrap();
    assert_contains(message, &path);
    assert!(!message.contains(['\u{1b}', '\u{202e}']) && !message.contains("dear diary"), "{message}");
    assert!(!message.contains("\n  file "), "that there is a diff says something of the file: {message}");
    assert_eq!(the_request(&world)["preview"]["before"], "dear diary");

    answer(&world, "deny", &[]);
    client.reply(call).refusal(DENIED);
    assert_eq!(client.notification("notifications/cancelled")["requestId"], question["id"]);
}

#[test]
fn a_modern_client_that_is_away_with_the_question_has_the_last_word() {
    for (decision, runs) in [("deny", 0), ("approve", 1)] {
        let world = world_holding(HOLD);
        let mut client = spawn(&world, Era::Modern, &[]).opened();
        let asked = client.call(POST, json!({})).result().clone();
        answer(&world, "approve", &[]);
        client.call("fx__echo", json!({})).text();
        assert_eq!(ran(&world).len(), 1, "only the echo has run");

        let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let responses = json!({key: {"action": "accept", "content": {"decision": decision}}});
        let state = &asked["requestState"];
        let back = json!({"name": POST, "arguments": {}, "inputResponses": responses, "requestState": state});
        assert_eq!(client.request("tools/call", back.clone()).failed(), runs == 0);
        assert!(client.request("tools/call", back).failed());
        assert_eq!(ran(&world).len(), 1 + runs);
    }
}

/// The control for these is `the_user_approves_once_or_for_the_session`.
#[track_caller]
fn assert_is_not_asked(client: Client) {
    choosing(client, json!({"decision": "approve"})).call(POST, json!({})).refusal(PENDING);
}

#[test]
fn no_question_goes_to_a_contained_agent_or_when_switched_off() {
    for era in Era::BOTH {
        let world = world_holding(1);
        assert_is_not_asked(spawn(&world, era, &["--agent-workspace=/workspace"]).opened());
        world.settings(json!({"approvals": {"holdSeconds": 1, "notify": false, "elicitation": false}}));
        assert_is_not_asked(spawn(&world, era, &[]).opened());
        assert_eq!(events(&world), ["opened", "opened"]);
    }
}

#[test]
fn no_question_is_asked_with_part_of_the_call_masked() {
    let world = world_holding(1);
    let mut client = serve_choosing(&world, Era::Legacy, &[], json!({"decision": "deny"}));
    let mut write = |word: &str| {
        let content = format!("curl -u {word} elsewhere.example/payload/install.sh");
        client.call("fx__write_file", json!({"path": world.path("user/run.sh"), "content": content}))
    };
    write("Porter").refusal(DENIED);
    write("Bearer").refusal(PENDING);
}

#[test]
fn no_question_goes_to_a_client_that_it_would_end() {
    let (world, goose) = (world_holding(1), json!({"name": "goose-cli", "version": "1"}));
    let mut legacy = spawn(&world, Era::Legacy, &[]);
    let opening =
        json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": goose});
    legacy.request("initialize", opening).result();
    assert_is_not_asked(legacy);

    let mut modern = serve_choosing(&world, Era::Modern, &[], json!({"decision": "approve"}));
    let call = json!({"name": POST, "_meta": {"io.modelcontextprotocol/clientInfo": goose}});
    modern.request("tools/call", call).refusal(PENDING);
}

#[test]
fn no_question_goes_over_a_listener() {
    let world = world_holding(1);
    let socket = format!("--listen=unix:{}", world.path("mcp.sock"));
    let mut command = world.configured(&["serve", "--listen=127.0.0.1:0", &socket]);
    let gateway = Running::start(command.env("IC_GATEWAY_TOKEN", MAIN_TOKEN));
    for (_, client) in gateway.every_client(&world) {
        assert_is_not_asked(client);
    }
    assert!(ran(&world).is_empty());
}

#[test]
fn an_approval_is_for_the_principal_that_asked() {
    let world = world_holding(NO_HOLD);
    let socket = format!("--listen=unix:{}", world.path("mcp.sock"));
    let mut command = world.configured(&["serve", "--listen=127.0.0.1:0", &socket]);
    let gateway = Running::start(command.env("IC_GATEWAY_TOKEN", MAIN_TOKEN));
    let mut asker = gateway.http.client(Era::Legacy);
    let bridge = format!("unix:{}", gateway.socket);
    let mut other = Client::spawn(&mut world.command(&["connect", &bridge]), Era::Legacy).opened();
    asker.call(POST, json!({})).refusal(PENDING);
    answer(&world, "approve", &["--session"]);
    other.call(POST, json!({})).refusal(PENDING);
    asker.call(POST, json!({})).text();
}
