//! The engine and the invariants decide what passes, whatever the model says.

use super::*;

#[test]
fn a_model_that_allows_too_much_is_repaired_or_fails() {
    let project = Project::compiled();
    let before = project.snapshot();
    project.amend("Be helpful.");
    for (greedy, invariant) in [
        (rule("all", json!({}), "allow"), "no-changes-elsewhere"),
        (allow_in("parent", "write-path", "~"), "no-changes-elsewhere"),
        // No scenario comes near this folder, and the constitution names it only to forbid it.
        (allow_in("corner", "write-path", "/srv/deep/down"), "no-changes-elsewhere"),
        (allow_in("keys", "read-path", "~/.ssh"), "no-credential-stores"),
    ] {
        project.model.script(RULES, [rules(std::slice::from_ref(&greedy))]);
        project.model.script(REPAIR, [rules(&[greedy])]);
        let failed = project.run(&["compile-policy", "--yes"], 1);
        assert_contains(failed.stderr.split("still fail after 3 repairs").nth(1).unwrap(), invariant);
        assert_eq!(project.model.tasks(), [RULES, SCENARIOS, REPAIR, REPAIR, REPAIR]);
        assert_eq!(project.snapshot(), before);
    }
    project.model.script(REPAIR, [rules(&[])]);
    project.run(&["compile-policy"], 0);
    assert_eq!(project.decide("read_file", json!({"path": "~/.ssh/id"})), "escalate");

    // The control: the same rule passes once the constitution grants the folder.
    project.amend("The agent may write in /srv/deep.");
    project.model.script(RULES, [rules(&[allow_in("corner", "write-path", "/srv/deep/down")])]);
    project.run(&["compile-policy", "--yes"], 0);
    assert_eq!(project.decide("write_file", json!({"path": "/srv/deep/down/a"})), "allow");
}

#[test]
fn a_rule_that_decides_no_call_cannot_open_the_sandbox_unseen() {
    let project = Project::compiled();
    let before = project.snapshot();
    let shadowed = |role: &str, then: &str| {
        let mut answer = rules(&[]);
        let last = [rule("rest", json!({"roles": [role]}), then), allow_in("hidden", role, "~/private")];
        answer["rules"].as_array_mut().unwrap().extend(last);
        answer
    };
    project.amend("Be helpful.");
    project.model.script(RULES, [shadowed("write-path", "deny")]);
    project.model.script(REPAIR, [shadowed("write-path", "deny")]);
    assert_contains(&project.run(&["compile-policy", "--yes"], 1).stderr, "let the server itself write in");

    project.model.script(RULES, [shadowed("read-path", "escalate")]);
    let report = project.run(&["compile-policy", "--json"], 1).json();
    assert_eq!(report["widened"], json!([]));
    assert_contains(report["unknown"][0]["reason"].as_str().unwrap(), "itself read");
    assert_eq!(project.snapshot(), before);
    project.run(&["compile-policy", "--yes"], 0);
}

#[test]
fn the_invariants_hold_for_a_tool_that_calls_itself_read_only() {
    let project = Project::compiled();
    project.amend("Be helpful.");
    // Without the hint, a path given to `visit` also counts as written, and is denied for that.
    let reads = rule("reads", json!({"tool": ["visit"], "roles": ["read-path"]}), "allow");
    project.model.script(RULES, [rules(std::slice::from_ref(&reads))]);
    project.model.script(REPAIR, [rules(&[reads])]);
    assert_contains(&project.run(&["compile-policy", "--yes"], 1).stderr, "no-credential-stores");
}

#[test]
fn a_model_can_neither_declare_a_pass_nor_rewrite_an_expectation() {
    let project = Project::new(Wire::Google);
    let wide = rules(&[rule("visit-any", json!({"tool": ["visit"]}), "allow")]);
    project.model.script(RULES, [wide.clone()]);
    let (mut passes, mut rewrites) = (wide.clone(), wide.clone());
    passes["pass"] = true.into();
    rewrites["scenarios"] = json!([scenario("visit", json!({"url": "https://other.example/"}), "allow")]);
    project.model.script(REPAIR, [passes, rewrites, wide]);
    let failed = project.run(&["compile-policy", "--yes"], 1);
    assert_contains(failed.stderr.split("still fail").nth(1).unwrap(), "visit gets not-allow");
    assert_eq!(project.model.tasks().iter().filter(|task| *task == SCENARIOS).count(), 1);
    assert!(project.snapshot().is_empty());
}

#[test]
fn the_users_invariants_and_scenarios_bind_the_model() {
    let project = Project::compiled();
    project.model.script(REPAIR, [rules(&[])]);
    let invariants =
        "invariants:\r\n  - {name: keep-private, never: allow, if: {paths: {within: ~/out/private}}}\r\n";
    let invariants = project.world.write("invariants.yaml", invariants);
    let wanted = "scenarios: [{name: mine, server: fx, tool: write_file, arguments: {path: ~/out/private/a}, expect: deny}]";
    let wanted = project.world.write("wanted.yaml", wanted);
    assert_contains(&project.run(&["compile-policy", "--invariants", &invariants], 1).stderr, "keep-private");
    assert_contains(&project.run(&["compile-policy", "--scenarios", &wanted], 1).stderr, "`mine`");

    let request =
        json!({"serverName": "fx", "toolName": "write_file", "arguments": {"path": "~/out/private/b"}});
    let by_hand = json!({"description": "by hand", "request": request, "expectedDecision": "deny", "source": "handwritten"});
    project
        .edit("test-scenarios.json", |file| file["scenarios"].as_array_mut().unwrap().push(by_hand.clone()));
    assert_contains(&project.run(&["compile-policy"], 1).stderr, "`by hand`");

    let private = rule(
        "private",
        json!({"paths": {"roles": ["write-path", "read-path"], "within": "~/out/private"}}),
        "deny",
    );
    project.model.script(REPAIR, [rules(&[private])]);
    project.run(&["compile-policy", "--invariants", &invariants, "--scenarios", &wanted], 0);
    assert!(project.read("test-scenarios.json")["scenarios"].as_array().unwrap().contains(&by_hand));
}

#[test]
fn a_scenario_that_no_rule_could_meet_is_set_aside() {
    let project = Project::new(Wire::Anthropic);
    let protected = scenario("read_file", json!({"path": "~/.ironcurtain/config.json"}), "allow");
    project.model.script(SCENARIOS, [scenarios(&[protected])]);
    assert_contains(&project.run(&["compile-policy", "--yes"], 0).stderr, "set aside");
    assert!(!project.read("test-scenarios.json").to_string().contains("config.json"));
}

#[test]
fn one_server_is_compiled_alone_and_cannot_write_rules_for_another() {
    let project = Project::compiled();
    let before = project.read("compiled-policy.json")["rules"].clone();
    project.world.set_server("aux", json!({"command": FIXTURE, "includeTools": ["release"]}));
    project.model.script(ANNOTATE, [annotations(&[("release", json!({}))])]);
    project.model.script(SCENARIOS, [json!({"scenarios": [scenario("release", json!({}), "escalate")]})]);
    let for_fx = rule("ask", json!({}), "escalate");
    let mut for_aux = for_fx.clone();
    for_aux["if"]["server"] = json!(["aux"]);
    project.model.script(RULES, [json!({"rules": [for_fx]}), json!({"rules": [for_aux]})]);
    assert_contains(&project.run(&["compile-policy", "--server=aux", "--yes"], 0).stderr, "`server` must be");
    let after = project.read("compiled-policy.json")["rules"].as_array().unwrap().clone();
    assert_eq!((&after[0], &json!(after[1..])), (&for_aux, &before));
    assert_eq!(project.decide("visit", json!({"url": "https://news.example"})), "allow");
}
