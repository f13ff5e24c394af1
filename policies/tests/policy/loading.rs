//! Faulty policy files, and the files that a policy is made of.

use crate::support::{World, check, local};

#[test]
fn a_faulty_rule_is_refused_with_its_line() {
    let world = World::new();
    world.link("ws/out", "home");
    for (rule, expected) in [
        ("{if: {path: {within: /a}}, then: allow}", "`paths`"),
        ("{if: {paths: {whithin: /a}}, then: allow}", "`within`"),
        ("{if: {}, then: Deny}", "`deny`"),
        ("{if: {}, then: deny, reasn: x}", "`reason`"),
        ("{then: allow}", "`if`"),
        ("{if: , then: allow}", "no value"),
        ("{if: {server: }, then: allow}", "list of strings"),
        ("{if: {paths: }, then: allow}", "no value"),
        ("{if: {roles: [read_path]}, then: deny}", "`read-path`"),
        ("{if: {tool: []}, then: deny}", "never match"),
        ("{if: {tool: 'a['}, then: deny}", "glob"),
        ("{if: {paths: {within: docs}}, then: deny}", "not absolute"),
        ("{if: {paths: {within: '/a/*'}}, then: deny}", "use `glob`"),
        ("{if: {paths: {glob: '**/keys/'}}, then: deny}", "never match"),
        ("{if: {paths: {within: $WORKSPACE/out}}, then: allow}", "is a link"),
        ("{if: {paths: {roles: fetch-url, within: /a}}, then: deny}", "never match"),
        ("{if: {roles: write-path, paths: {roles: read-path, within: /a}}, then: deny}", "never match"),
        ("{if: {domains: {allowed: 'https://example.com'}}, then: deny}", "without a scheme"),
        ("{if: {domains: {allowed: '10.0.0.0/8'}}, then: deny}", "not a domain pattern"),
        ("{if: {domains: {allowed: '@blocked'}}, then: deny}", "no list"),
        ("{if: {args: {amount: {max: 1}}}, then: deny}", "`/amount`"),
        ("{if: {args: {/a: {maxx: 1}}}, then: deny}", "`max`"),
        ("{if: {args: {/a: {min: 2, max: 1}}}, then: deny}", "never match"),
        ("{if: {args: {/a: {regex: '('}}}, then: deny}", "regex"),
        ("{if: {method: tools/call, uri: x}, then: deny}", "never match"),
    ] {
        let problem = world.try_yaml(&format!("rules:\n  - {{if: {{}}, then: deny}}\n  - {rule}\n")).err();
        let problem = problem.unwrap_or_else(|| panic!("{rule} loaded"));
        assert_eq!(problem.line, Some(3), "{rule}: {problem}");
        assert!(problem.to_string().contains(expected), "{rule}: {problem}");
    }
}

#[test]
fn a_faulty_file_is_refused() {
    for (text, expected) in [
        ("", "empty"),
        ("extends:\nrules: []", "no value"),
        ("version: 2", "version 1"),
        ("gaurds: []", "`guards`"),
        ("guards: [{if: {}, then: allow}]", "cannot allow"),
        ("extends: defualt", "`default`"),
        ("extends: policy.yaml", "circle"),
        ("annotations: {x: {t: {file: [wirte-path]}}}", "`write-path`"),
    ] {
        let problem = World::new().try_yaml(text).unwrap_err();
        assert!(problem.to_string().contains(expected), "{text}: {problem}");
    }
}

#[test]
fn every_file_read_is_protected_and_in_the_digest() {
    let world = World::new();
    world.write("ws/base.json", "\u{feff}{\"extends\": \"default\", // a comment\r\n}");
    let policy = world.yaml("extends: ws/base.json");
    let files: Vec<_> = policy.files().iter().map(|file| file.path().to_owned()).collect();
    assert_eq!(files, [world.root.join("policy.yaml"), world.root.join("ws/base.json")]);
    let write = r#"write_file {"path":"base.json"} => "#;
    check(&world.load("default").bind(&local("filesystem"), None), &format!("{write}allow"));
    check(&policy.bind(&local("filesystem"), None), &format!("{write}deny structural-protected-path"));

    assert_eq!(world.yaml("extends: ws/base.json").digest(), policy.digest());
    world.write("ws/base.json", r#"{"extends": "strict"}"#);
    assert_ne!(world.yaml("extends: ws/base.json").digest(), policy.digest());
}

/// Stored grants are bound to these digests, which are those of the first release.
#[test]
fn a_digest_does_not_change_with_the_text_of_the_built_in_policies() {
    let world = World::new();
    world.write("folder/compiled-policy.json", r#"{"rules": []}"#);
    for (source, digest) in [
        ("default", "e2cfd2c0ccbf3b28692e20c49dae3d8083238e9d0d3471e2a91ad17977ce5bc8"),
        ("readonly", "34028b7685f9150734be9c04e77af7602ad102e35720d9908f1819663dfa2b68"),
        ("strict", "a7ac8916ed6442c01510a22cb896c4ffc8072e0c87ec07e35dd27f1034a8a53b"),
        ("allow-all", "3904b5cb9897ecbd2797ba3dc23a8c8b9403cfc0fa30385f31db45ecc4467a13"),
        (&world.at("folder"), "cacd8aab43e0d7831b36aecfe267a2b30569d0271faf550b25840569728cd001"),
    ] {
        assert_eq!(world.load(source).digest(), digest, "{source}");
    }
}
