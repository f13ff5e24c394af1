//! What a request shows a person, and what an answer may hold.

use serde_json::{Value, json};

use super::*;
use crate::approvals_support::{NO_HOLD, PENDING, POST, id, the_request, world_holding};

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
