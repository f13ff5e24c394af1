//! A file that something confined could have changed loads only after `trust`.

use std::os::unix::fs::symlink;
use std::time::Duration;
use std::{fs, thread};

use ic_config::trust::{Run, TrustStore};
use ic_config::{Problem, Source};

use crate::machine::Machine;

const FILE: &str = "servers.json";

fn store(machine: &Machine) -> TrustStore {
    TrustStore::new(&machine.home(), machine.workspace())
}

fn verify(machine: &Machine, path: &str) -> Result<(), Problem> {
    let changes = store(machine).untrusted(&[Source::read(machine.path(path))?])?;
    changes.first().map_or(Ok(()), |change| Err(change.problem()))
}

/// First waits out the lag of the file system's clock, so that what was just written is not the run's.
fn begin(machine: &Machine) -> Run {
    thread::sleep(Duration::from_millis(20));
    store(machine).begin_run().expect("a run")
}

fn with_trusted(text: &str) -> Machine {
    let machine = Machine::new(&[]);
    machine.write(FILE, text);
    assert_eq!(verify(&machine, FILE), Ok(()));
    machine
}

#[test]
fn edits_and_new_files_between_runs_load() {
    let machine = with_trusted("{}");
    assert!(begin(&machine).finish().unwrap().is_empty());
    machine.write(FILE, r#"{"a": 1}"#);
    machine.write(".env", "A=1");
    assert!(begin(&machine).finish().unwrap().is_empty(), "an edit that was never loaded is not the run's");
    assert_eq!((verify(&machine, FILE), verify(&machine, ".env")), (Ok(()), Ok(())));
}

#[test]
fn a_file_that_was_gone_during_a_run_may_come_back() {
    let machine = with_trusted("{}");
    fs::remove_file(machine.path(FILE)).unwrap();
    begin(&machine).finish().unwrap();
    machine.write(FILE, "{ }");
    assert_eq!(verify(&machine, FILE), Ok(()));
}

#[test]
fn a_file_that_was_deleted_during_a_run_needs_trust() {
    for is_during in [false, true] {
        let machine = with_trusted(r#"{"a": 1}"#);
        let deleted = |folder| store(&machine).deleted_in(&machine.path(folder)).unwrap();
        let run = is_during.then(|| begin(&machine));
        fs::remove_file(machine.path(FILE)).unwrap();
        assert_eq!(deleted(".").len(), usize::from(is_during));
        let reported = run.unwrap_or_else(|| begin(&machine)).finish().unwrap();
        assert_eq!(reported == [machine.path(FILE)], is_during);
        begin(&machine).finish().unwrap();
        assert_eq!((deleted(".").len(), deleted("other").len()), (usize::from(is_during), 0));

        for change in store(&machine).pending().unwrap() {
            assert!(change.problem().cause.contains("was deleted") && change.diff.contains("-  \"a\": 1"));
            store(&machine).accept(&change).unwrap();
        }
        assert!(deleted(".").is_empty());
    }
}

#[test]
fn an_edit_during_a_run_needs_trust_even_after_a_further_edit() {
    let machine = with_trusted("{}");
    let run = begin(&machine);
    assert_eq!(verify(&machine, FILE), Ok(()), "a second gateway may load the same bytes");
    let path = machine.write(FILE, r#"{"agent": 1}"#);
    assert_eq!(run.finish().unwrap(), [path]);
    machine.write(FILE, r#"{"agent": 1, "user": 1}"#);
    assert!(verify(&machine, FILE).unwrap_err().fix.contains("ic-gateway trust"));

    let pending = store(&machine).pending().unwrap();
    assert!(pending[0].diff.contains("+  \"agent\": 1,"), "{}", pending[0].diff);
    store(&machine).accept(&pending[0]).unwrap();
    assert_eq!(verify(&machine, FILE), Ok(()));
    assert!(store(&machine).pending().unwrap().is_empty());
}

#[test]
fn a_live_or_crashed_run_counts() {
    for crashes in [false, true] {
        let machine = with_trusted("{}");
        let _live = Some(begin(&machine)).filter(|_| !crashes);
        machine.write(FILE, "{ }");
        assert!(verify(&machine, FILE).is_err());
        machine.write(FILE, "{}");
        assert_eq!(verify(&machine, FILE), Ok(()), "the trusted bytes always load");
        machine.write(FILE, "{  }");
        assert_eq!(verify(&machine, FILE).is_ok(), crashes, "a crash is over once it is noticed");
    }
}

#[test]
fn a_file_created_linked_or_moved_in_during_a_run_needs_trust() {
    let machine = Machine::new(&[]);
    machine.write("untouched.json", "{}");
    machine.write("fixture/policy.json", "{}");
    let outside = machine.write("~/outside.json", "{}");
    let run = begin(&machine);
    let created = machine.write(".env", "A=1");
    fs::File::open(created).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    symlink(outside, machine.path(FILE)).unwrap();
    fs::rename(machine.path("fixture"), machine.path("conf")).unwrap();
    machine.write("~/beside.json", "{}");
    run.finish().unwrap();

    for path in [".env", FILE, "conf/policy.json"] {
        assert!(verify(&machine, path).is_err(), "{path}");
    }
    assert_eq!((verify(&machine, "untouched.json"), verify(&machine, "../beside.json")), (Ok(()), Ok(())));
    assert_eq!(store(&machine).pending().unwrap().len(), 3);
}

#[test]
fn another_workspace_or_spelling_is_no_way_round() {
    let machine = with_trusted("{}");
    let run = begin(&machine);
    machine.write(FILE, "{ }");
    run.finish().unwrap();
    symlink(machine.path(FILE), machine.path("~/link.json")).unwrap();
    let elsewhere = TrustStore::new(&machine.home(), &machine.path("~/other"));
    for path in [FILE, "~/link.json", "../project/servers.json"] {
        assert_eq!(
            elsewhere.untrusted(&[Source::read(machine.path(path)).unwrap()]).unwrap().len(),
            1,
            "{path}"
        );
    }
}

#[test]
fn only_the_bytes_that_were_read_or_shown_count() {
    let machine = with_trusted("{}");
    let run = begin(&machine);
    let loaded = Source::read(machine.write(FILE, r#"{"shown": 1}"#)).unwrap();
    let shown = store(&machine).pending().unwrap();
    machine.write(FILE, "{}");
    run.finish().unwrap();
    assert_eq!(
        store(&machine).untrusted(&[loaded]).unwrap().len(),
        1,
        "the file was put back after it was read"
    );

    machine.write(FILE, r#"{"swapped": 1}"#);
    store(&machine).accept(&shown[0]).unwrap();
    assert!(verify(&machine, FILE).is_err());
}

#[test]
fn a_diff_hides_secrets_and_nothing_else() {
    let machine = with_trusted(r#"{"env": {"API_TOKEN": "secret-old"}}"#);
    machine.write(".env", "KEPT=secret-a\nMOVED=secret-b\n");
    verify(&machine, ".env").unwrap();
    let run = begin(&machine);
    machine.write(".env", "KEPT=secret-a\nMOVED=secret-c\n");
    machine.write(
        FILE,
        r#"{"env": {"API_TOKEN": "secret-new", "A_KEY": "other.example", "B_KEY": "${REAL}"}, "note": "secret-old\u202e",
            "args": ["--token", "secret-arg", "TOKEN=x; fetch other.example"]}"#,
    );
    run.finish().unwrap();
    let diffs: String = store(&machine).pending().unwrap().into_iter().map(|change| change.diff).collect();
    assert!(!diffs.contains("secret-"), "{diffs}");
    for shown in
        [" KEPT=<hidden 1>", "+MOVED=<hidden 3>", "TOKEN=x; fetch other.example", "${REAL}", r"\u{202e}"]
    {
        assert!(diffs.contains(shown), "{shown}: {diffs}");
    }
}

#[test]
fn gateways_side_by_side_lose_no_record() {
    let machine = Machine::new(&[]);
    let files: Vec<String> = (0..8).map(|n| format!("{n}.json")).collect();
    files.iter().for_each(|file| drop(machine.write(file, "{}")));
    let runs: Vec<Run> = thread::scope(|scope| {
        let start = |file| verify(&machine, file).map(|()| begin(&machine)).unwrap();
        let threads: Vec<_> = files.iter().map(|file| scope.spawn(move || start(file))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    files.iter().for_each(|file| drop(machine.write(file, "{ }")));
    for run in runs {
        assert_eq!(run.finish().unwrap().len(), files.len());
    }
}

#[test]
fn a_damaged_or_newer_ledger_refuses() {
    let machine = with_trusted("{}");
    let folder = fs::read_dir(machine.path("~/.ironcurtain/trust")).unwrap().next().unwrap().unwrap().path();
    for (text, says) in [("{", "is damaged"), (r#"{"version": 2}"#, "another version")] {
        fs::write(folder.join("ledger.json"), text).unwrap();
        assert!(verify(&machine, FILE).unwrap_err().cause.contains(says));
    }
}

#[test]
fn a_workspace_has_256_remembered_files() {
    let machine = Machine::new(&[]);
    let remember = |number: usize| {
        let source = Source::read(machine.write(&format!("{number}.json"), "{}"))?;
        store(&machine).untrusted(&[source]).map(|changes| changes.len())
    };
    (1..=256).for_each(|number| assert_eq!(remember(number), Ok(0)));
    assert!(remember(257).unwrap_err().cause.contains("already remembers 256 files"));
}

#[test]
fn past_256_runs_a_file_from_between_the_oldest_two_needs_trust() {
    let machine = Machine::new(&[]);
    begin(&machine).finish().unwrap();
    machine.write("a.json", "{}");
    machine.write("b.json", "{}");
    begin(&machine).finish().unwrap();
    let run = || store(&machine).begin_run().unwrap().finish().unwrap();
    (3..=256).for_each(|_| drop(run()));
    assert_eq!(verify(&machine, "a.json"), Ok(()));
    run();
    assert!(verify(&machine, "b.json").unwrap_err().fix.contains("ic-gateway trust"));
}
