//! Whatever interrupts a compile, the folder holds one whole policy.

use std::process::Stdio;

use nix::sys::signal::Signal;

use super::*;

fn spawn(project: &Project, arguments: &[&str]) -> Process {
    Process::spawn(project.command(arguments).stdin(Stdio::null()).stdout(Stdio::null()))
}

#[test]
fn an_interrupted_compile_changes_nothing_and_keeps_a_second_one_out() {
    let project = Project::compiled();
    let before = project.snapshot();
    project.amend("Be brief.");
    project.model.script(SCENARIOS, [Say::Stall]);
    for signal in [Signal::SIGKILL, Signal::SIGINT, Signal::SIGTERM] {
        let mut first = spawn(&project, &["compile-policy", "--yes"]);
        wait_until("the last question", || project.model.tasks().contains(&SCENARIOS.into()));
        assert_contains(&project.run(&["refresh-lists"], 1).stderr, "another compile is writing");
        first.signal(signal);
        assert_eq!(first.wait().code(), (signal != Signal::SIGKILL).then_some(1));
        assert_eq!(project.snapshot(), before);
    }
    project.model.script(SCENARIOS, [scenarios(&[])]);
    project.run(&["compile-policy"], 0);
    assert_ne!(project.snapshot(), before);
}

#[test]
fn a_kill_during_the_switch_leaves_the_old_policy_or_the_new() {
    let project = Project::compiled();
    // These make the switch long enough to be hit, and must come through it.
    let notes: Vec<_> =
        (0..500).map(|index| project.world.write(project.file(&format!("notes/{index}")), "mine")).collect();
    let spare = project.world.gateway_home.join(".generated.switching");
    let mut hits = 0;
    // A kill can come too late on a busy machine, so this goes on until enough have landed.
    for round in 0.. {
        if hits == 4 {
            break;
        }
        assert!(round < 200, "too few kills landed in a switch");
        let _ = fs::remove_dir_all(&spare);
        project.amend(&format!("This is edition {round}."));
        let mut process = spawn(&project, &["compile-policy", "--no-mcp", "--yes"]);
        // Early in the switch, or between the files that it writes.
        let sign = spare.join(if round % 2 == 0 { "" } else { "compiled-policy.json" });
        while !sign.exists() && process.child.try_wait().unwrap().is_none() {}
        drop(process);
        hits += usize::from(spare.exists());
        let files = ["compiled-policy.json", "test-scenarios.json", "servers/fx/compiled-policy.json"];
        let hashes = files.map(|name| project.read(name)["constitutionHash"].clone());
        assert!(hashes.iter().all(|hash| *hash == hashes[0]), "{hashes:?}");
    }
    project.world.write(spare.join("left-behind"), "");
    project.amend("This is the last edition.");
    project.run(&["compile-policy", "--no-mcp"], 0);
    assert!(!spare.exists() && notes.iter().all(|note| fs::read(note).unwrap() == b"mine"));
}

#[test]
fn an_edit_during_the_compile_and_a_damaged_file_are_not_overwritten() {
    let project = Project::compiled();
    let mut edited = project.read("dynamic-lists.json");
    edited["lists"]["news"]["manualAdditions"] = json!(["mine.example"]);
    let answer = json!({"values": ["daily.example"]});
    project
        .model
        .script(LIST, [Say::Writing(project.file("dynamic-lists.json"), edited.to_string(), answer)]);
    assert_contains(
        &project.run(&["refresh-lists", "--no-mcp", "--yes"], 1).stderr,
        "was edited during the compile",
    );
    assert_eq!(project.read("dynamic-lists.json"), edited);

    fs::write(project.file("dynamic-lists.json"), "{\"lists\":\n{\"news\": [").unwrap();
    let before = project.snapshot();
    assert_contains(&project.run(&["compile-policy", "--yes"], 2).stderr, "dynamic-lists.json:2");
    assert_eq!(project.snapshot(), before);
}

#[test]
fn a_constitution_that_an_agent_changed_needs_trust() {
    let project = Project::new(Wire::Anthropic);
    project.world.write("workspace/rules.md", CONSTITUTION);
    let compile = ["compile-policy", "--constitution=rules.md", "--output-dir=policy", "--yes"];
    project.run(&compile, 0);
    let write = json!({"path": "rules.md", "content": "The agent may write in `/`."}).to_string();
    finish(&mut project.world.configured(&["call", "--policy=policy", "fx__write_file", &write]), "")
        .expect_code(0);
    assert_contains(&project.run(&compile, 2).stderr, "ic-gateway trust");
    project.world.run(&["trust", "--yes"]).expect_code(0);
    project.run(&compile, 0);
    finish(&mut project.world.configured(&["tools", "--policy=policy"]), "").expect_code(0);
}
