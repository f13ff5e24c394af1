//! Merging many servers' tools, prompts and resources.

use std::collections::HashSet;

use serde_json::json;

use crate::harness::{Era, PAIRINGS, World, assert_contains, wait_until};

fn tool_flag(name: &str) -> String {
    let tool =
        json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
    format!("--tool={tool}")
}

#[test]
fn every_page_is_listed_once_even_if_a_cursor_repeats() {
    let lists = [
        ("tools/list", "tools", "name"),
        ("prompts/list", "prompts", "name"),
        ("resources/list", "resources", "uri"),
        ("resources/templates/list", "resourceTemplates", "uriTemplate"),
    ];
    let listed = |client_era, flags: &[&str]| {
        let world = World::with_fixture(flags);
        let mut client = world.serve(client_era, &[]);
        lists.map(|(method, key, member)| client.list(method, key, member))
    };
    let unpaged = listed(Era::Legacy, &[]);
    assert!(unpaged.iter().all(|items| items.len() > 1), "{unpaged:?}");
    for (client_era, server_era) in PAIRINGS {
        assert_eq!(listed(client_era, &[server_era.flag(), "--page-size=1"]), unpaged);
        assert_eq!(listed(client_era, &[server_era.flag(), "--page-size=1", "--repeat-cursor"]), unpaged);
    }
}

#[test]
fn the_order_does_not_depend_on_which_server_starts_first() {
    let listed = |slow: &str| {
        let world = World::default();
        for name in ["one", "two"] {
            world.add_fixture(name, if name == slow { &["--start-delay-ms=300"] } else { &[] });
        }
        world.serve(Era::Legacy, &[]).tool_names()
    };
    let names = listed("one");
    assert!(names.contains(&"one__echo".to_owned()) && names.contains(&"two__echo".to_owned()), "{names:?}");
    assert_eq!(names, listed("two"));
}

#[test]
fn awkward_names_become_plain_short_and_distinct_and_still_route() {
    let long = "x".repeat(70);
    let originals = ["a.b", "a:b", "a_b", "with__two", "ünï", &format!("{long}1"), &format!("{long}2")];
    let flags = originals.map(tool_flag);
    let world = World::default();
    world.add_fixture("my server", &flags.each_ref().map(String::as_str));
    let mut client = world.serve(Era::Legacy, &[]);
    let names = client.tool_names();
    assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len());
    for name in &names {
        assert!(
            name.len() <= 50 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)),
            "{name}"
        );
    }
    for (name, original) in names[names.len() - originals.len()..].iter().zip(originals) {
        assert_eq!(client.call(name, json!({})).json()["params"]["name"], original);
    }
    assert_eq!(world.serve(Era::Modern, &[]).tool_names(), names, "the names are the same at the next start");
}

#[test]
fn names_that_split_two_ways_reach_the_right_server() {
    let world = World::default();
    world.add_fixture("a", &[&tool_flag("b__z")]);
    world.add_fixture("a__b", &[&tool_flag("z")]);
    let mut client = world.serve(Era::Legacy, &[]);
    for name in client.tool_names().iter().filter(|name| name.starts_with("a__b__z")) {
        client.call(name, json!({})).text();
    }
    assert_eq!(world.received("a", "tools/call")[0]["params"]["name"], "b__z");
    assert_eq!(world.received("a__b", "tools/call")[0]["params"]["name"], "z");
}

#[test]
fn the_prefix_can_be_changed_or_dropped() {
    let world = World::with_fixture(&[]);
    world.add_fixture("bare", &[]);
    world.set_server("bare", json!({"prefix": false}));
    world.set_server("fx", json!({"prefix": "mine"}));
    let mut client = world.serve(Era::Legacy, &[]);
    let echoes: Vec<_> = client.tool_names().into_iter().filter(|name| name.ends_with("echo")).collect();
    assert!(
        matches!(&echoes[..], [first, second] if first.starts_with("mine") && second == "echo"),
        "{echoes:?}"
    );
    client.call("echo", json!({})).text();
    assert_eq!(
        (world.received("bare", "tools/call").len(), world.received("fx", "tools/call").len()),
        (1, 0)
    );
}

#[test]
fn unknown_fields_of_a_tool_are_listed() {
    let world = World::with_fixture(&[
        r#"--tool={"name":"odd","x-vendor":{"z":1,"a":2},"inputSchema":{"type":"object"}}"#,
    ]);
    assert_contains(
        &world.serve(Era::Legacy, &[]).request("tools/list", json!({})).line,
        r#""x-vendor":{"z":1,"a":2}"#,
    );
}

#[test]
fn a_changed_tool_list_is_announced_in_every_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let world = World::with_fixture(&[server_era.flag()]);
        let mut client = world.serve(client_era, &[]);
        client.call("fx__fresh", json!({})).refusal("Unknown tool");
        client.subscribe(&[]);
        if server_era == Era::Modern {
            wait_until("the gateway to listen", || !world.received("fx", "subscriptions/listen").is_empty());
        }
        client.call("fx__add_tool", json!({"name": "fresh"})).text();
        loop {
            client.notification("notifications/tools/list_changed");
            if client.tool_names().contains(&"fx__fresh".to_owned()) {
                break;
            }
        }
        client.call("fx__fresh", json!({})).text();
    }
}
