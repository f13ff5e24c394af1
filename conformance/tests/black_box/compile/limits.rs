//! The compiler's limits, each tried at its value and one past it.

use serde_json::Map;

use super::*;
use crate::limits::{Outcome, edge, padded, passes_if, succeeds};

/// Whether a first compile succeeds when the model gives this answer to `task`.
fn compiles_with(task: &'static str, answer: Value) -> Outcome {
    let desk = Desk::new(Wire::Anthropic);
    desk.model.script(task, [answer]);
    succeeds(&desk.command(&["compile-policy", "--yes"]))
}

#[test]
fn a_constitution() {
    edge(64 << 10, "longer than 64 KiB", |bytes| {
        let desk = Desk::new(Wire::Anthropic);
        let file = desk.world.write("constitution.md", padded(&format!("{CONSTITUTION} @"), bytes));
        succeeds(&desk.command(&["compile-policy", "--yes", "--constitution", &file]))
    });
}

#[test]
fn an_answer() {
    let usual_rules = rules(&[])["rules"].as_array().unwrap().len();
    edge(300, "more than 300 rules", |count| {
        let folder = |number| allow_in(&format!("r{number}"), "write-path", &format!("~/out/{number}"));
        compiles_with(RULES, rules(&Vec::from_iter((usual_rules..count).map(folder))))
    });
    edge(2000, "more than 2000 values", |count| {
        let values = Vec::from_iter((0..count).map(|number| format!("news{number}.example")));
        compiles_with(LIST, json!({"values": values}))
    });
    let reading = |path: &str| scenario("read_file", json!({"path": path}), "allow");
    edge(8, "needs 1 to 8", |count| {
        let further = Vec::from_iter((1..count).map(|number| reading(&format!("{number}.txt"))));
        compiles_with(SCENARIOS, scenarios(&further))
    });
    edge(4096, "longer than 4096 bytes", |bytes| {
        let arguments = serde_json::from_str(&padded(r#"{"path":"a.txt","content":"@"}"#, bytes)).unwrap();
        compiles_with(SCENARIOS, scenarios(&[scenario("write_file", arguments, "allow")]))
    });
}

/// Passes if the model is asked about a tool with this name and these arguments.
fn is_annotated(name: &str, arguments: Map<String, Value>) -> Outcome {
    let desk = Desk::new(Wire::Anthropic);
    let roles: Map<_, _> = arguments.keys().map(|key| (key.clone(), json!(["none"]))).collect();
    desk.offer(&[tool(name, "A tool", arguments.into())], &["read_file", "write_file"]);
    desk.model.script(ANNOTATE, [annotations(&[(name, roles.into())])]);
    let said = desk.run(&["annotate-tools", "--all", "--yes"], 0).stderr;
    passes_if(desk.model.tasks() == [ANNOTATE], said)
}

#[test]
fn a_tool() {
    let number = |name: String| (name, json!({"type": "number"}));
    edge(128, "up to 128 bytes", |bytes| is_annotated(&padded("@", bytes), Map::new()));
    edge(128, "longer than 128 bytes", |bytes| {
        is_annotated("t", Map::from_iter([number(padded("@", bytes))]))
    });
    edge(100, "over 100 arguments", |count| {
        is_annotated("t", (0..count).map(|it| number(format!("n{it}"))).collect())
    });
}
