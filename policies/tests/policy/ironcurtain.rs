//! A folder of IronCurtain's three files.

use ic_policy::{Policy, PolicySource, ServerFacts, SystemResolver};
use serde_json::{Value, json};

use crate::support::{World, ask, call, check, local};

fn world() -> World {
    let rule =
        |name, conditions: Value, then| json!({"name": name, "if": conditions, "then": then, "reason": "r"});
    let mail = |allowed| json!({"lists": [{"roles": ["email-address"], "allowed": [allowed], "matchType": "emails"}]});
    let rules = [
        rule("reports", json!({"paths": {"roles": ["read-path"], "within": "~/reports"}}), "allow"),
        rule("writes", json!({"roles": ["write-path"]}), "escalate"),
        rule("rival", mail("eve@example.net"), "deny"),
        rule("boss", mail("boss@example.com"), "escalate"),
        rule("team", mail("@team"), "allow"),
        rule("docs", json!({"domains": {"roles": ["fetch-url"], "allowed": ["*.example.com"]}}), "allow"),
    ];
    let tool = |name, args: Value| json!({"toolName": name, "comment": "c", "args": args});
    let preview = json!({"default": ["read-path", "write-path"],
        "when": [{"condition": {"arg": "preview", "equals": true}, "roles": ["read-path"]}]});
    let servers = json!({
        "filesystem": {"tools": [
            tool("read", json!({"paths": ["read-path"]})),
            tool("edit", json!({"file": preview})),
            tool("move", json!({"from": ["read-path", "delete-path"], "to": ["write-path"]})),
        ]},
        "git": {"tools": [tool("git_status", json!({"path": ["read-path"]}))]},
        "other": {"tools": [
            tool("read", json!({"file": ["read-path"]})),
            tool("send", json!({"to": ["email-address"]})),
            tool("attach", json!({"to": ["email-address"], "file": ["read-path"]})),
            tool("get", json!({"url": ["fetch-url"]})),
        ]},
    });
    let team = json!({"values": ["ann@example.com", "old@example.com"],
        "manualAdditions": ["Bob@example.com"], "manualRemovals": ["old@example.com"]});
    let world = World::new();
    world.write(
        "generated/compiled-policy.json",
        &json!({"constitutionHash": "", "rules": rules}).to_string(),
    );
    world.write("generated/tool-annotations.json", &json!({"servers": servers}).to_string());
    world.write("generated/dynamic-lists.json", &json!({"lists": {"team": team}}).to_string());
    world
}

#[test]
fn containment_and_roles_combine_as_upstream() {
    let world = world();
    let policy = world.load(&world.at("generated"));
    check(
        &policy.bind(&local("filesystem"), None),
        r#"read {"paths":["a"]} => allow structural-sandbox-allow
        read {"paths":["a","~/reports/b"]} => allow reports
        read {"paths":[]} => deny default-deny
        move {"from":"a","to":"~/b"} => escalate writes
        move {"from":"~/reports/b","to":"a"} => deny default-deny
        edit {"file":"~/reports/b","preview":true} => allow reports
        edit {"file":"~/reports/b","preview":"true"} => escalate writes
        read {"paths":[".env"]} => deny structural-protected-path
        read {"paths":[{"path":"~/x"}]} => deny structural-unclassified-argument
        read {"paths":["a"],"output":"~/x"} => deny default-deny
        read_file {"path":"a"} => deny structural-unknown-tool"#,
    );
    check(&policy.bind(&local("other"), None), r#"read {"file":"a"} => deny default-deny"#);
    check(&policy.bind(&local("git"), None), "git_status {} => deny git-path-enrichment-failed");
    check(&policy.bind(&local("proxy"), None), r#"add_proxy_domain {"domain":"example.com"} => escalate"#);
    let server = policy.bind(&local("other"), None);
    assert!(call(&server, "new", "{}").verdict.reason.contains("--policy default"));
    assert_eq!(ask(&server, "resources/read", "file:///workspace/a").verdict.decision.as_str(), "allow");
}

#[test]
fn an_extra_value_neither_dodges_nor_softens_a_deny() {
    let world = world();
    check(
        &world.load(&world.at("generated")).bind(&local("other"), None),
        r#"send {"to":["ANN@example.com","bob@example.com"]} => allow team
        send {"to":"old@example.com"} => deny default-deny
        send {"to":["ann@example.com","eve@example.net"]} => deny rival
        send {"to":"ann@example.com, Eve <eve@example.net>"} => deny rival
        send {"to":"boss@example.com"} => escalate boss
        send {"to":["boss@example.com","x@example.net"]} => deny default-deny
        attach {"to":"ann@example.com","file":"~/x"} => deny default-deny
        attach {"to":"eve@example.net","file":"~/x"} => deny rival"#,
    );
}

#[test]
fn the_domain_gate_is_a_floor() {
    let world = world();
    let facts = ServerFacts { allowed_domains: vec!["a.example.com".into()], ..local("other") };
    let server = world.load(&world.at("generated")).bind(&facts, None);
    check(
        &server,
        r#"get {"url":"https://a.example.com/"} => allow docs
        get {"url":"https://b.example.com/"} => escalate structural-domain-escalate
        get {"url":"https://example.net/"} => deny default-deny"#,
    );
    assert!(call(&server, "get", r#"{"url":"https://a.example.com/docs/?q=/"}"#).arguments.is_none());
}

#[test]
fn a_file_can_extend_a_folder() {
    let world = world();
    let policy =
        world.yaml("extends: generated\nrules: [{name: keep, if: {roles: delete-path}, then: deny}]");
    check(
        &policy.bind(&local("filesystem"), None),
        r#"read {"paths":["a"]} => allow structural-sandbox-allow
        move {"from":"a","to":"b"} => deny keep
        read_file {"path":"a"} => deny structural-unknown-tool"#,
    );
}

#[test]
fn annotations_come_from_a_sibling_folder_or_the_fallback() {
    let world = world();
    for folder in ["sibling", "far/away"] {
        world.write(&format!("{folder}/compiled-policy.json"), r#"{"rules": []}"#);
    }
    check(
        &world.load(&world.at("sibling")).bind(&local("filesystem"), None),
        r#"read {"paths":["a"]} => allow"#,
    );
    assert_eq!(world.load(&world.at("far/away")).warnings().len(), 1);
    let source = PolicySource::parse(world.at("far/away")).with_fallback(world.at("generated"));
    let policy = Policy::load(&source, &world.context(), &SystemResolver).unwrap();
    let annotations = world.root.join("generated/tool-annotations.json");
    assert!(policy.files().iter().any(|file| file.path() == annotations));
}

#[test]
fn a_file_that_the_host_executes_asks_even_in_the_workspace() {
    let world = World::new();
    let tools = r#"[{"toolName": "write_file", "args": {"path": ["write-path"]}}]"#;
    world.write(
        "generated/tool-annotations.json",
        &format!(r#"{{"servers": {{"filesystem": {{"tools": {tools}}}}}}}"#),
    );
    world.write("generated/compiled-policy.json", r#"{"rules": []}"#);
    check(
        &world.load(&world.at("generated")).bind(&local("filesystem"), None),
        r#"write_file {"path":"a.txt"} => allow structural-sandbox-allow
        write_file {"path":".git/hooks/pre-commit"} => escalate ask-host-executed-files
        write_file {"path":"api/.env"} => deny structural-protected-path"#,
    );
}
