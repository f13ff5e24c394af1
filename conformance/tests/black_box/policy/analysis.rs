//! `policy diff` and `policy check`, as a reviewer and CI meet them.

use serde_json::json;

use crate::harness::{World, assert_contains, finish, json_lines};

const OLD: &str = "extends: default\n";
const NEW: &str = "extends: default
rules:
  - {name: read-docs, if: {paths: {roles: read-path, within: /srv/docs}}, then: allow}
  - {name: \"no-\\e[2Jprompts\", if: {method: prompts/get}, then: deny}
";

#[test]
fn every_witness_gets_its_printed_verdicts_from_policy_eval() {
    let world = World::default();
    let (old, new) = (world.write("old.yaml", OLD), world.write("new.yaml", NEW));
    let diff =
        world.run(&["policy", "diff", &old, &new, "--json", "--server=filesystem"]).expect_code(1).json();
    assert_eq!(diff["unknown"], json!([]));
    for kind in ["widened", "narrowed"] {
        let changes = diff[kind].as_array().unwrap();
        assert!(!changes.is_empty(), "{diff}");
        let input: String = changes.iter().map(|change| format!("{change}\n")).collect();
        for (side, policy) in [("old", &old), ("new", &new)] {
            let output =
                finish(&mut world.command(&["policy", "eval", "--policy", policy]), &input).expect_code(0);
            let decisions: Vec<_> =
                json_lines(&output.stdout).iter().map(|it| it["decision"].clone()).collect();
            assert_eq!(decisions, changes.iter().map(|change| change[side].clone()).collect::<Vec<_>>());
        }
    }
    let text = world.run(&["policy", "diff", &old, &new, "--server=filesystem"]).expect_code(1).stdout;
    assert_contains(&text, "escalate (ask-read-elsewhere) -> allow (read-docs)");
    assert!(text.contains("[2Jprompts") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn only_a_widening_fails_a_diff() {
    let world = World::default();
    let same =
        world.run(&["policy", "diff", "default", &world.write("copy.yaml", OLD), "--json"]).expect_code(0);
    assert_eq!(same.json(), json!({"widened": [], "narrowed": [], "unknown": []}));
    let narrower =
        world.run(&["policy", "diff", "default", "readonly", "--server=filesystem"]).expect_code(0);
    assert_contains(&narrower.stdout, "Narrowed");
    world.run(&["policy", "diff", "readonly", "default", "--server=filesystem"]).expect_code(1);
    world.run(&["policy", "diff", "default", "missing.yaml"]).expect_code(2);
}

#[test]
fn check_points_at_file_and_line() {
    let world = World::default();
    let policy = world.write("policy.yaml", NEW);
    let promise = "invariants:\n  - {name: reads-stay-in, if: {roles: read-path}, unless: {paths: {within: $WORKSPACE}}, never: allow}";
    let promise = format!("--invariants={}", world.write("promises.yaml", promise));
    world.run(&["policy", "check", "default", &promise, "--server=filesystem"]).expect_code(0);
    let broken = world.run(&["policy", "check", &policy, &promise, "--server=filesystem"]).expect_code(1);
    assert_contains(&broken.stdout, "promises.yaml:2: error[invariant]");
    assert_contains(&broken.stdout, "/srv/docs/example");

    let typo = world.write("typo.yaml", "rules:\n  - if: {roles: [wirte-path]}\n    then: deny\n");
    let report = world.run(&["policy", "check", "--policy", &typo, "--json"]).expect_code(1).json();
    assert_eq!(report["findings"][0]["line"], 2);
    assert_contains(&report.to_string(), "did you mean `write-path`");
}

const REFUNDS: &str = "extends: default
rules:
  - {name: refunds, if: {server: billing, tool: refund}, then: allow}
invariants:
  - {name: no-refunds, if: {server: billing, tool: refund}, never: allow}
";

#[test]
fn a_misspelt_server_proves_nothing() {
    let world = World::default();
    let policy = world.write("refunds.yaml", REFUNDS);
    let config =
        world.write("list.json", json!({"mcpServers": {"billing": {"command": "true"}}}).to_string());
    for command in [&["policy", "diff", "default", &policy][..], &["policy", "check", "--strict", &policy]] {
        for more in [&[][..], &["--config", &config]] {
            let run = |server| world.run(&[command, more, &["--server", server]].concat());
            run("billing").expect_code(1);
            let refused = run("biling").expect_code(2);
            assert_contains(&refused.stderr, "did you mean `billing`?");
            assert_eq!(refused.stdout, "");
            run("payments").expect_code(2);
        }
    }
    let elsewhere = world.run(&["policy", "check", &policy, "--server=time"]).stdout;
    assert_contains(&elsewhere, "invariants proved: 0 of 1 for time");

    for (call, code) in
        [("server: biling", 1), ("server: biling, rule: ask-unknown-tool", 0), ("server: mail", 0)]
    {
        let scenarios =
            world.write("s.yaml", format!("scenarios: [{{{call}, tool: refund, expect: not-allow}}]"));
        world.run(&["policy", "test", &scenarios, "--policy", &policy]).expect_code(code);
    }
}

#[test]
fn a_folder_that_only_the_sandbox_gains_fails_a_diff() {
    let world = World::default();
    let closed = "rules:\n  - {name: nothing, if: {tool: '*'}, then: deny}\n";
    let rule = "  - {name: data, if: {server: 'db-{a,b}', paths: {roles: write-path, within: /srv/data}}, then: allow}\n";
    let (old, new) = (world.write("old.yaml", closed), world.write("new.yaml", format!("{closed}{rule}")));
    let diff = world.run(&["policy", "diff", &old, &new, "--json"]).expect_code(1).json();
    assert_eq!(diff["opened"][0]["reason"], "a rule lets its sandbox write /srv/data", "{diff}");
    world.run(&["policy", "diff", &new, &old]).expect_code(0);
}

#[test]
fn whatever_the_server_list_opens_fails_a_diff() {
    let world = World::default();
    let files = json!({"allowRead": ["./docs"], "denyRead": ["/srv/keys"]});
    let sandbox = json!({"filesystem": files, "network": {"deniedDomains": ["b.test"]}});
    let entry = json!({"command": "true", "excludeTools": ["drop"], "sandbox": sandbox});
    let old = world.write("base/ci/list.json", json!({"mcpServers": {"db": entry}}).to_string());
    let diff = |servers: serde_json::Value| {
        let new = world.write("head/ci/list.json", json!({"mcpServers": servers}).to_string());
        world.run(&["policy", "diff", "default", "default", "--old-config", &old, "--config", &new])
    };
    diff(json!({"db": entry})).expect_code(0);
    assert_contains(&diff(json!({"db": entry, "more": entry})).expect_code(1).stdout, "more: it is new");
    for (pointer, value, reason) in [
        ("/command", json!("other"), "its command"),
        ("/excludeTools", json!([]), "`drop` is no longer excluded"),
        ("/sandbox", json!(false), "no longer sandboxed"),
        ("/sandbox/filesystem/allowRead", json!(["/srv"]), "may now read /srv"),
        ("/sandbox/filesystem/denyRead", json!([]), "/srv/keys is no longer in its `denyRead`"),
        ("/sandbox/network", json!({"allowedDomains": ["a.test"]}), "a.test is new in its `allowedDomains`"),
        ("/sandbox/network", json!({}), "b.test is no longer in its `deniedDomains`"),
    ] {
        let mut changed = entry.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        assert_contains(&diff(json!({"db": changed})).expect_code(1).stdout, reason);
    }

    let lock = |tool: &str| json!({"version": 1, "servers": {"db": {"tools": {tool: {}}}}}).to_string();
    world.write("base/ci/ic-gateway.lock", lock("read"));
    assert_contains(&diff(json!({"db": entry})).expect_code(1).stdout, "no lock file pins it");
    for (tool, code) in [("read", 0), ("write", 1)] {
        world.write("head/ci/ic-gateway.lock", lock(tool));
        diff(json!({"db": entry})).expect_code(code);
    }
}

#[test]
fn a_real_token_or_a_lifted_file_guard_fails_a_diff() {
    let world = World::default();
    let list = |name: &str, token: &str, key: &str, value: &serde_json::Value| {
        let mut entry =
            json!({"command": "true", "env": {"GITHUB_TOKEN": token}, "sandbox": {"allowWrite": ["."]}});
        entry[key] = value.clone();
        world.write(name, json!({"mcpServers": {"db": entry}}).to_string())
    };
    // CI seldom has the token.
    for token in ["ghp_madeUp0123456789madeUp0123456789abcd", "${GITHUB_TOKEN}"] {
        for (key, value, code, says) in [
            ("secrets", json!(false), 1, "the real GITHUB_TOKEN"),
            ("secrets", json!({"GITHUB_TOKEN": false}), 1, "the real GITHUB_TOKEN"),
            ("sandbox", json!({"allowWrite": ["."], "allowRead": ["api/.env"]}), 1, "api/.env"),
            ("sandbox", json!({"allowWrite": [".", ".envrc"]}), 1, ".envrc"),
            ("sandbox", json!({"allowWrite": [".", "notes.txt"]}), 0, "No call is decided differently"),
        ] {
            let (old, new) =
                (list("old.json", token, "description", &json!("")), list("new.json", token, key, &value));
            let diff = |old: &str, new: &str| {
                world.run(&["policy", "diff", "default", "default", "--old-config", old, "--config", new])
            };
            assert_contains(&diff(&old, &new).expect_code(code).stdout, says);
            diff(&new, &old).expect_code(0);
            diff(&new, &new).expect_code(0);
        }
    }
}
