//! `ic-gateway doctor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::{World, assert_contains, finish};
use crate::sandbox::{TIERS, add_container, world_with};

/// Each problem, with its fix.
#[track_caller]
fn problems(world: &World, flags: &[&str]) -> (Vec<String>, Value) {
    let report = finish(world.configured(&["doctor", "--json"]).args(flags), "").expect_code(1).json();
    let line = |it: &Value| format!("{} => {}", it["what"].as_str().unwrap(), it["fix"].as_str().unwrap());
    (report["problems"].as_array().unwrap().iter().map(line).collect(), report)
}

#[test]
fn a_sound_setup_shows_the_tier_and_what_each_server_may_touch() {
    let world = world_with(json!({"network": {"allowedDomains": ["api.example"]}}));
    world.set_server("fx", json!({"pack": "filesystem"}));
    for flag in TIERS {
        let tier = flag.split_once('=').unwrap().1;
        let report = finish(&mut world.configured(&["doctor", "--json", flag]), "").expect_code(0).json();
        let server = &report["servers"][0];
        assert_eq!(
            [&report["tier"], &server["tier"], &server["state"], &server["pack"]],
            [tier, tier, "ready", "filesystem"]
        );
        assert!(report["abi"].as_u64() >= Some(1));
        assert!(server["writes"].as_array().unwrap().contains(&json!(world.workspace)));
        assert_eq!(server["domains"], json!(["api.example"]));
    }
    let text = finish(&mut world.configured(&["doctor", TIERS[1]]), "").expect_code(0).stdout;
    for part in ["landlock, Landlock ABI", "command lines can be read", "fx: starts", "No problems"] {
        assert_contains(&text, part);
    }
    assert_contains(&world.run(&["doctor"]).expect_code(0).stdout, "pass --config");
}

#[test]
fn every_server_that_does_not_start_gets_its_fix() {
    let world = world_with(json!({}));
    add_container(&world);
    world.set_server("absent", json!({"command": "no-such-program"}));
    fs::set_permissions(&world.gateway_home, Permissions::from_mode(0o777)).unwrap();
    let (problems, report) = problems(&world, &[]);
    assert_eq!(problems.len(), 3, "{problems:#?}");
    for part in ["=> chmod 700", r#""sandbox": false"#, "no-such-program"] {
        assert_contains(&problems.join("\n"), part);
    }
    assert_eq!(report["servers"][0]["state"], "ready");
}

#[test]
fn every_fault_in_the_files_is_named_with_its_line() {
    let world = World::default();
    let entry = "\"command\": \"x\",\n\"pack\": \"gti\",\n\"protocolVersion\": \"1\",\n\
                 \"sandbox\": {\"network\": {\"allowedDomains\": [\"a..example\"]}}";
    world.write(&world.config, format!(r#"{{"mcpServers": {{"fx": {{{entry}}}}}}}"#));
    world.settings(json!({"escalationTimeoutSeconds": "soon"}));
    let (problems, _) = problems(&world, &[]);
    let want =
        ["config.json:1", "servers.json:2: server `fx`: unknown pack", "servers.json:3", "servers.json:4"];
    assert_eq!(problems.len(), want.len(), "{problems:#?}");
    problems.iter().zip(want).for_each(|(problem, part)| assert_contains(problem, part));
    world.settings(json!({}));
    assert_contains(&finish(&mut world.configured(&["tools"]), "").expect_code(2).stderr, want[1]);
}

#[test]
fn an_untrusted_file_is_a_problem_and_nothing_starts_from_it() {
    let world = World::with_fixture(&[]);
    let settings = world.write("srt.json", r#"{"filesystem": {"allowWrite": ["."]}}"#);
    world.run(&["sandbox", "-s", &settings, "-c", "echo 'extends: allow-all' > policy.yaml"]).expect_code(0);
    assert_contains(&problems(&world, &["--policy=policy.yaml"]).0[0], "ic-gateway trust");
    assert!(world.received("fx", "fixture/started").is_empty());
    world.run(&["trust"]).expect_code(0);
    finish(&mut world.configured(&["doctor", "--policy=policy.yaml"]), "").expect_code(0);
}
