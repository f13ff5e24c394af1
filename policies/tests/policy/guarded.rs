//! `.env` files at any depth, and the files that the host executes.

use ic_policy::SystemResolver;
use ic_policy::analysis::{self, Scope};

use crate::support::{World, ask, call, check, local, summary};

const POLICIES: [&str; 4] = ["default", "readonly", "strict", "allow-all"];

#[test]
fn every_env_file_is_protected_and_no_template_is() {
    let world = World::new();
    for path in ["api/.env", "secrets/dev.cfg", "tool/.env/lib/a.py", "web/.env.example"] {
        world.write(&format!("ws/{path}"), "");
    }
    world.link("ws/notes.txt", "ws/api/.env");
    world.link("ws/web/.env.local", "ws/secrets/dev.cfg");
    world.link("ws/web/.env", "ws/web/.env.example");
    for policy in POLICIES {
        let server = world.load(policy).bind(&local("filesystem"), None);
        let secret = "api/.env .env.local a/b/.ENV.Production api/.env~ notes.txt web/.env.local secrets/dev.cfg ~/p/.env";
        for path in secret.split(' ') {
            let table = format!(
                r#"read_file {{"path":"{path}"}} => deny structural-protected-path
                write_file {{"path":"{path}"}} => deny structural-protected-path
                move_file {{"source":"{path}","destination":"b"}} => deny structural-protected-path
                move_file {{"source":"a.txt","destination":"{path}"}} => deny structural-protected-path"#
            );
            check(&server, &table);
        }
        for path in
            ["web/.env.example", ".env.sample", "tool/.env", "tool/.env/lib/a.py", "secrets/other.cfg"]
        {
            check(&server, &format!(r#"read_file {{"path":"{path}"}} => allow"#));
        }
        for (path, expected) in [("api/%2eenv", "deny"), ("notes.txt", "deny"), ("web/.env.example", "allow")]
        {
            let judgement = ask(&server, "resources/read", &format!("file://{}/{path}", world.at("ws")));
            assert_eq!(judgement.verdict.decision.as_str(), expected, "{policy} {path}");
        }
    }
}

#[test]
fn taking_a_folder_whole_asks_if_it_holds_an_env_file() {
    let world = World::new();
    world.write("ws/api/deep/.env.example", "");
    let policy = world.load("default");
    let verdicts = || {
        [
            ("filesystem", "move_file", r#"{"source":"api","destination":"b"}"#),
            ("git", "git_clean", r#"{"path":"."}"#),
            ("git", "git_diff", r#"{"path":".","includeUntracked":true}"#),
        ]
        .map(|(server, name, arguments)| summary(&call(&policy.bind(&local(server), None), name, arguments)))
    };
    assert_eq!(verdicts(), ["allow allow-workspace"; 3]);
    world.write("ws/api/deep/.env.local", "");
    assert_eq!(verdicts(), ["escalate structural-protected-contents"; 3]);
}

#[test]
fn a_file_that_a_setting_or_a_link_makes_the_host_execute_asks() {
    let world = World::new();
    let table = |verdict: &str| {
        let table = format!(
            r#"write_file {{"path":"tools/hooks/pre-commit"}} => {verdict}
            write_file {{"path":"scripts/env.sh"}} => {verdict}
            write_file {{"path":"served/config"}} => {verdict}
            move_file {{"source":"staged","destination":"tools"}} => {verdict}
            write_file {{"path":"tools/readme"}} => allow
            read_file {{"path":"tools/hooks/pre-commit"}} => allow"#
        );
        let policy = world.load("default");
        check(&policy.bind(&local("filesystem"), None), &table);
        check(
            &policy.bind(&local("git"), None),
            r#"git_checkout {"repo_path":".","branch_name":"a"} => allow"#,
        );
    };
    table("allow");
    world.write("ws/.git/config", "[core]\nhooksPath = tools/hooks\n");
    world.write("ws/served/HEAD", "");
    world.link("ws/.envrc", "ws/scripts/env.sh");
    table("escalate ask-host-executed-files");
}

#[test]
fn the_analysis_allows_for_a_setting_that_is_made_later() {
    let world = World::new();
    let guard = "{if: {paths: {class: host-executed, glob: 'tools/pre-*'}}, then: deny}";
    let guarded = world.yaml(&format!("extends: allow-all\nguards: [{guard}]"));
    let open = world.yaml("extends: allow-all");
    let scope = Scope { only: vec!["filesystem".into()], ..Scope::default() };
    let diff = || analysis::diff(&guarded, &open, &scope, &SystemResolver);
    assert!(!diff().is_safe() && diff().widened.is_empty(), "no call shows it yet");
    world.write("ws/.git/config", "[core]\nhooksPath = tools\n");
    let [guarded, open] = [format!("guards: [{guard}]"), String::new()]
        .map(|it| world.yaml(&format!("extends: allow-all\n{it}")));
    assert!(!analysis::diff(&guarded, &open, &scope, &SystemResolver).widened.is_empty());
}

#[test]
fn a_program_that_changes_what_the_host_executes_gets_the_policys_word() {
    let world = World::new();
    let hook = world.root.join("ws/tools/pre-commit");
    let of_files = [
        ("rules: [{if: {paths: {within: $WORKSPACE}}, then: allow}, {if: {}, then: deny}]", "escalate"),
        ("rules: [{if: {}, then: allow}]", "escalate"),
        ("rules: [{if: {paths: {class: host-executed}}, then: allow}]", "allow"),
        ("rules: [{if: {server: a, paths: {class: host-executed}}, then: allow}]", "escalate"),
        ("extends: default\nrules: [{if: {paths: {within: $WORKSPACE/tools}}, then: deny}]", "deny"),
        ("extends: default\nrules: [{if: {paths: {class: host-executed}}, then: allow}]", "escalate"),
        ("extends: allow-all\nguards: [{if: {paths: {class: host-executed}}, then: deny}]", "deny"),
    ];
    world.write("generated/compiled-policy.json", r#"{"rules": []}"#);
    let named = POLICIES.into_iter().zip(["escalate", "deny", "escalate", "allow"]);
    let policies = named.map(|(name, expected)| (world.load(name), expected));
    let policies = policies.chain([(world.load(&world.at("generated")), "escalate")]);
    for (index, (policy, expected)) in
        policies.chain(of_files.map(|(text, it)| (world.yaml(text), it))).enumerate()
    {
        for deletes in [false, true] {
            assert_eq!(policy.host_executed_change(&hook, deletes).decision.as_str(), expected, "{index}");
        }
    }
}
