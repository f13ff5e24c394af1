//! How much the gateway records of a confined program's output and refusals. Every socket is one that the test
//! made.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use serde_json::json;

use super::*;
use crate::harness::{FIXTURE, Finished};

/// Runs a script under `run`. The fixture is its `$0`.
fn run(world: &World, flags: &[&str], script: &str) -> Finished {
    let mut command = world.command(&["run", "--approvals=deny", "--allow-read", FIXTURE]);
    command.args(flags).args(["--", "sh", "-c", script, FIXTURE]).env("OPENAI_API_KEY", "made-up-real-key");
    finish(&mut capped(&command), "")
}

#[test]
fn refusals_recorded_for_a_run() {
    for count in [100, 101] {
        let world = World::default();
        // Taken in turn, since a repeated refusal is not reported.
        let _listeners = ["0", "1"].map(|name| UnixListener::bind(world.path(name)).unwrap());
        let script =
            format!(r#"for n in $(seq {count}); do "$0" --attempt "socket ../$((n % 2))"; done 2>&-"#);
        let stderr = run(&world, &["--sandbox-tier=landlock"], &script).stderr;
        assert_eq!(stderr.matches("the sandbox refused connecting").count(), 2);
        assert_contains(&stderr, &format!("other actions that the sandbox refused: {};", count - 2));
        assert_eq!(world.audit("session").iter().filter(|line| line["event"] == "blocked").count(), 100);
    }
}

#[test]
fn refused_hosts_in_the_summary() {
    let world = World::default();
    world.settings(json!({"network": {"deniedDomains": ["*.test"]}}));
    for count in [5, 6] {
        let script = format!(r#"for n in $(seq {count}); do "$0" --attempt "get h$n.test"; done 2>&-"#);
        let summary = format!("{count} refused (h1.test, h2.test, h3.test, h4.test, h5.test)");
        assert_contains(&run(&world, &[], &script).stderr, &summary);
    }
}

#[test]
fn dotenv_files_searched_under_warn() {
    for count in [256, 257] {
        let world = World::default();
        for number in 0..count {
            world.write(format!("workspace/.env{number}"), "made-up-real-key\n");
        }
        let flags = ["--sandbox-tier=namespaces", "--sandbox-policy=warn"];
        let read = run(&world, &flags, "cat .env*; true").expect_code(0).stdout;
        assert_eq!(read.lines().count(), count - 256);
    }
}

#[test]
fn a_version_managers_answer() {
    let world = World::default();
    for (path, text) in [
        ("bin/asdf", "#!/bin/sh\ncat ~/answer\n"),
        ("shims/tool", "#!/bin/false\n"),
        ("installs/tool/1.0/bin/tool", "#!/bin/sh\n"),
    ] {
        let program = world.write(format!("user/.asdf/{path}"), text);
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let tool = world.path("user/.asdf/installs/tool/1.0/bin/tool");
    edge(1 << 20, "more than 1 MiB", |bytes| {
        world.write("user/answer", tool.clone() + &" ".repeat(bytes - tool.len()));
        succeeds(&world.command(&["run", "--", &world.path("user/.asdf/shims/tool")]))
    });
}
