//! Whatever interrupts a compile, the folder holds one whole policy.

use std::process::Stdio;

use nix::sys::signal::Signal;

use super::*;

fn spawn(desk: &Desk, arguments: &[&str]) -> Process {
    Process::spawn(desk.command(arguments).stdin(Stdio::null()).stdout(Stdio::null()))
}

#[test]
fn an_interrupted_compile_changes_nothing_and_keeps_a_second_one_out() {
    let desk = Desk::compiled();
    let before = desk.snapshot();
    desk.amend("Be brief.");
    desk.model.script(SCENARIOS, [Say::Stall]);
    for signal in [Signal::SIGKILL, Signal::SIGINT, Signal::SIGTERM] {
        let mut first = spawn(&desk, &["compile-policy", "--yes"]);
        wait_until("the last question", || desk.model.tasks().contains(&SCENARIOS.into()));
        assert_contains(&desk.run(&["refresh-lists"], 1).stderr, "another compile is writing");
        first.signal(signal);
        assert_eq!(first.wait().code(), (signal != Signal::SIGKILL).then_some(1));
        assert_eq!(desk.snapshot(), before);
    }
    desk.model.script(SCENARIOS, [scenarios(&[])]);
    desk.run(&["compile-policy"], 0);
    assert_ne!(desk.snapshot(), before);
}

#[test]
fn a_kill_during_the_switch_leaves_the_old_policy_or_the_new() {
    let desk = Desk::compiled();
    // These make the switch long enough to be hit, and must come through it.
    let notes: Vec<_> =
        (0..500).map(|index| desk.world.write(desk.file(&format!("notes/{index}")), "mine")).collect();
    let spare = desk.world.gateway_home.join(".generated.switching");
    let mut hits = 0;
    // A kill can come too late on a busy machine, so this goes on until enough have landed.
    for round in 0.. {
        if hits == 4 {
            break;
        }
        assert!(round < 200, "too few kills landed in a switch");
        let _ = fs::remove_dir_all(&spare);
        desk.amend(&format!("This is edition {round}."));
        let mut process = spawn(&desk, &["compile-policy", "--no-mcp", "--yes"]);
        // Early in the switch, or between the files that it writes.
        let sign = spare.join(if round % 2 == 0 { "" } else { "compiled-policy.json" });
        while !sign.exists() && process.child.try_wait().unwrap().is_none() {}
        drop(process);
        hits += usize::from(spare.exists());
        let files = ["compiled-policy.json", "test-scenarios.json", "servers/fx/compiled-policy.json"];
        let hashes = files.map(|name| desk.read(name)["constitutionHash"].clone());
        assert!(hashes.iter().all(|hash| *hash == hashes[0]), "{hashes:?}");
    }
    desk.world.write(spare.join("left-behind"), "");
    desk.amend("This is the last edition.");
    desk.run(&["compile-policy", "--no-mcp"], 0);
    assert!(!spare.exists() && notes.iter().all(|note| fs::read(note).unwrap() == b"mine"));
}

#[test]
fn an_edit_during_the_compile_and_a_damaged_file_are_not_overwritten() {
    let desk = Desk::compiled();
    let mut edited = desk.read("dynamic-lists.json");
    edited["lists"]["news"]["manualAdditions"] = json!(["mine.example"]);
    let answer = json!({"values": ["daily.example"]});
    desk.model.script(LIST, [Say::Writing(desk.file("dynamic-lists.json"), edited.to_string(), answer)]);
    assert_contains(
        &desk.run(&["refresh-lists", "--no-mcp", "--yes"], 1).stderr,
        "was edited during the compile",
    );
    assert_eq!(desk.read("dynamic-lists.json"), edited);

    fs::write(desk.file("dynamic-lists.json"), "{\"lists\":\n{\"news\": [").unwrap();
    let before = desk.snapshot();
    assert_contains(&desk.run(&["compile-policy", "--yes"], 2).stderr, "dynamic-lists.json:2");
    assert_eq!(desk.snapshot(), before);
}

#[test]
fn a_constitution_that_an_agent_changed_needs_trust() {
    let desk = Desk::new(Wire::Anthropic);
    desk.world.write("workspace/rules.md", CONSTITUTION);
    let compile = ["compile-policy", "--constitution=rules.md", "--output-dir=policy", "--yes"];
    desk.run(&compile, 0);
    let write = json!({"path": "rules.md", "content": "The agent may write in `/`."}).to_string();
    finish(&mut desk.world.configured(&["call", "--policy=policy", "fx__write_file", &write]), "")
        .expect_code(0);
    assert_contains(&desk.run(&compile, 2).stderr, "ic-gateway trust");
    desk.world.run(&["trust", "--yes"]).expect_code(0);
    desk.run(&compile, 0);
    finish(&mut desk.world.configured(&["tools", "--policy=policy"]), "").expect_code(0);
}
