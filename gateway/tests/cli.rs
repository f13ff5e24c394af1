//! The commands that need nothing but the binary. `conformance/` tests the rest.

use std::process::Command;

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
