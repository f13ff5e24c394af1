//! Conditions, guards and `extends` in a policy file.

use ic_policy::Grant;

use crate::support::{World, ask, check, local, summary, tool};

#[test]
fn numbers_are_compared_exactly() {
    let policy = World::new().yaml(
        r#"
guards: [{name: huge, if: {args: {/lines/*/amount: {min: 1000}}}, then: deny}]
rules:
  - {name: small, if: {tool: "refund_*", args: {/amount: {min: 0.1, max: 50}}}, then: allow}
  - {name: id, if: {args: {/id: {equals: 9007199254740993}}}, then: allow}
  - {name: rest, if: {}, then: escalate}"#,
    );
    check(
        &policy.bind(&local("billing"), None),
        r#"refund_card {"amount":50} => allow small
        refund_card {"amount":5.000e1} => allow small
        refund_card {"amount":0.1} => allow small
        refund_card {"amount":50.000000000000000001} => escalate rest
        refund_card {"amount":0.099999999999999999999} => escalate rest
        refund_card {"amount":-1} => escalate rest
        refund_card {"amount":"5"} => escalate rest
        refund_card {"amount":[5]} => escalate rest
        refund_card {} => escalate rest
        charge {"amount":5} => escalate rest
        refund_card {"amount":5,"Amount":5000} => deny structural-ambiguous-argument
        get {"id":9007199254740993.0} => allow id
        get {"id":9007199254740992} => escalate rest
        pay {"lines":[{"amount":1},{"amount":999.99999999999999999}]} => escalate rest
        pay {"lines":[{"amount":1},{"amount":1e3}]} => deny huge
        pay {"lines":[{"amount":"1"}]} => deny huge
        pay {"lines":"[]"} => deny huge"#,
    );
}

#[test]
fn an_allow_needs_all_values_and_a_guard_any() {
    let policy = World::new().yaml(
        r#"
guards: [{name: drop, if: {args: {/sql: {regex: "(?i)drop"}}}, then: deny}]
rules:
  - {name: team, if: {args: {/to: {glob: "*@example.com"}, /mode: {in: [a, b]}, /force: {is: falsy}}}, then: allow}"#,
    );
    check(
        &policy.bind(&local("x"), None),
        r#"t {"to":["a@example.com","b@example.com"],"mode":"a"} => allow team
        t {"to":["a@example.com","b@example.net"],"mode":"a"} => deny default-deny
        t {"to":[],"mode":"a"} => deny default-deny
        t {"to":"a@example.com","mode":"c"} => deny default-deny
        t {"to":"a@example.com","mode":"a","force":1e-400} => deny default-deny
        t {"to":"a@example.com","mode":"a","sql":["select","DROP"]} => deny drop"#,
    );
}

#[test]
fn guards_hold_inside_the_workspace_and_for_resources() {
    let world = World::new();
    world.link("ws/.env-prod", "ws/a.txt");
    let server = world
        .yaml(
            r#"
extends: default
guards:
  - {name: dotenv, if: {paths: {roles: [read-path], glob: "**/.env*"}}, then: deny}
  - {name: keys, if: {paths: {glob: "deploy/keys/*.pem"}}, then: deny}
rules:
  - {name: private, if: {paths: {within: $WORKSPACE/private}}, then: deny}
  - {name: all, if: {}, then: allow}"#,
        )
        .bind(&local("filesystem"), None);
    check(
        &server,
        r#"read_file {"path":"a.txt"} => allow all
        read_multiple_files {"paths":["a.txt","sub/.envrc"]} => deny dotenv
        read_file {"path":".env-prod"} => deny dotenv
        read_file {"path":"deploy/keys/a.pem"} => deny keys
        read_file {"path":"deploy/keys/sub/a.pem"} => allow
        move_file {"source":"deploy","destination":"x"} => deny keys
        read_file {"path":"private/a"} => deny private
        read_file {"path":"~/.ssh/id"} => deny protect-credential-stores"#,
    );
    for (path, expected) in [(".envrc", "deny dotenv"), ("private/a", "deny private")] {
        assert_eq!(summary(&ask(&server, "resources/read", &format!("file:///workspace/{path}"))), expected);
    }
}

#[test]
fn a_rule_about_a_folder_does_not_allow_an_unknown_tool() {
    let policy = World::new().yaml("extends: default\nrules: [{if: {paths: {within: ~/out}}, then: allow}]");
    check(&policy.bind(&local("filesystem"), None), r#"write_file {"path":"~/out/a"} => allow"#);
    check(
        &policy.bind(&local("x"), Some(&[tool("run", &["cwd"], false)])),
        r#"run {"cwd":"~/out"} => escalate"#,
    );
}

#[test]
fn a_star_allows_only_named_web_hosts_and_denies_everything() {
    let world = World::new();
    let allowing =
        world.yaml("rules: [{if: {domains: {allowed: '*'}}, then: allow}]").bind(&local("fetch"), None);
    let denying = world.yaml("rules: [{if: {domains: {allowed: '*'}}, then: deny}, {if: {}, then: allow}]");
    check(&allowing, r#"fetch {"url":"https://example.com/"} => allow"#);
    for url in [
        "http://localhost/",
        "http://a.localhost/",
        "http://3221225991/",
        "http://[2001:db8::1]/",
        "file:///x",
        "x y",
    ] {
        check(&allowing, &format!(r#"fetch {{"url":"{url}"}} => deny default-deny"#));
        check(&denying.bind(&local("fetch"), None), &format!(r#"fetch {{"url":"{url}"}} => deny rule-1"#));
    }
}

#[test]
fn uri_rules_see_through_dot_segments() {
    let policy = World::new().yaml("rules: [{name: public, if: {uri: 'docs://site/public/*'}, then: allow}]");
    let read = |uri| summary(&ask(&policy.bind(&local("x"), None), "resources/read", uri));
    assert_eq!(read("docs://site/public/a"), "allow public");
    assert_eq!(read("docs://site/public/../secret"), "deny default-deny");
}

#[test]
fn roots_and_grants_follow_this_servers_rules() {
    let world = World::new();
    let policy = world.yaml(
        "
extends: default
rules:
  - {name: docs, if: {paths: {roles: read-path, within: ~/docs}}, then: allow}
  - {name: out, if: {server: 'file*', paths: {within: ~/out}}, then: allow}
  - {name: drafts, if: {paths: {within: ~/drafts}}, then: escalate}
  - {name: never, if: {paths: {within: ~/never}}, then: deny}
  - {name: theirs, if: {server: git, paths: {within: ~/theirs}}, then: allow}",
    );
    let server = policy.bind(&local("filesystem"), None);
    let names: Vec<_> = server.roots().into_iter().map(|root| root.name).collect();
    assert_eq!(names, ["workspace", "docs", "out", "drafts"]);
    let grant = |path, write| Grant { path: world.at(path).into(), write };
    assert_eq!(server.grants(), [grant("home/docs", false), grant("home/out", true)]);
}
