//! How far `readOnlyHint` is believed about a path.

use ic_policy::{ServerFacts, ToolFacts};
use serde_json::json;

use crate::support::{World, call, local, tool};

#[test]
fn a_hinted_tool_may_write_its_path_and_a_server_with_a_network_may_send_it() {
    let world = World::new();
    world.write("ws/data", "");
    let saves =
        json!({"properties": {"filename": {"type": "string", "description": "Save the page to this file."}}});
    let tools = [
        tool("browser_snapshot", &["filename", "target"], true),
        tool("firecrawl_parse", &["filePath"], true),
        ToolFacts { input_schema: saves, ..tool("get_page", &[], true) },
        tool("get_symbols", &["path"], true),
        tool("read_text_file", &["path"], true),
        tool("check_file", &["filePath"], true),
        tool("describe_media", &["filePath"], true),
        tool("get_file", &["id", "path"], true),
        tool("get_forecast", &["location"], true),
    ];
    let servers = [("default", false), ("readonly", false), ("default", true), ("readonly", true)].map(
        |(policy, has_network)| {
            world.load(policy).bind(&ServerFacts { has_network, ..local("x") }, Some(&tools))
        },
    );
    for (name, arguments, expected) in [
        ("browser_snapshot", r#"{"filename":".vscode/tasks.json"}"#, "escalate deny escalate deny"),
        ("browser_snapshot", r#"{"filename":"page.md"}"#, "allow deny escalate deny"),
        ("browser_snapshot", r#"{"target":"e12"}"#, "allow allow allow allow"),
        ("browser_snapshot", r#"{"target":"mise.toml"}"#, "escalate deny escalate deny"),
        ("browser_snapshot", "{}", "allow allow allow allow"),
        ("firecrawl_parse", r#"{"filePath":"a.txt"}"#, "allow deny escalate deny"),
        ("firecrawl_parse", r#"{"options":{"x":["./a.txt"]}}"#, "allow deny escalate deny"),
        ("get_page", r#"{"filename":"a.txt"}"#, "allow deny escalate deny"),
        ("get_symbols", r#"{"path":"a.txt"}"#, "allow allow escalate deny"),
        ("get_symbols", r#"{"path":".envrc"}"#, "escalate escalate escalate deny"),
        ("read_text_file", r#"{"path":"a.txt"}"#, "allow allow allow allow"),
        ("read_text_file", r#"{"path":".envrc"}"#, "allow allow allow allow"),
        ("check_file", r#"{"filePath":"a.txt"}"#, "allow allow escalate deny"),
        ("describe_media", r#"{"filePath":"a.txt"}"#, "allow allow escalate deny"),
        ("get_file", r#"{"id":"1","path":".vscode/tasks.json"}"#, "escalate escalate escalate deny"),
        ("get_forecast", r#"{"location":"St. Louis"}"#, "allow allow allow allow"),
        ("get_forecast", r#"{"location":"data"}"#, "allow allow escalate deny"),
    ] {
        let found = servers.each_ref().map(|server| call(server, name, arguments).verdict.decision.as_str());
        assert_eq!(found.join(" "), expected, "{name} {arguments}");
    }
}

#[test]
fn an_annotation_says_what_a_hint_cannot() {
    let policy = World::new().yaml("extends: readonly\nannotations: {x: {parse: {filePath: read-path}}}");
    let facts = ServerFacts { has_network: true, ..local("x") };
    let server = policy.bind(&facts, Some(&[tool("parse", &["filePath"], true)]));
    assert_eq!(call(&server, "parse", r#"{"filePath":"a.txt"}"#).verdict.decision.as_str(), "allow");
}
