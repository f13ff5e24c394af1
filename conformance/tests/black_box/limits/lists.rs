//! What one server may list.

use serde_json::{Value, json};

use super::*;

fn tool(name: String) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

/// Calls a server that has only these tools, which behave like `echo`.
fn call_among(tools: Value, page_size: usize, name: &str) -> Outcome {
    let world = World::default();
    let file = world.write("workspace/tools.json", tools.to_string());
    world.add_fixture("fx", &[&format!("--tools-file={file}"), &format!("--page-size={page_size}")]);
    world.settings(json!({"limits": {"startTimeoutSeconds": 60}}));
    let mut client = serve(&world, Era::Legacy);
    let reply = client.call(name, json!({}));
    answered(reply).map_err(|said| said + &client.process().stderr())
}

fn numbered(count: usize) -> Value {
    (1..=count).map(|number| tool(format!("t{number}"))).collect()
}

#[test]
fn items() {
    edge(20_000, "20000 items", |count| call_among(numbered(count), 1000, &format!("fx__t{count}")));
}

#[test]
fn pages() {
    edge(1000, "1000 pages", |count| call_among(numbered(count), 1, &format!("fx__t{count}")));
}

#[test]
fn a_tools_name() {
    edge(50, "fx__xxx", |length| {
        let name = "x".repeat(length - "fx__".len());
        call_among(json!([tool(name.clone())]), 1, &format!("fx__{name}"))
    });
}

#[test]
fn a_tools_schema() {
    edge(1 << 20, "larger than 1048576 bytes", |bytes| {
        let schema: Value = serde_json::from_str(&padded(r#"{"type":"object","title":"@"}"#, bytes)).unwrap();
        call_among(json!([{"name": "t", "inputSchema": schema}]), 1, "fx__t")
    });
}
