//! The size and shape of one message.

use serde_json::{Value, json};

use super::*;
use crate::harness::wait_for;

fn ask(client: &mut Client, line: &str) -> Outcome {
    client.send_line(line);
    answered(client.next("a reply", |reply| reply.message.get("method").is_none()))
}

fn ping(id: &str, value: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping","params":{{"a":{value}}}}}"#)
}

#[test]
fn a_request() {
    let world = World::default();
    let client = &mut serve(&world, Era::Legacy);
    edge(32 << 20, "maxMessageBytes", |bytes| ask(client, &padded(&ping("1", r#""@""#), bytes)));
    edge(100, "100", |depth| ask(client, &ping("2", &nested(depth - 2))));
    edge(1024, "id", |bytes| ask(client, &ping(&padded(r#""@""#, bytes), "0")));
}

#[test]
fn nesting_of_a_response() {
    let world = World::with_fixture(&[]);
    let mut client = serve(&world, Era::Legacy);
    edge(1000, "1000", |depth| {
        let result = format!(r#"{{"content":[],"a":{}}}"#, nested(depth - 2));
        client.send("tools/call", json!({"name": "fx__raw", "arguments": {"result": result}}));
        // Too deep for the harness to parse, so it is known by its text.
        let reply = client.next("a reply", |reply| reply.message.get("method").is_none());
        passes_if(reply.line.contains(&nested(depth - 2)), reply.line)
    });
}

#[test]
fn messages_in_a_batch() {
    let world = World::default();
    let mut client = spawn(&world, Era::Legacy, &[]);
    client.initialize("2025-03-26").result();
    edge(256, "1 to 256 messages", |count| {
        let batch: Value = (0..count).map(|_| client.compose("ping", json!({}))).collect();
        client.send_line(batch.to_string());
        let reply = client.next("a reply", |reply| reply.message.get("method").is_none());
        let results = reply.message.as_array().into_iter().flatten().filter(|it| it["result"].is_object());
        passes_if(results.count() == count, &reply.line)
    });
}

#[test]
fn a_line_of_a_servers_stderr() {
    let world = World::with_fixture(&[]);
    let mut client = serve(&world, Era::Legacy);
    edge(16 << 10, "a line of over 16384 bytes", |bytes| {
        let (line, end) = (padded("<@>", bytes), format!("end of {bytes}"));
        client.call("fx__print", json!({"stderr": format!("{line}\n{end}")})).text();
        let log = wait_for(&end, || Some(world.session_text("session.log")).filter(|log| log.contains(&end)));
        passes_if(log.contains(&line), log)
    });
}

#[test]
fn text_in_the_audit_log() {
    let world = World::with_fixture(&[]);
    let mut client = serve(&world, Era::Legacy);
    edge(160, "(161 bytes)", |length| {
        let text = padded(r#"{"a":"@"}"#, length);
        client.call("fx__echo", serde_json::from_str(&text).unwrap()).text();
        let shown = finish(&mut capped(&world.command(&["audit", "tail"])), "").stdout;
        passes_if(shown.contains(&text), shown)
    });
}

#[test]
fn error_text_in_a_log_line() {
    let world = World::with_fixture(&[]);
    let mut client = serve(&world, Era::Legacy);
    for length in [2000, 2001] {
        let result = json!({"isError": true, "content": [{"type": "text", "text": "é".repeat(length)}]});
        assert!(client.call("fx__raw", json!({"result": result.to_string()})).failed());
    }
    let calls = wait_for("both lines", || Some(world.audit("call")).filter(|calls| calls.len() == 2));
    calls.iter().for_each(|call| assert_eq!(call["result"]["error"], "é".repeat(2000)));
}
