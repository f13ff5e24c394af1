//! A host that the proxy could not use is refused when its file is loaded, wherever it is listed.

use crate::harness::{World, assert_contains, finish};

/// Each file has `ENTRY` on its third line.
const SERVERS: &str = r#"{"fx": {"command": "true", "sandbox": {"network": {"LIST": [
  "fine.test",
  "ENTRY"]}}}}"#;
const SETTINGS: &str = r#"{"network": {"LIST": [
  "fine.test",
  "ENTRY"]}}"#;
const POLICY: &str = r#"rules: [{if: {domains: {allowed: [
  "fine.test",
  "ENTRY"]}}, then: deny}]"#;

const MALFORMED: [(&str, &str); 2] = [("example.test:0", "the port"), ("example.test..", "the host")];

/// `check` writes a file with the entry, and gives the arguments with which the gateway reads it.
fn assert_refused(file: &str, entries: &[(&str, &str)], check: impl Fn(&World, &str) -> Vec<String>) {
    let run = |entry| {
        let world = World::default();
        let arguments = check(&world, entry);
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        finish(&mut world.command(&[&["policy", "check"], &arguments[..]].concat()), "")
    };
    run("example.test:8443").expect_code(0);
    for (entry, cause) in entries {
        let report = run(entry).expect_code(1).stdout;
        for part in [format!("{file}:3: ").as_str(), *entry, *cause] {
            assert_contains(&report, part);
        }
    }
}

#[test]
fn a_server_list_names_the_line_of_a_malformed_host() {
    for list in ["allowedDomains", "deniedDomains"] {
        assert_refused("servers.json", &MALFORMED, |world, entry| {
            let file = world.write("servers.json", SERVERS.replace("LIST", list).replace("ENTRY", entry));
            vec!["default".into(), "--config".into(), file]
        });
    }
}

#[test]
fn the_settings_name_the_line_of_a_malformed_host_or_of_a_path() {
    let entries = [&MALFORMED[..], &[("example.test/acme/tool", "path")]].concat();
    for list in ["allowedDomains", "deniedDomains"] {
        assert_refused("config.json", &entries, |world, entry| {
            world.write(
                world.gateway_home.join("config.json"),
                SETTINGS.replace("LIST", list).replace("ENTRY", entry),
            );
            vec!["default".into()]
        });
    }
}

#[test]
fn a_policy_names_the_line_of_a_malformed_host() {
    assert_refused("policy.yaml", &MALFORMED, |world, entry| {
        vec![world.write("policy.yaml", format!("{}\nextends: default\n", POLICY.replace("ENTRY", entry)))]
    });
}
