//! How much of the machine one call may have searched.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use ic_policy::{Direction, PathEntry, Resolver, SystemResolver};
use serde_json::json;

use crate::support::{World, ask_with, local, summary};

/// Every folder holds this many names, and every remote is known.
struct Crowded(usize);

impl Resolver for Crowded {
    fn entry(&self, path: &Path) -> io::Result<PathEntry> {
        SystemResolver.entry(path)
    }

    fn names(&self, folder: &Path) -> Box<dyn Iterator<Item = OsString>> {
        let count = if folder.ends_with("small") { 1 } else { self.0 };
        Box::new(std::iter::repeat_n("other".into(), count))
    }

    fn git_remote_urls(&self, _: &Path, remote: Option<&str>, _: Direction) -> Vec<String> {
        vec![format!("https://example.com/{}", remote.unwrap())]
    }
}

#[test]
fn a_call_searches_200_000_names_for_other_spellings() {
    let world = World::new();
    world.write("ws/small/a", "");
    let server = world.load("default").bind(&local("filesystem"), None);
    let call = ["tools/call", "read_multiple_files", r#"{"paths": ["\u00e4", "small/\u00e4"]}"#];
    let judge = |names: usize| ask_with(&server, call, None, &Crowded(names - 1));
    assert!(summary(&judge(200_000)).starts_with("allow"));
    let past = judge(200_001);
    assert_eq!(summary(&past), "deny structural-unresolvable-path");
    assert!(past.verdict.reason.contains("over 200000 names"));
}

#[test]
fn a_call_looks_up_two_remotes() {
    let server = World::new().yaml("rules: [{name: any, if: {}, then: allow}]").bind(&local("git"), None);
    for (count, verdict) in [(2, "allow any"), (3, "deny structural-too-many-values")] {
        let arguments = json!({"path": ".", "remote": (["a", "b", "c"][..count])}).to_string();
        let judged = ask_with(&server, ["tools/call", "git_fetch", &arguments], None, &Crowded(0));
        assert_eq!(summary(&judged), verdict);
    }
}

/// What the system's git finds for `origin` in a repository with this config.
fn origin(world: &World, config: &str) -> Vec<String> {
    let files = [("HEAD", "ref: refs/heads/main\n"), ("objects/a", ""), ("refs/a", ""), ("config", config)];
    files.iter().for_each(|(name, text)| world.write(&format!("ws/.git/{name}"), text));
    SystemResolver.git_remote_urls(&world.root.join("ws"), Some("origin"), Direction::Fetch)
}

#[test]
fn a_look_up_reads_64_kib() {
    for (bytes, found) in [(64 << 10, 1), ((64 << 10) + 1, 0)] {
        let url = "x".repeat(bytes - "\n".len());
        assert_eq!(origin(&World::new(), &format!("[remote \"origin\"]\nurl = {url}\n")).len(), found);
    }
}

#[test]
fn a_look_up_is_given_five_seconds() {
    let world = World::new();
    let config = format!("[remote \"origin\"]\nurl = a\n[include]\npath = {}\n", world.at("pipe"));
    assert_eq!(origin(&world, &config), ["a"]);
    assert!(Command::new("mkfifo").arg(world.at("pipe")).status().unwrap().success());
    let start = Instant::now();
    assert_eq!(origin(&world, &config), [""; 0]);
    assert!(start.elapsed() >= Duration::from_secs(5));
}
