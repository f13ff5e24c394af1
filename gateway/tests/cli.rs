//! The commands that need nothing but the binary. `conformance/` tests the rest.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Output};

/// Runs the gateway with `scratch` as the user's home, in a workspace below it.
fn gateway(scratch: &Path, arguments: &[&str]) -> Output {
    let workspace = scratch.join("workspace");
    std::fs::create_dir_all(&workspace).unwrap();
    Command::new(env!("CARGO_BIN_EXE_ic-gateway"))
        .args(arguments)
        .env_clear()
        .env("HOME", scratch)
        .env("PATH", "/usr/bin:/bin")
        .current_dir(workspace)
        .output()
        .unwrap()
}

fn printed(scratch: &Path, arguments: &[&str]) -> String {
    let output = gateway(scratch, arguments);
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_help_starts_with_three_examples_and_lists_each_command_once_under_a_heading() {
    let scratch = tempfile::tempdir().unwrap();
    let help = printed(scratch.path(), &["--help"]);
    let examples = help.strip_prefix("Examples:\n").unwrap().split_once("\n\n").unwrap().0;
    assert_eq!(examples.lines().filter(|line| line.starts_with("  ic-gateway ")).count(), 3, "{help}");
    assert!(help.contains("\nConfine an agent or a command:\n  start "), "{help}");
    assert!(help.contains("--config <FILE>"), "{help}");

    let groups = help.split_once("<COMMAND>\n\n").unwrap().1.split_once("Arguments:").unwrap().0;
    let mut listed =
        Vec::from_iter(groups.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()));
    listed.sort_unstable();
    // The manual page is made from clap's own list, and refers to one page for each command.
    let page = printed(scratch.path(), &["man"]).replace("\\-", "-");
    let known = page.lines().filter_map(|line| line.strip_prefix("ic-gateway-")?.strip_suffix("(1)"));
    assert_eq!(listed, Vec::from_iter(BTreeSet::from_iter(known)));
}

#[test]
fn run_takes_its_command_with_or_without_two_dashes() {
    let scratch = tempfile::tempdir().unwrap();
    let script = ["sh", "-c", r#"echo "$WORD" "$@""#, "sh", "--help", "--", "--env", "WORD=late"];
    for (before, word) in [
        (&["run"][..], ""),
        (&["run", "--"], ""),
        (&["run", "--env", "WORD=set"], "set"),
        (&["run", "--env", "WORD=set", "--"], "set"),
    ] {
        let shown = printed(scratch.path(), &[before, &script].concat());
        assert_eq!(shown, format!("{word} --help -- --env WORD=late\n"), "{before:?}");
    }
    assert_eq!(printed(scratch.path(), &["run", "echo", "--policy", "strict"]), "--policy strict\n");
}

#[test]
fn run_refuses_a_mistyped_flag_and_a_missing_command() {
    let scratch = tempfile::tempdir().unwrap();
    for (arguments, named) in
        [(&["run", "--polcy", "strict", "true"][..], "--polcy"), (&["run"], "<COMMAND>")]
    {
        let output = gateway(scratch.path(), arguments);
        assert_eq!(output.status.code(), Some(2), "{arguments:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(named), "{arguments:?}");
    }
}

#[test]
fn the_demo_shows_each_verdict_and_leaves_nothing_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_ic-gateway"))
        .arg("demo")
        .env_clear()
        .env("HOME", scratch.path())
        .env("TMPDIR", scratch.path())
        .output()
        .unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{shown}{}", String::from_utf8_lossy(&output.stderr));
    for expected in [
        "< Hello from the workspace.",
        "< ESCALATION REQUIRED:",
        "< DENIED:",
        "< [SANDBOX BLOCKED]",
        "The log is verified.",
    ] {
        assert!(shown.contains(expected), "no `{expected}` in:\n{shown}");
    }
    assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 0);
}
