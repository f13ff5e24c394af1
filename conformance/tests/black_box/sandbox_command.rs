//! `ic-gateway sandbox`, the stand-in for srt.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::egress::Site;
use crate::harness::{Era, FIXTURE, Finished, Process, World, assert_contains, finish, wait_until};
use crate::sandbox::{TIERS, approval_socket};

fn attempt(world: &World, tier: &str, action: &str, target: &str) -> Finished {
    world.run(&["sandbox", tier, "--", FIXTURE, "--attempt", &format!("{action} {target}")])
}

#[test]
fn the_command_gets_its_streams_variables_and_exit_code() {
    let world = World::default();
    for tier in TIERS {
        let script = r#"cat > "$TMPDIR/a"; echo "$(cat "$TMPDIR/a") $GREETED"; exit 7"#;
        let ran = finish(world.command(&["sandbox", tier, "-c", script]).env("GREETED", "world"), "hello");
        assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (Some(7), "hello world\n", ""));
    }
    assert_eq!(world.run(&["sandbox", "echo", "-n", "a b"]).stdout, "a b");
}

#[test]
fn paths_have_srts_meaning_and_the_gateways_home_stays_hidden() {
    for tier in TIERS {
        let world = World::default();
        let [notes, private, ours, inside] =
            ["user/notes", "user/private/a", "user/.ironcurtain/a", "workspace/a"]
                .map(|path| world.write(path, "canary"));
        assert_eq!(attempt(&world, tier, "read", &private).stdout, "canary");
        attempt(&world, tier, "write", &inside).expect_code(1);

        let paths = json!({"denyRead": ["~/private"], "allowWrite": ["."], "allowRead": [ours]});
        world.write("user/.srt-settings.json", json!({"filesystem": paths}).to_string());
        for (action, file, code) in [
            ("read", &notes, 0),
            ("write", &notes, 1),
            ("read", &private, 1),
            ("read", &ours, 1),
            ("write", &inside, 0),
        ] {
            attempt(&world, tier, action, file).expect_code(code);
        }
        assert_eq!(fs::read_to_string(notes).unwrap(), "canary");
    }
}

#[test]
fn the_approval_socket_is_out_of_reach_even_inside_a_writable_folder() {
    let world = World::with_fixture(&[]);
    let _gateway = world.serve(Era::Legacy, &["--approvals=ask"]);
    let socket = approval_socket(&world);
    let mut unconfined = std::process::Command::new(FIXTURE);
    finish(unconfined.args(["--attempt", &format!("socket {socket}")]), "").expect_code(0);
    for tier in TIERS {
        attempt(&world, tier, "socket", &socket).expect_code(1);
    }
    world.write("user/.srt-settings.json", r#"{"filesystem": {"allowWrite": ["~"]}}"#);
    attempt(&world, TIERS[0], "socket", &socket).expect_code(1);
    assert_contains(&attempt(&world, TIERS[1], "socket", &socket).expect_code(125).stderr, "cannot hide");
    let warned = world.run(&["sandbox", TIERS[1], "--sandbox-policy=warn", "true"]).expect_code(0);
    assert_contains(&warned.stderr, "UNCONFINED");
}

#[test]
fn only_listed_hosts_are_reached() {
    for tier in TIERS {
        let (world, listed, unlisted) = (World::default(), Site::start(), Site::start());
        attempt(&world, tier, "get", &listed.address).expect_code(1);
        world.write(
            "user/.srt-settings.json",
            json!({"network": {"allowedDomains": [listed.address]}}).to_string(),
        );
        assert_eq!(attempt(&world, tier, "get", &listed.address).stdout, "hello");
        assert_contains(&attempt(&world, tier, "get", &unlisted.address).stderr, "[SANDBOX BLOCKED]");
        attempt(&world, tier, "dial", &unlisted.address).expect_code(1);
        assert_eq!((listed.visits(), unlisted.visits()), (1, 0));
    }
}

#[test]
fn signals_reach_the_command() {
    for (tier, signal) in TIERS.into_iter().flat_map(|tier| [(tier, Signal::SIGINT), (tier, Signal::SIGTERM)])
    {
        let world = World::default();
        let script = format!("trap 'exit 9' {signal}; echo ready >&2; while :; do sleep 0.1; done");
        let mut command = world.command(&["sandbox", tier, "-c", &script]);
        let mut process = Process::spawn(command.stdin(std::process::Stdio::null()));
        wait_until("the trap", || process.stderr().contains("ready"));
        process.signal(signal);
        assert_eq!(process.wait().code(), Some(9), "{tier} {signal}");
    }
}

#[test]
fn a_failure_of_our_own_is_125() {
    let world = World::default();
    let misspelt = world.write("srt.json", r#"{"filesystem": {"denyReed": ["/etc"]}}"#);
    for (arguments, says) in [
        (&["sandbox", "-s", "missing.json", "true"][..], "no such file"),
        (&["sandbox", "-s", &misspelt, "true"], "denyRead"),
        (&["sandbox", "--", "no-such-program"], "no-such-program"),
    ] {
        assert_contains(&world.run(arguments).expect_code(125).stderr, says);
    }
}
