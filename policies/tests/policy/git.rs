//! Repositories, remotes and the paths that hide in git's other arguments.

use std::io;
use std::path::Path;

use ic_policy::{Direction, PathEntry, Resolver, ServerFacts, SystemResolver};
use serde_json::json;

use crate::support::{World, ask_with, call, check, local, summary};

/// Every remote fetches from one host and pushes to another.
struct SplitRemote;

impl Resolver for SplitRemote {
    fn entry(&self, path: &Path) -> io::Result<PathEntry> {
        SystemResolver.entry(path)
    }

    fn git_remote_urls(&self, _: &Path, _: Option<&str>, direction: Direction) -> Vec<String> {
        let host = if direction == Direction::Push { "example.net" } else { "example.com" };
        vec![format!("https://me:token@{host}/acme/tool.git")]
    }
}

#[test]
fn a_remote_is_resolved_for_the_right_direction_before_the_gate() {
    let policy = World::new().yaml("rules: [{name: any, if: {}, then: allow}]");
    let server =
        policy.bind(&ServerFacts { allowed_domains: vec!["example.com".into()], ..local("git") }, None);
    for arguments in [r#"{"path":"."}"#, r#"{"path":".","remote":"origin"}"#] {
        let judge = |name| ask_with(&server, ["tools/call", name, arguments], None, &SplitRemote);
        assert_eq!(summary(&judge("git_fetch")), "allow any");
        let push = judge("git_push");
        assert_eq!(summary(&push), "escalate structural-domain-escalate");
        assert_eq!(push.values.last().unwrap().value, "https://example.net/acme/tool.git");
    }
    check(&server, r#"git_push {"path":"no-such-repository"} => escalate structural-domain-escalate"#);
    assert!(server.may_block("git_push") && !server.may_block("git_status"));
}

#[test]
fn the_working_directory_is_filled_in() {
    let world = World::new();
    let server = world.load("default").bind(&local("cyanheads-git"), None);
    let folder = call(&server, "git_set_working_dir", r#"{"path":"~/repo"}"#).sets_working_dir;
    for arguments in ["{}", r#"{"path":"."}"#, r#"{"path":null}"#] {
        let status =
            ask_with(&server, ["tools/call", "git_status", arguments], folder.as_deref(), &SystemResolver);
        assert_eq!(summary(&status), "escalate ask-read-elsewhere");
        assert_eq!(status.arguments.unwrap().get(), json!({"path": world.at("home/repo")}).to_string());
    }
    check(&server, "git_status {} => allow");
}

#[test]
fn secondary_paths_and_options_are_checked() {
    let world = World::new();
    let server = world.load("default").bind(&local("git"), None);
    check(&server, r#"git_clean {"path":"."} => allow"#);
    world.write("ws/.env", "");
    let table = format!(
        r#"git_add {{"repo_path":".","files":["a.txt","."]}} => allow
        git_add {{"repo_path":"sub","files":["../.env"]}} => deny structural-protected-path
        git_add {{"repo_path":".","files":[":(top).env"]}} => deny
        git_show {{"repo_path":".","revision":"HEAD:a.txt"}} => allow
        git_show {{"repo_path":".","revision":"HEAD:.env"}} => deny structural-protected-path
        git_diff {{"repo_path":".","target":"--output=x"}} => deny structural-option-like-value
        git_commit {{"repo_path":".","message":"- a list"}} => allow
        git_checkout {{"path":".","target":"x","paths":[".mcp.json"]}} => escalate ask-host-executed-files
        git_worktree {{"path":".","mode":"add","worktreePath":"../x"}} => escalate
        git_remote {{"path":".","mode":"set-url","url":"git@example.net:x"}} => escalate
        git_clone {{"url":"file://{0}","path":"x"}} => deny structural-protected-path
        git_clone {{"url":"{0}","path":"x"}} => deny structural-protected-path
        git_clean {{"path":"."}} => escalate structural-protected-contents
        git_clean {{"path":".","dryRun":true}} => allow"#,
        world.at("home/.ironcurtain")
    );
    check(&server, &table);
}

#[test]
fn no_spelling_of_a_remote_dodges_a_deny() {
    let policy = World::new().yaml(
        "rules: [{name: no, if: {domains: {allowed: example.com/acme/tool}}, then: deny}, {if: {}, then: allow}]",
    );
    let server = policy.bind(&local("git"), None);
    for (url, expected) in [
        ("https://example.com/acme/other", "allow"),
        ("git@EXAMPLE.com:acme/tool.git", "deny no"),
        ("ssh://git@Example.com.:22/acme/tool/", "deny no"),
        ("https://example.com/Acme/Tool", "deny no"),
        ("https://example.com/acme/t%6fol", "deny no"),
        ("example.com:acme/x/../tool", "deny no"),
    ] {
        check(&server, &format!("git_clone {} => {expected}", json!({"url": url, "path": "x"})));
    }
}
