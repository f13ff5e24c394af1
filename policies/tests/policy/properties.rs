//! Properties of canonical forms and of guards, on generated input.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use ic_policy::{Decision, SystemResolver, canonical_path};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::support::{World, call, local};

fn relative_path() -> impl Strategy<Value = String> {
    let part = select(vec!["a", "b", "x", "y", "z", "new", "..", ".", "home", "ws", "x/"]);
    vec(part, 1..5).prop_map(|parts| parts.join("/"))
}

/// A tree whose links may dangle, loop or leave the workspace. It lies deep enough that no `..` leaves the test's folder.
fn tree(targets: &[(String, bool)]) -> World {
    let mut world = World::new();
    world.root.extend(["d"; 24]);
    for file in ["ws/a/b/file", "ws/b/file", "home/a/file"] {
        world.write(file, "");
    }
    for (link, (target, absolute)) in ["ws/x", "ws/a/y", "ws/z", "home/x"].into_iter().zip(targets) {
        symlink(if *absolute { world.at(target) } else { target.clone() }, world.root.join(link)).unwrap();
    }
    world
}

fn links() -> impl Strategy<Value = Vec<(String, bool)>> {
    vec((relative_path(), any::<bool>()), 4)
}

fn condition() -> impl Strategy<Value = Value> {
    select(vec![
        json!({}),
        json!({"tool": "read_*"}),
        json!({"server": "other"}),
        json!({"roles": "write-path"}),
        json!({"paths": {"within": "$WORKSPACE"}}),
        json!({"paths": {"roles": "read-path", "within": "$WORKSPACE/a"}}),
        json!({"paths": {"within": "~"}}),
        json!({"paths": {"glob": "**/b"}}),
        json!({"args": {"/head": {"max": 5}}}),
    ])
}

fn rules(decisions: Vec<&'static str>) -> impl Strategy<Value = Vec<Value>> {
    vec((condition(), select(decisions)).prop_map(|(when, then)| json!({"if": when, "then": then})), 0..5)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_canonical_path_is_where_the_kernel_goes(targets in links(), paths in vec(relative_path(), 12)) {
        let world = tree(&targets);
        for path in paths {
            let path = world.root.join("ws").join(path);
            let ours = canonical_path(&path, &SystemResolver);
            // Creating the file shows where a dangling link leads.
            let _ = fs::OpenOptions::new().create(true).append(true).open(&path);
            if let Ok(real) = fs::canonicalize(&path) {
                prop_assert_eq!(ours.as_ref().ok(), Some(&real));
            }
            if let Ok(ours) = ours {
                prop_assert!(!ours.ancestors().take(12).any(Path::is_symlink));
                prop_assert_eq!(&canonical_path(&ours, &SystemResolver).unwrap(), &ours);
            }
        }
    }

    #[test]
    fn an_allowed_write_lands_in_the_workspace(targets in links(), paths in vec(relative_path(), 12)) {
        let world = tree(&targets);
        let server = world.load("default").bind(&local("filesystem"), None);
        for path in paths {
            let judgement = call(&server, "write_file", &json!({"path": path}).to_string());
            if judgement.verdict.decision == Decision::Allow {
                let sent: Value = serde_json::from_str(judgement.arguments.unwrap().get()).unwrap();
                let sent = Path::new(sent["path"].as_str().unwrap());
                let _ = fs::write(sent, "");
                let nearest = sent.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap();
                prop_assert!(nearest.starts_with(world.root.join("ws")), "{path} reached {nearest:?}");
            }
        }
    }

    #[test]
    fn a_url_is_judged_by_the_host_that_it_reaches(
        scheme in select(vec!["https://", "HTTP://", " https:\\\\", "https:"]),
        user in select(vec!["", "u:p@", "example.com@", "example.net:1@"]),
        (host, inside) in select(vec![
            ("example.com", true), ("A.Example.COM.", true), ("%65xample.com", true), ("example。com", true),
            ("example.net", false), ("notexample.com", false), ("example.com.example.net", false), ("exämple.com", false),
        ]),
        tail in select(vec!["", ":8443/", "/example.com/", "#@example.com", "?@example.net", "\\@example.com"]),
    ) {
        let policy = World::new().yaml("rules: [{if: {domains: {allowed: '*.example.com'}}, then: allow}]");
        let server = policy.bind(&local("fetch"), None);
        let first = call(&server, "fetch", &json!({"url": format!("{scheme}{user}{host}{tail}")}).to_string());
        prop_assert_eq!(first.verdict.decision == Decision::Allow, inside);
        if let Some(sent) = first.arguments {
            let again = call(&server, "fetch", sent.get());
            prop_assert!(again.arguments.is_none() && !sent.get().contains('\\'));
            prop_assert_eq!(again.verdict, first.verdict);
        }
    }

    #[test]
    fn a_guard_never_loosens_a_verdict(
        base in select(vec![None, Some("default"), Some("readonly"), Some("allow-all")]),
        rules in rules(vec!["allow", "escalate", "deny"]),
        guards in rules(vec!["escalate", "deny"]),
        calls in vec((0..3, relative_path(), relative_path(), select(vec![json!(1), json!(9), json!("1")])), 8),
    ) {
        let world = World::new();
        let bind = |guards: &[Value]| {
            let mut file = json!({"rules": rules, "guards": guards});
            if let Some(base) = base {
                file["extends"] = base.into();
            }
            world.yaml(&file.to_string()).bind(&local("filesystem"), None)
        };
        let (without, with) = (bind(&[]), bind(&guards));
        for (kind, one, other, head) in calls {
            let (name, arguments) = match kind {
                0 => ("read_file", json!({"path": one, "head": head})),
                1 => ("write_file", json!({"path": one})),
                _ => ("move_file", json!({"source": one, "destination": other})),
            };
            let [before, after] = [&without, &with].map(|it| call(it, name, &arguments.to_string()).verdict.decision);
            prop_assert!(after >= before, "{name} {arguments}: {before} became {after}");
        }
    }
}
