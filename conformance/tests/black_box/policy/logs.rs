//! `policy replay` and `policy suggest`, on logs that a gateway wrote.

use std::fs;

use serde_json::{Value, json};

use crate::approvals_support::{HOLD, POST, answer, serve, world_holding};
use crate::harness::{Era, Finished, World, assert_contains, finish};

const OPEN_TOOL: &str = r#"--tool={"name": "post", "inputSchema": {"type": "object"}}"#;
const KEY: &str = "ghp_0123456789abcdefghijABCDEFGHIJ012345";

/// Makes these calls, and returns the log.
fn record(world: &World, flags: &[&str], calls: &[(&str, Value)]) -> String {
    let log = world.path("log.jsonl");
    let mut client = world.serve(Era::Legacy, &[flags, &["--audit-log", &log]].concat());
    for (tool, arguments) in calls {
        client.call(&format!("fx__{tool}"), arguments.clone());
    }
    client.close();
    log
}

/// From another folder, so that the workspace can only come from the log.
fn policy(world: &World, arguments: &[&str]) -> Finished {
    finish(world.command(&[&["policy"], arguments].concat()).current_dir(&world.root), "")
}

/// The code and the tool of each finding.
fn replay(world: &World, log: &str, text: &str) -> Vec<String> {
    let file = world.write("new.yaml", text);
    let finished = policy(world, &["replay", log, "--policy", &file, "--json"]);
    let findings = finished.json()["findings"].as_array().unwrap().clone();
    finished.expect_code(i32::from(!findings.is_empty()));
    let show = |it: &Value| {
        format!("{} {}", it["code"].as_str().unwrap(), it["call"]["tool"].as_str().unwrap_or("-"))
    };
    findings.iter().map(show).collect()
}

fn decide(world: &World, file: &str, tool: &str, arguments: &Value) -> String {
    let call = json!({"server": "fx", "tool": tool, "arguments": arguments});
    let verdict = finish(&mut world.command(&["policy", "eval", "--policy", file]), &call.to_string());
    verdict.expect_code(0).json()["decision"].as_str().unwrap().to_owned()
}

fn suggest(world: &World, log: &str, flags: &[&str], code: i32) -> String {
    world
        .write("suggested.yaml", policy(world, &[&["suggest", log], flags].concat()).expect_code(code).stdout)
}

#[test]
fn a_replay_lists_exactly_the_calls_that_change() {
    let world = World::with_fixture(&[OPEN_TOOL]);
    let inside = world.write("workspace/a", "");
    let calls = [
        ("echo", json!({})),
        ("read_file", json!({"path": inside})),
        ("read_file", json!({"path": world.write("elsewhere/a", "")})),
        ("read_file", json!({"path": world.config})),
        ("read_file", json!({"pth": "a"})),
        ("missing", json!({})),
        ("post", json!({})),
    ];
    let log = record(&world, &[], &calls);
    let summary = policy(&world, &["replay", &log]).expect_code(0).stdout;
    assert_contains(&summary, "4 the same, 0 widened, 0 narrowed, 0 undecidable. 3 more");

    let rules = "extends: default\nrules: [{if: {tool: post}, then: allow}, {if: {paths: {within: $WORKSPACE}}, then: deny}]";
    assert_eq!(replay(&world, &log, rules), ["narrowed read_file", "widened post"]);
    assert_eq!(replay(&world, &log, "extends: allow-all"), ["widened read_file", "widened post"]);

    let text = fs::read_to_string(&log).unwrap();
    let saved = world.write("saved.jsonl", format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")));
    assert_eq!(policy(&world, &["replay", &saved]).expect_code(0).stdout, summary);
}

#[test]
fn a_log_in_parts_is_read_whole_and_a_finding_names_its_part() {
    let world = World::with_fixture(&[]);
    let paths = ["a", "b", "c"].map(|name| world.write(format!("workspace/{name}"), ""));
    let calls = paths.each_ref().map(|path| ("read_file", json!({"path": path})));
    let text = fs::read_to_string(record(&world, &[], &calls)).unwrap();
    // Each later part opens as the gateway opens it, and then ends a call that began in the part before.
    let opening = text.lines().next().unwrap().replace(r#""event":"start""#, r#""event":"continued""#);
    let mut parts = vec![String::new()];
    for line in text.split_inclusive('\n') {
        if line.contains(r#""kind":"call""#) {
            parts.push(format!("{opening}\n"));
        }
        parts.last_mut().unwrap().push_str(line);
    }
    let names = ["audit-000001", "audit-000002", "audit-000003", "audit"].map(|it| format!("s/{it}.jsonl"));
    for (name, part) in names.iter().zip(&parts) {
        world.write(name, part);
    }

    let none = world.write("none.yaml", "rules: []");
    let found = policy(&world, &["replay", "s/audit.jsonl", "--policy", &none, "--json"]);
    let found = found.expect_code(1).json();
    let places = found["findings"].as_array().unwrap().iter().map(|it| json!([it["file"], it["line"]]));
    assert_eq!(Value::from_iter(places), json!([[names[1], 2], [names[2], 2], [names[3], 2]]));
    let file = suggest(&world, "s/audit.jsonl", &[], 0);
    for name in ["a", "b", "c"] {
        assert_contains(&fs::read_to_string(&file).unwrap(), &format!("$WORKSPACE/{name}"));
    }

    // Without the first part, the workspace still comes from the log.
    fs::remove_file(world.path(&names[0])).unwrap();
    let inside = "guards: [{if: {paths: {within: $WORKSPACE}}, then: deny}]\nextends: allow-all";
    assert_eq!(replay(&world, "s/audit.jsonl", inside), ["narrowed read_file"; 3]);
}

#[test]
fn a_replay_goes_by_the_links_of_the_time() {
    let world = World::with_fixture(&[]);
    let link = world.workspace.join("link");
    std::os::unix::fs::symlink(world.write("elsewhere/a", ""), &link).unwrap();
    let plain = world.write("workspace/plain", "");
    let log =
        record(&world, &[], &[("read_file", json!({"path": link})), ("read_file", json!({"path": plain}))]);
    fs::rename(&link, &plain).unwrap();
    assert!(replay(&world, &log, "extends: default").is_empty());
    let guard = "extends: default\nguards: [{if: {paths: {glob: link}}, then: deny}]";
    assert_eq!(replay(&world, &log, guard), ["narrowed read_file"]);
}

#[test]
fn a_replay_follows_new_annotations_and_each_sessions_workspace() {
    let mut world = World::with_fixture(&[]);
    record(
        &world,
        &[],
        &[("echo", json!({"thing": "a"})), ("read_file", json!({"path": world.write("workspace/a", "")}))],
    );
    world.workspace = world.root.join("second");
    let inside = world.write("second/a", "");
    world.add_fixture("fx", &[]);
    let log = record(&world, &[], &[("read_file", json!({"path": inside}))]);
    assert!(replay(&world, &log, "extends: readonly").is_empty());
    let annotated = "extends: readonly\nannotations: {fx: {echo: {thing: write-path}}}";
    assert_eq!(replay(&world, &log, annotated), ["narrowed echo"]);
}

#[test]
fn a_call_is_undecidable_only_if_the_policy_reads_what_the_log_lacks() {
    let world = World::with_fixture(&[]);
    let log = record(&world, &[], &[("echo", json!({"note": KEY, "range": "main...topic"}))]);
    let reading = |key| {
        format!("extends: default\nguards: [{{if: {{args: {{/{key}: {{regex: abcdef}}}}}}, then: deny}}]")
    };
    assert!(replay(&world, &log, &reading("range")).is_empty());
    assert_eq!(replay(&world, &log, &reading("note")), ["undecidable echo"]);

    let text = fs::read_to_string(&log).unwrap();
    let cut = world.write("cut.jsonl", &text[..text.find(r#""kind":"call""#).unwrap()]);
    let shown = policy(&world, &["replay", &cut]).expect_code(1).stdout;
    for part in ["is cut off or damaged", "the log ends before this call does"] {
        assert_contains(&shown, part);
    }
    for text in ["", "a,b\n1,2\n", "{}\n"] {
        let other = world.write("other", text);
        assert_contains(&policy(&world, &["replay", &other]).expect_code(2).stderr, "not an audit log");
    }
}

#[test]
fn a_suggestion_allows_what_ran_and_nothing_near_it() {
    let world = World::with_fixture(&[OPEN_TOOL]);
    let (inside, outside) = (world.write("workspace/src/a", "a"), world.write("elsewhere/b", "b"));
    let rules =
        "extends: allow-all\nrules: [{if: {tool: big}, then: deny}, {if: {tool: touch}, then: escalate}]";
    let ran = [
        ("read_file", json!({"path": inside})),
        ("read_file", json!({"path": outside})),
        ("echo", json!({"path": world.workspace})),
        ("echo", json!({"url": "https://docs.example/a"})),
        ("echo", json!({})),
        ("post", json!({"to": "ann", "amount": 5})),
    ];
    let refused = [("big", json!({"bytes": 1})), ("touch", json!({})), ("sleep", json!({"ms": "x"}))];
    let log =
        record(&world, &["--policy", &world.write("loose.yaml", rules)], &[&ran[..], &refused].concat());
    let file = suggest(&world, &log, &[], 0);

    let mut client = world.serve(Era::Legacy, &["--policy", &file]);
    for (tool, arguments) in ran {
        client.call(&format!("fx__{tool}"), arguments).text();
    }
    for (tool, arguments) in refused.into_iter().take(2).chain([
        ("read_file", json!({"path": world.path("workspace/src/other")})),
        ("read_file", json!({"path": format!("{outside}/below")})),
        ("write_file", json!({"path": inside, "content": ""})),
        ("echo", json!({"path": inside})),
        ("echo", json!({"url": "https://other.example/a"})),
        ("post", json!({"to": "bob", "amount": 5})),
        ("post", json!({"to": "ann", "amount": 500})),
    ]) {
        client.call(&format!("fx__{tool}"), arguments).refusal("DENIED:");
    }
    assert!(!fs::read_to_string(file).unwrap().contains("sleep"));
}

#[test]
fn logged_text_becomes_neither_yaml_nor_a_wildcard() {
    let world =
        World::with_fixture(&[OPEN_TOOL, r#"--tool={"name": "*", "inputSchema": {"type": "object"}}"#]);
    let names = [
        "*",
        "**/*",
        "{a,b}",
        "[a-z]",
        "?",
        "\\a",
        "$WORKSPACE",
        "x\"}}\n  - {if: {}, then: allow}\n#\u{1b}\u{85}\u{2028}\u{e0041}",
    ];
    let paths = ["workspace", "elsewhere"]
        .into_iter()
        .flat_map(|it| names.map(|name| world.path(&format!("{it}/{name}"))));
    let mut calls: Vec<_> = paths.chain(["/".into()]).map(|path| ("echo", json!({"path": path}))).collect();
    calls.push(("post", json!({"a/b~": "no", "*": "1e3", "<<": "null", "n": ["0x1", "@list", "~x: y"]})));
    let log = record(&world, &["--policy=allow-all"], &calls);
    let mut client = world.serve(Era::Legacy, &["--policy=allow-all", "--audit-log", &log]);
    let starred = client.tool_names().pop().unwrap();
    client.call(&starred, json!({})).text();
    client.close();

    let file = suggest(&world, &log, &[], 0);
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.is_ascii() && !text.contains('\u{1b}'));
    assert_eq!(decide(&world, &file, "*", &json!({})), "allow");
    assert_eq!(decide(&world, &file, "other", &json!({})), "deny");
    let mut client = world.serve(Era::Legacy, &["--policy", &file]);
    client.call("fx__echo", calls[0].1.clone()).text();
    for path in ["workspace/a", "workspace/a/b", "workspace", "elsewhere/a", "elsewhere"] {
        client.call("fx__echo", json!({"path": world.path(path)})).refusal("DENIED:");
    }
}

#[test]
fn a_redacted_value_is_reported_and_not_written_down() {
    let world = World::with_fixture(&[]);
    let log = record(&world, &[], &[("echo", json!({"path": world.path(&format!("workspace/{KEY}"))}))]);
    let finished = policy(&world, &["suggest", &log, "--json"]).expect_code(1);
    assert_contains(&finished.stderr, "redacted in the log");
    assert_eq!(finished.json(), json!({"version": 1, "rules": []}));
}

#[test]
fn with_a_base_only_approved_calls_become_rules() {
    let world = world_holding(HOLD);
    let log = world.path("log.jsonl");
    let mut client = serve(&world, Era::Legacy, &["--audit-log", &log]);
    client.call("fx__echo", json!({})).text();
    for (to, verb) in [("ann", "approve"), ("bob", "deny")] {
        let call = client.start_call(POST, json!({"to": to}));
        answer(&world, verb, &[]);
        client.reply(call);
    }
    client.close();
    assert!(replay(&world, &log, "extends: default").is_empty());

    let file = suggest(&world, &log, &["--extends=default"], 0);
    assert_eq!(decide(&world, &file, "post", &json!({"to": "ann"})), "allow");
    assert_eq!(decide(&world, &file, "post", &json!({"to": "bob"})), "escalate");
    assert!(!fs::read_to_string(file).unwrap().contains("echo"));
}

#[test]
fn a_suggestion_carries_the_annotations_and_the_other_methods_that_the_run_used() {
    let world = World::with_fixture(&[]);
    let annotated = world.write("p.yaml", "extends: default\nannotations: {fx: {echo: {thing: write-path}}}");
    let log = world.path("log.jsonl");
    let mut client = world.serve(Era::Legacy, &["--policy", &annotated, "--audit-log", &log]);
    client.call("fx__echo", json!({"thing": "a"})).text();
    client.request("resources/read", json!({"uri": "fixture://note"})).result();
    client.request("prompts/get", json!({"name": "fx__greet"})).result();
    client.close();

    let mut client =
        world.serve(Era::Legacy, &["--policy", &suggest(&world, &log, &["--policy", &annotated], 0)]);
    for (covered, thing, uri, prompt) in
        [(true, "a", "fixture://note", "fx__greet"), (false, "b", "fixture://other", "fx__review")]
    {
        assert_eq!(client.call("fx__echo", json!({"thing": thing})).failed(), !covered);
        assert_eq!(client.request("resources/read", json!({"uri": uri})).failed(), !covered);
        assert_eq!(client.request("prompts/get", json!({"name": prompt})).failed(), !covered);
    }
}
