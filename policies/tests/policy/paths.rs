//! Links, folders above protected paths, and what the server is sent.

use std::sync::Arc;

use ic_policy::{Context, Policy, PolicySource, SystemResolver};
use serde_json::json;

use crate::support::{World, call, check, local, tool};

#[test]
fn links_are_followed() {
    let world = World::new();
    world.write("home/deep/file", "");
    for (link, target) in
        [("dangling", "home/none"), ("out", "home/deep"), ("loop", "ws/loop"), ("alias", "ws/.env")]
    {
        world.link(&format!("ws/{link}"), target);
    }
    let table = format!(
        r#"write_file {{"path":"plain"}} => allow
        write_file {{"path":"dangling"}} => escalate
        write_file {{"path":"missing/../out/x"}} => escalate
        write_file {{"path":"out/{}x"}} => escalate
        read_file {{"path":"out/../notes.txt"}} => escalate
        read_file {{"path":"alias"}} => deny structural-protected-path
        read_file {{"path":"loop"}} => deny structural-unresolvable-path
        read_file {{"path":"a\u0000b"}} => deny structural-unresolvable-path
        read_file {{"path":"{}"}} => deny structural-unresolvable-path"#,
        "d/".repeat(100),
        "a/".repeat(3000)
    );
    check(&world.load("default").bind(&local("filesystem"), None), &table);
}

#[test]
fn a_path_that_is_sent_as_written_is_judged_under_both_readings() {
    let world = World::new();
    world.write("ws/one/two/file", "");
    world.link("ws/down", "ws/one/two");
    let server = world.load("default").bind(&local("x"), Some(&[tool("look", &["path"], true)]));
    check(&server, r#"look {"path":"down/../file"} => allow"#);
    check(&server, r#"look {"path":"down/../.env"} => deny"#);
    check(&server, r#"look {"path":"down/../../x"} => escalate"#);
}

#[test]
fn deleting_a_link_names_the_link() {
    let world = World::new();
    world.link("ws/out", "home/notes.txt");
    world.link("ws/alias", "ws/.env");
    let policy = world.yaml("extends: default\nannotations: {x: {unlink: {file: delete-path}}}");
    let judgement = call(&policy.bind(&local("x"), None), "unlink", r#"{"file":"out"}"#);
    assert_eq!(judgement.verdict.decision.as_str(), "allow");
    assert_eq!(judgement.arguments.unwrap().get(), json!({"file": world.at("ws/out")}).to_string());

    // The reference server moves the target, so the target counts too.
    check(
        &policy.bind(&local("filesystem"), None),
        r#"move_file {"source":"alias","destination":"b"} => deny"#,
    );
    let move_out = r#"move_file {"source":"out","destination":"b"} => "#;
    check(&policy.bind(&local("filesystem"), None), &format!("{move_out}allow"));
    let readable =
        world.yaml("extends: default\nrules: [{if: {paths: {roles: read-path, within: '~'}}, then: allow}]");
    check(&readable.bind(&local("filesystem"), None), &format!("{move_out}deny"));
}

#[test]
fn a_folder_above_a_protected_path_can_be_listed_and_not_moved() {
    check(
        &World::new().load("allow-all").bind(&local("filesystem"), None),
        r#"list_directory {"path":"conf"} => allow
        move_file {"source":"other","destination":"x"} => allow
        move_file {"source":"conf","destination":"x"} => deny structural-protected-path
        move_file {"source":"x","destination":"conf"} => deny structural-protected-path
        move_file {"source":"~","destination":"x"} => deny structural-protected-path"#,
    );
}

#[test]
fn the_workspace_is_exempt_only_from_a_protected_folder_around_it() {
    let world = World::new();
    let mut context = Context { workspace: world.at("home/.ironcurtain/sandbox").into(), ..world.context() };
    context.protected.push(context.workspace.join(".env"));
    let policy = Arc::new(Policy::load(&PolicySource::parse("default"), &context, &SystemResolver).unwrap());
    check(
        &policy.bind(&local("filesystem"), None),
        r#"read_file {"path":"a"} => allow
        read_file {"path":".env"} => deny
        read_file {"path":"../config.json"} => deny"#,
    );
}

#[test]
fn a_rewrite_keeps_every_other_byte() {
    let world = World::new();
    let server = world.load("default").bind(&local("filesystem"), None);
    let arguments =
        |first: &str| format!(r#"{{ "z": 1.50e0, "p\u0061ths" : [ "{first}" ,"/x" ], "a": "\u00e9" }}"#);
    let canonical = arguments(&world.at("ws/a.txt"));
    assert_eq!(
        call(&server, "read_multiple_files", &arguments("./a.txt")).arguments.unwrap().get(),
        canonical
    );
    assert!(call(&server, "read_multiple_files", &canonical).arguments.is_none());
}

#[test]
fn too_many_values_are_refused() {
    let world = World::new();
    let server = world.load("default").bind(&local("filesystem"), None);
    let paths = |count| json!({"paths": vec!["a"; count]});
    check(&server, &format!("read_multiple_files {} => allow", paths(4096)));
    check(&server, &format!("read_multiple_files {} => deny structural-too-many-values", paths(4097)));
}

#[test]
fn another_unicode_spelling_of_a_name_meets_the_same_guard() {
    let world = World::new();
    for file in ["ws/b\u{e4}r/a", "ws/KEYS/a", "ws/caf\u{e9}/a"] {
        world.write(file, "");
    }
    world.link("ws/\u{f6}", "ws/.env");
    let policy = world.yaml(
        "extends: default\nguards: [{name: private, if: {paths: {glob: '{b\u{e4}r,KEYS}/**'}}, then: deny}]",
    );
    let table = r#"read_file {"path":"ba\u0308r/a"} => deny private
        write_file {"path":"\u212aEYS/new"} => deny private
        read_file {"path":"o\u0308"} => deny structural-protected-path
        read_file {"path":"cafe\u0301/a"} => allow
        write_file {"path":"u\u0308"} => allow"#;
    check(&policy.bind(&local("filesystem"), None), table);
}
