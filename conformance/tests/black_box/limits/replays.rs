//! What `policy replay` and `policy suggest` take from a log.

use serde_json::{Map, Value, json};

use super::*;
use crate::harness::Finished;

/// Runs a `policy` subcommand on a log of these lines.
fn on_log(world: &World, arguments: &[&str], lines: impl IntoIterator<Item = impl ToString>) -> Finished {
    let log =
        world.write("log.jsonl", String::from_iter(lines.into_iter().map(|line| line.to_string() + "\n")));
    finish(&mut capped(world.command(&["policy"]).args(arguments).arg(log)), "")
}

/// The line of a call that ran.
fn call(tool: &str, arguments: Value) -> Value {
    json!({
        "kind": "call", "serverName": "s", "toolName": tool, "arguments": arguments, "roles": [],
        "policyDecision": {"status": "allow", "rule": "r", "reason": "So."}, "result": {"status": "success"},
    })
}

/// The same for a call that names these values, each in this role.
fn call_naming(role: &str, key: &str, values: &[String]) -> Value {
    let mut line = call("t", json!({key: values}));
    line["roles"] = values.iter().map(|value| json!({"role": role, "value": value})).collect();
    line
}

#[test]
fn what_a_log_may_leave_open() {
    let world = World::default();
    for line in [
        r#"{"kind":"session","event":"start","sessionId":"@","workspace":"/"}"#,
        r#"{"kind":"server","event":"ready","serverName":"@"}"#,
        r#"{"kind":"intent","requestId":"@"}"#,
    ] {
        edge(100_000, "over 100000 sessions, servers or unfinished calls", |count| {
            let lines = (0..count).map(|number| line.replace('@', &number.to_string()));
            let finished = on_log(&world, &["replay"], lines);
            passes_if(finished.stdout.contains("0 the same"), finished.stderr)
        });
    }
}

#[test]
fn findings_of_a_replay() {
    let world = World::default();
    for count in [1000, 1001] {
        let report = on_log(&world, &["replay", "--json"], vec![call("t", json!({})); count]).json();
        assert_eq!(report["findings"].as_array().unwrap().len(), 1000);
        assert_contains(&report.to_string(), &format!("{count} narrowed"));
    }
}

#[test]
fn calls_named_as_not_covered() {
    let world = World::default();
    for count in [50, 51] {
        let said = on_log(&world, &["suggest"], vec![call(&padded("@", 501), json!({})); count]).stderr;
        assert_eq!(said.matches("not covered").count(), 50);
        assert_contains(&said, &format!("0 of the {count} calls"));
    }
}

fn is_covered(world: &World, lines: impl IntoIterator<Item = Value>) -> Outcome {
    let finished = on_log(world, &["suggest", "--json"], lines);
    passes_if(finished.code == Some(0), finished.stderr)
}

#[test]
fn tools_and_values_in_a_suggestion() {
    let world = World::default();
    edge(10_000, "more than 10000 rules", |count| {
        // The tool is the first.
        let urls = Vec::from_iter((1..count).map(|number| format!("https://h{number}.example/")));
        is_covered(&world, urls.chunks(100).map(|urls| call_naming("fetch-url", "urls", urls)))
    });
}

#[test]
fn a_name_or_path_in_a_suggested_rule() {
    let world = World::default();
    let reading =
        |name: String| call_naming("read-path", "paths", &[world.path(&format!("workspace/{name}"))]);
    // Each of these characters takes two bytes in a glob.
    for (limit, character) in [(500, "*"), (32, "{")] {
        edge(limit, "not covered", |count| is_covered(&world, [call(&character.repeat(count), json!({}))]));
        edge(limit, "not covered", |count| is_covered(&world, [reading(character.repeat(count))]));
    }
}

#[test]
fn arguments_that_a_suggested_rule_pins() {
    let world = World::default();
    let pins = |key: String, calls: Vec<Value>| {
        let lines = calls.into_iter().map(|arguments| call("t", arguments));
        let policy = on_log(&world, &["suggest", "--json"], lines).expect_code(0).stdout;
        passes_if(policy.contains(&format!("\"/{key}\"")), "left free")
    };
    edge(32, "left free", |count| {
        let arguments: Map<_, _> = (1..=count).map(|number| (format!("a{number:02}"), json!(0))).collect();
        pins(format!("a{count}"), vec![arguments.into()])
    });
    edge(20, "left free", |count| pins("a".into(), (0..count).map(|number| json!({"a": number})).collect()));
    edge(200, "left free", |bytes| pins("a".into(), vec![json!({"a": padded("@", bytes)})]));
}
