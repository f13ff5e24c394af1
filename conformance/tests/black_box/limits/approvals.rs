//! What a request shows a person, and what an answer may hold.

use serde_json::{Value, json};

use super::*;
use crate::approvals_support::{
    DENIED, HOLD, NO_HOLD, PENDING, POST, answer, id, the_request, world_holding,
};
use crate::harness::wait_until;

/// A client that cannot show a question, of a gateway that does not hold calls.
fn asking(world: &World) -> Client {
    let command = world.configured(&["serve", "--policy", &world.path("policy.yaml")]);
    let mut client = Client::spawn(&mut capped(&command), Era::Legacy);
    client.capabilities = json!({});
    client.opened()
}

/// Makes a call that waits for a person, and returns its request.
fn with_request<T>(call: impl Fn(&World) -> (&str, Value), then: impl Fn(&World, Value) -> T) -> T {
    let world = world_holding(NO_HOLD);
    let (tool, arguments) = call(&world);
    let mut client = asking(&world);
    client.call(tool, arguments).refusal(PENDING);
    then(&world, the_request(&world))
}

#[test]
fn a_note() {
    edge(2000, "at most 2000 characters", |length| {
        let note = "é".repeat(length);
        with_request(
            |_| (POST, json!({})),
            |world, request| succeeds(&world.command(&["approvals", "deny", id(&request), "--note", &note])),
        )
    });
}

#[test]
fn text_compared_for_a_diff() {
    let has_a_diff = |text: String| {
        with_request(
            |world| ("fx__write_file", json!({"path": world.write("outside/a", &text), "content": "new"})),
            |_, request| passes_if(request["preview"]["before"] == *text, "no diff"),
        )
    };
    edge(1 << 20, "no diff", |bytes| has_a_diff("x".repeat(bytes - "new".len())));
    edge(20_000, "no diff", |lines| has_a_diff("x\n".repeat(lines)));
}

#[test]
fn open_requests_of_a_principal() {
    let world = world_holding(NO_HOLD);
    let mut client = asking(&world);
    fill(32, "too many requests are waiting", |number| {
        let reply = client.call(POST, json!({"number": number}));
        passes_if(reply.line.contains(PENDING), reply.line)
    });
}

#[test]
fn edits_in_a_diff() {
    edge(100, "no diff", |count| {
        let edits = vec![json!({"oldText": "old", "newText": "new"}); count];
        with_request(
            |world| {
                world.write(
                    "policy.yaml",
                    "extends: default\nannotations: {fx: {post: {path: [write-path]}}}",
                );
                (POST, json!({"path": world.write("outside/a", "old".repeat(count)), "edits": edits}))
            },
            |_, request| passes_if(request["preview"]["after"] == *"new".repeat(count), "no diff"),
        )
    });
}

const ELICIT: &str = "elicitation/create";

/// A client that can show a question, of a gateway that holds calls.
fn showing(world: &World) -> Client {
    let command = world.configured(&["serve", "--policy", &world.path("policy.yaml")]);
    Client::spawn(&mut capped(&command), Era::Legacy).opened()
}

#[test]
fn a_form_in_the_client() {
    let world = world_holding(HOLD);
    let mut client = showing(&world);
    let mut form_bytes = |content: usize| {
        let arguments = json!({"path": world.path("outside/a"), "content": "x".repeat(content)});
        let call = client.start_call("fx__write_file", arguments);
        answer(&world, "deny", &[]);
        client.reply(call).refusal(DENIED);
        let question = client.backlog.drain(..).find(|reply| reply.message["method"] == ELICIT)?;
        question.message["params"]["message"].as_str().map(str::len)
    };
    let room = 1000 + (8 << 10) - form_bytes(1000).unwrap();
    assert_eq!([room, room + 1].map(form_bytes), [Some(8 << 10), None]);
}

#[test]
fn one_call_instances() {
    let world = world_holding(HOLD);
    // Such an instance could not write the fixture's record.
    world.set_server("fx", json!({"args": []}));
    world.write("policy.yaml", "extends: default\nannotations: {fx: {hold: {label: [write-path]}}}");
    let mut client = showing(&world);
    let started = || world.audit("server").iter().filter(|line| line["event"] == "one-call").count();
    let calls = Vec::from_iter((1..=9).map(|number| {
        let call =
            client.start_call("fx__hold", json!({"label": world.write(format!("outside/{number}"), "")}));
        answer(&world, "approve", &[]);
        wait_until("its instance", || started() >= number.min(8));
        call
    }));
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(started(), 8);
    client.notify("notifications/cancelled", json!({"requestId": calls[0]}));
    wait_until("the ninth instance", || started() == 9);
}
