//! Answers that are malformed, cut off, too large, refused, late or hostile.

use super::*;

#[test]
fn a_bad_answer_is_retried_within_a_bound_and_then_fails_clearly() {
    let project = Project::compiled();
    let before = project.snapshot();
    project.amend("Be brief.");
    let hostile = rules(&[rule("x", json!({"tool": ["\u{1b}]0;owned\u{7}"]}), "allow")]);
    let echo = json!({"error": {"message": format!("bad key {KEY}\u{1b}[2J")}}).to_string();
    let escaped_echo = echo.replace("made-up", r"\u006dade-up");
    for (say, requests, says) in [
        (Say::Text("I cannot help with that.".into()), 3, "holds no JSON object"),
        (Say::Text(format!("{{\"rules\": {}}}", "[".repeat(100_000))), 3, "not in the form"),
        (Say::CutOff(rules(&[]).to_string()), 3, "cut off"),
        (Say::Text("x".repeat(1 << 20)), 3, "larger than 1 MiB"),
        (hostile.into(), 3, r"no tool `\u{1b}]0;owned"),
        (Say::Http(401, "", echo), 1, "status 401: bad key"),
        (Say::Http(401, "", escaped_echo), 1, "status 401: bad key"),
        (Say::Http(307, "Location: /elsewhere\r\n", String::new()), 1, "status 307"),
        (Say::Http(429, "Retry-After: 0\r\n", "{}".into()), 4, "4 requests failed; status 429"),
        (Say::Http(429, "Retry-After: 86400\r\n", "{}".into()), 1, "a wait of 86400 s"),
    ] {
        project.model.script(RULES, [say]);
        let failed = project.run(&["compile-policy", "--yes", "--max-cost=100"], 1);
        assert_contains(failed.stderr.split("error: rules for fx").nth(1).unwrap(), says);
        assert!(
            !failed.stderr.contains(['\u{1b}', '\u{7}']) && !failed.stderr.contains(KEY),
            "{}",
            failed.stderr
        );
        assert_eq!((project.model.take().len(), &project.snapshot()), (requests, &before), "{says}");
    }
    assert!(!project.world.session_text("audit.jsonl").contains(KEY));
}

#[test]
fn each_provider_recovers_and_waits_as_long_as_it_is_told() {
    for wire in WIRES {
        let project = Project::new(wire);
        let limited = Say::Http(429, "Retry-After: 0.05\r\n", "{}".into());
        let unknown_tool = rules(&[rule("x", json!({"tool": ["nope"]}), "deny")]);
        let cut = Say::CutOff(rules(&[]).to_string());
        project.model.script(RULES, [limited, cut, unknown_tool.into(), rules(&[]).into()]);
        project.model.script(LIST, [Say::BreakOff, json!({"values": ["news.example"]}).into()]);
        assert_contains(&project.run(&["compile-policy", "--yes"], 0).stderr, "trying again in 50ms");
        let asked = project.model.take();
        assert_contains(&asked[3].text, "cut off");
        assert_contains(&asked[4].text, "the server has no tool `nope`");
    }
}

#[test]
fn a_stalled_request_is_given_up() {
    let project = Project::compiled();
    project.model.script(LIST, [Say::Stall, json!({"values": ["news.example"]}).into()]);
    let recovered = project.run(&["refresh-lists", "--no-mcp", "--model-timeout=2"], 0);
    assert_contains(&recovered.stderr, "no answer came in 2s; trying again");
}

#[test]
fn the_cost_cap_stops_a_compile_and_the_next_one_resumes() {
    let project = Project::new(Wire::Anthropic);
    let stopped = project.run(&["compile-policy", "--yes", "--max-cost=0.01"], 1);
    assert_contains(&stopped.stderr, "raise --max-cost");
    assert_contains(&stopped.stderr, "about $0.0120");
    assert_eq!((project.model.tasks(), project.snapshot().len()), (vec![ANNOTATE.into(), RULES.into()], 0));
    project.run(&["compile-policy", "--yes"], 0);
    assert_eq!(project.model.tasks(), [LIST, SCENARIOS]);
    project.run(&["compile-policy", "--no-cache"], 0);
    assert_eq!(project.model.tasks(), [ANNOTATE, RULES, LIST, SCENARIOS]);
}
