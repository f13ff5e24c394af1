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
