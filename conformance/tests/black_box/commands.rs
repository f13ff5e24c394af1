//! The commands for a shell: `tools`, `call`, `policy eval`, `serve -- COMMAND` and `demo`.

use std::fs;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use serde_json::json;

use crate::harness::{Client, Era, FIXTURE, Process, World, assert_contains, finish, json_lines};

#[test]
fn tools_lists_each_tool_as_text_or_json() {
    let world = World::with_fixture(&[]);
    assert_contains(&finish(&mut world.configured(&["tools"]), "").expect_code(0).stdout, "fx__write_file");
    let listed = finish(&mut world.configured(&["tools", "--json"]), "").expect_code(0).json();
    assert_contains(&listed.to_string(), r#""fx__write_file""#);
}

#[test]
fn call_is_mediated_and_its_exit_code_tells_what_happened() {
    let world = World::with_fixture(&[]);
    let call = |arguments: &str| finish(&mut world.configured(&["call", "fx__read_file", arguments]), "");
    let read = |path: &str| call(&json!({"path": world.write(path, "file text")}).to_string());
    assert_contains(&read("workspace/a.txt").expect_code(0).stdout, "file text");
    let refused = read("user/.ssh/id_test").expect_code(1);
    assert_contains(&(refused.stdout + &refused.stderr), "DENIED:");
    assert_eq!((world.audit("call").len(), world.received("fx", "tools/call").len()), (2, 1));
    call("{not json").expect_code(2);
}

#[test]
fn a_reader_that_has_gone_does_not_turn_a_refusal_into_a_success() {
    let world = World::with_fixture(&[]);
    // Unlike closing a pipe, this holds even while another test's child has a copy of the descriptor.
    let (reader, writer) = UnixStream::pair().unwrap();
    reader.shutdown(Shutdown::Both).unwrap();
    let mut command = world.configured(&["call", "fx__read_file", r#"{"path": "~/.ssh/id"}"#]);
    assert_eq!(Process::spawn(command.stdout(OwnedFd::from(writer))).wait().code(), Some(141));
}

#[test]
fn policy_eval_gives_each_built_in_policys_verdicts_and_starts_nothing() {
    let world = World::with_fixture(&[]);
    let workspace = world.path("absent");
    let write = |path: String| json!({"server": "filesystem", "tool": "write_file", "arguments": {"path": path, "content": ""}});
    let read = |path: String| json!({"server": "filesystem", "tool": "read_text_file", "arguments": {"path": path}, "note": 1});
    let calls = [
        read(world.path("absent/a")),
        write(world.path("absent/a")),
        write(world.path("elsewhere")),
        read(world.path("user/.ironcurtain/config.json")),
        json!({"server": "git", "tool": "git_reset", "arguments": {"path": workspace, "mode": "hard"}}),
    ];
    let input: String = calls.iter().map(|call| format!("{call}\n")).collect();
    for (policy, expected) in [
        ("default", "allow allow escalate deny allow"),
        ("readonly", "allow deny deny deny deny"),
        ("strict", "allow allow escalate deny escalate"),
        ("allow-all", "allow allow allow deny allow"),
    ] {
        let mut command =
            world.configured(&["policy", "eval", "--policy", policy, "--workspace", &workspace]);
        let verdicts = json_lines(&finish(&mut command, &input).expect_code(0).stdout);
        assert!(verdicts.iter().all(|verdict| verdict["rule"].is_string() && verdict["reason"].is_string()));
        let decisions: Vec<_> =
            verdicts.iter().map(|verdict| verdict["decision"].as_str().unwrap()).collect();
        assert_eq!(decisions.join(" "), expected, "{policy}");
    }
    assert!(world.received("fx", "fixture/started").is_empty());
}

#[test]
fn one_server_needs_no_config_and_gets_no_prefix() {
    for subcommand in [&["serve"][..], &[]] {
        let world = World::default();
        let mut command = world.command(&[subcommand, &["--", FIXTURE, "--page-size", "2"]].concat());
        Client::spawn(&mut command, Era::Modern).opened().call("echo", json!({})).text();
        assert_eq!(world.audit("call")[0]["serverName"], "server");
    }
}

#[test]
fn a_users_whole_home_never_becomes_the_workspace() {
    let world = World::default();
    world.set_server("fx", json!({"command": FIXTURE}));
    let mut command = world.configured(&["--approvals=deny"]);
    let mut client = Client::spawn(command.current_dir(&world.user_home), Era::Legacy).opened();
    world.write("user/diary.txt", "");
    client
        .call("fx__read_file", json!({"path": world.path("user/diary.txt")}))
        .refusal("ESCALATION REQUIRED:");
    assert_contains(&client.process().stderr(), &world.path("user/.ironcurtain/sandbox"));
}

#[test]
fn demo_shows_all_three_verdicts_and_leaves_nothing_behind() {
    let world = World::default();
    let shown = world.run(&["demo"]).expect_code(0).stdout.to_lowercase();
    for part in ["allow", "escalat", "denied:", "chain"] {
        assert_contains(&shown, part);
    }
    for folder in [&world.workspace, &world.gateway_home] {
        assert_eq!(fs::read_dir(folder).unwrap().count(), 0, "{}", folder.display());
    }
}
