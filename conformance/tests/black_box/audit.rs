//! What the audit log holds after real calls, and the commands that read it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::harness::{Client, Era, World, assert_contains, finish, json_lines, wait_until};

/// A finished session with one allowed, one escalated and one denied read. Returns the log's path.
fn record_session(world: &World) -> String {
    let mut client = world.serve(Era::Legacy, &[]);
    for path in ["workspace/a.txt", "elsewhere.txt", "user/.ssh/id_test"] {
        client.call("fx__read_file", json!({"path": world.write(path, "text")}));
    }
    assert!(client.close().success());
    world.session_files("audit.jsonl")[0].to_str().unwrap().to_owned()
}

#[test]
fn every_call_has_one_line_with_ironcurtains_fields() {
    let world = World::with_fixture(&[]);
    let log = record_session(&world);
    assert_eq!(fs::metadata(&log).unwrap().permissions().mode() & 0o777, 0o600);
    let calls = world.audit("call");
    let outcomes: Vec<_> =
        calls.iter().map(|call| [&call["policyDecision"]["status"], &call["result"]["status"]]).collect();
    assert_eq!(json!(outcomes), json!([["allow", "success"], ["escalate", "denied"], ["deny", "denied"]]));
    for call in &calls {
        assert_eq!([&call["serverName"], &call["toolName"]], ["fx", "read_file"]);
        for field in [
            "/timestamp",
            "/requestId",
            "/arguments/path",
            "/policyDecision/reason",
            "/durationMs",
            "/principal",
        ] {
            assert!(call.pointer(field).is_some(), "{field} is missing from {call}");
        }
    }
    let intents = world.audit("intent");
    assert_eq!(
        intents.iter().map(|intent| &intent["requestId"]).collect::<Vec<_>>(),
        [&calls[0]["requestId"]]
    );
    let lines = json_lines(&fs::read_to_string(&log).unwrap());
    assert_eq!([&lines[0]["kind"], &lines[lines.len() - 1]["kind"]], ["session", "session"]);
}

#[test]
fn the_intent_is_in_the_file_while_the_server_is_still_working() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    let id = client.start_call("fx__hold", json!({}));
    client.progress(id);
    assert_eq!((world.audit("intent").len(), world.audit("call").len()), (1, 0));
}

#[test]
fn verify_notices_an_edited_removed_or_moved_line() {
    let world = World::with_fixture(&[]);
    let log = record_session(&world);
    world.run(&["audit", "verify", &log]).expect_code(0);
    let original = fs::read_to_string(&log).unwrap();
    let lines: Vec<_> = original.split_inclusive('\n').collect();
    let (mut removed, mut moved) = (lines.clone(), lines);
    removed.remove(2);
    moved.swap(1, 2);
    for tampered in [original.replace(r#""deny""#, r#""allow""#), removed.concat(), moved.concat()] {
        assert_ne!(tampered, original);
        world.run(&["audit", "verify", &world.write("tampered.jsonl", tampered)]).expect_code(1);
    }
}

#[test]
fn verify_notices_a_cut_end_and_says_when_it_cannot_check_the_seal() {
    let (world, other) = (World::with_fixture(&[]), World::default());
    let log = record_session(&world);
    assert_contains(
        &world.run(&["audit", "verify", "--require-seal", &log]).expect_code(0).stdout,
        "is sealed",
    );
    let text = fs::read_to_string(&log).unwrap();
    world.write(&log, text.split_inclusive('\n').take(3).collect::<String>());
    assert_contains(&world.run(&["audit", "verify", &log]).expect_code(1).stdout, "its end was cut");
    // The control: the chain alone is whole.
    assert_contains(&other.run(&["audit", "verify", &log]).expect_code(0).stdout, "seal was not checked");
    other.run(&["audit", "verify", "--require-seal", &log]).expect_code(1);
}

#[test]
fn outcomes_outlast_a_full_disk_or_the_log_is_not_called_clean() {
    for is_freed in [true, false] {
        let world = World::with_fixture(&[]);
        let mut client = Client::spawn(&mut ignoring_file_size_signal(&world, ""), Era::Legacy).opened();
        let calls =
            Vec::from_iter((0..12).map(|n| client.start_call("fx__hold", json!({"label": n.to_string()}))));
        wait_until("the intents", || world.audit("intent").len() == 12);
        let pid = format!("--pid={}", client.process().child.id());
        let limit = |bytes: &str| {
            finish(Command::new("prlimit").arg(&pid).arg(format!("--fsize={bytes}:")), "").expect_code(0)
        };
        limit(&world.session_text("audit.jsonl").len().to_string());
        calls.iter().for_each(|call| client.notify("notifications/cancelled", json!({"requestId": call})));
        assert!(client.call("fx__echo", json!({})).failed());
        assert!(world.audit("call").is_empty());
        if is_freed {
            limit("unlimited");
            wait_until("the outcomes, with no further call", || world.audit("call").len() == 13);
        }
        client.close();
        let report = world.run(&["audit", "verify", "--json"]).expect_code((!is_freed).into()).json();
        assert_eq!(report["closedCleanly"], is_freed);
        assert_eq!(report["callsWithoutOutcome"], if is_freed { 0 } else { 12 });
    }
}

#[test]
fn tail_shows_the_newest_session_and_agent_text_stays_text() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    client.call("fx__echo", json!({"text": "\u{1b}[2Jwiped"})).text();
    client.call("\u{1b}[2Junheard_of", json!({})).refusal("Unknown tool");
    client.close();
    let shown = world.run(&["audit", "tail"]).expect_code(0).stdout;
    assert_contains(&shown, "echo");
    assert_contains(&shown, "unheard_of");
    assert!(!shown.contains('\u{1b}'), "{shown:?}");
}

#[test]
fn secrets_are_redacted_in_the_log_but_reach_the_server() {
    let key = format!("sk-ant-api03-{}", "madeUp0".repeat(8));
    let arguments =
        json!({"deep": [{"key": key, "card": "4111 1111 1111 1111"}], "order": "order 123456789"});
    for enabled in [false, true] {
        let world = World::with_fixture(&[]);
        world.settings(json!({"auditRedaction": {"enabled": enabled}}));
        let reply = world.serve(Era::Legacy, &[]).call("fx__echo", arguments.clone());
        assert_eq!(reply.json()["params"]["arguments"], arguments);
        let log = world.session_text("audit.jsonl");
        assert_eq!([log.contains(&key), log.contains("4111 1111 1111 1111")], [!enabled; 2], "{log}");
        assert_contains(&log, "order 123456789");
    }
}

#[test]
fn a_configured_secret_appears_in_neither_log() {
    let world = World::with_fixture(&[]);
    world.settings(json!({"serverCredentials": {"fx": {"TOKEN": "made-up-credential"}}}));
    let mut client = world.serve(Era::Legacy, &[]);
    client.call("fx__print", json!({"stderr": "token is made-up-credential"})).text();
    wait_until("the session log", || world.session_text("session.log").contains("token is"));
    for log in ["audit.jsonl", "session.log"].map(|name| world.session_text(name)) {
        assert!(log.contains("token is") && !log.contains("made-up-credential"), "{log}");
    }
}

/// With SIGXFSZ ignored, a write past the file size limit fails as it does on a full disk.
fn ignoring_file_size_signal(world: &World, first: &str) -> Command {
    let gateway = world.configured(&[]);
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", &format!(r#"trap '' XFSZ; {first} exec "$@""#), "sh"]).arg(gateway.get_program());
    limited.args(gateway.get_args()).current_dir(&world.workspace).env_clear();
    limited.envs(gateway.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited
}

#[test]
fn calls_are_refused_once_the_log_cannot_be_written() {
    let world = World::with_fixture(&[]);
    let mut client =
        Client::spawn(&mut ignoring_file_size_signal(&world, "ulimit -f 2048;"), Era::Legacy).opened();
    let mut call = |n| client.call("fx__echo", json!({"n": n, "padding": "x".repeat(4096)}));
    let refused = (0..1000).map(&mut call).find(|reply| reply.failed()).unwrap();
    assert_contains(&refused.line, "audit log");
    let forwarded = world.received("fx", "tools/call").len();
    assert!(call(1000).failed());
    assert_eq!(world.received("fx", "tools/call").len(), forwarded);
    assert!(forwarded > 0 && forwarded == world.audit("intent").len(), "only recorded calls went out");
}

#[test]
fn a_log_that_cannot_be_opened_stops_the_start() {
    let world = World::with_fixture(&[]);
    let log = format!("{}/audit.jsonl", world.write("a-file", ""));
    for (target, named) in [(log.as_str(), "a-file"), ("-", "stdout")] {
        let finished = finish(&mut world.configured(&["--audit-log", target]), "");
        assert_contains(&finished.expect_code(2).stderr, named);
    }
}

#[test]
fn a_log_that_is_rotated_verifies_whole_and_shows_a_missing_part() {
    let world = World::with_fixture(&[]);
    world.settings(json!({"logs": {"rotateBytes": 4096}}));
    let mut client = world.serve(Era::Legacy, &[]);
    for number in 0..20 {
        client.call("fx__read_file", json!({"path": world.write(format!("workspace/{number}.txt"), "text")}));
    }
    assert!(client.close().success());
    let log = &world.session_files("audit.jsonl")[0];
    let verify =
        |code| world.run(&["audit", "verify", "--json", log.to_str().unwrap()]).expect_code(code).json();
    let whole = verify(0);
    assert_eq!(json!([whole["firstSeq"], whole["closedCleanly"]]), json!([1, true]));
    assert!(whole["lines"].as_u64().unwrap() > 40, "{whole}");
    fs::remove_file(log.with_file_name("audit-000002.jsonl")).unwrap();
    assert_eq!(verify(1)["ok"], false);
}

#[test]
fn sessions_are_removed_after_the_days_that_the_settings_name() {
    let world = World::with_fixture(&[]);
    let current = Path::new(&record_session(&world)).parent().unwrap().to_owned();
    let aged = |name: &str, days: u64| {
        let log = world.write(current.with_file_name(name).join("audit.jsonl"), "");
        File::open(&log).unwrap().set_modified(SystemTime::now() - Duration::from_hours(24 * days)).unwrap();
        PathBuf::from(log)
    };
    let (younger, older) = (aged("20200101-000000-0000000a", 6), aged("20200101-000000-0000000b", 8));
    world.settings(json!({"logs": {"keepDays": 7}}));
    let mut client = world.serve(Era::Legacy, &[]);
    wait_until("the older session to go", || !older.exists());
    assert!(client.close().success());
    assert!(younger.exists() && current.exists());
}
