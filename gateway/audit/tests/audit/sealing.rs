//! Seals, against everything that can be done to a log without the key.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use ic_audit::{
    AuditError, AuditLog, Destination, Kind, Redactor, Report, SealState, earlier_parts, verify_files,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{LogFile, patterns, raw};

const RELEASED: &str = include_str!("version-1.jsonl");

impl LogFile {
    fn home(&self) -> PathBuf {
        self.path.with_file_name("home")
    }

    fn sealed(&self, session: &str, destination: fn(PathBuf) -> Destination) -> AuditLog {
        sealed_in(&self.home(), session, destination(self.path.clone()))
    }

    /// A closed session of five lines.
    fn add_session(&self, session: &str) {
        let log = self.sealed(session, Destination::Shared);
        record(&log, 3);
        log.close().unwrap();
    }

    fn checked(&self) -> Report {
        verify_files(&[&self.path], &self.home()).unwrap()
    }

    /// Edits the entries, and mends their numbers and hashes.
    fn rewrite(&self, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut entries = self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        edit(&mut entries);
        let (mut text, mut hash) = (String::new(), "0".repeat(64));
        for (mut entry, seq) in entries.into_iter().zip(1..) {
            (entry["seq"], entry["prevHash"]) = (json!(seq), json!(hash));
            hash = hex::encode(Sha256::digest(entry.to_string()));
            text += &format!("{entry}\n");
        }
        fs::write(&self.path, text).unwrap();
        assert!(self.report().ok, "the control: the chain alone passes");
    }
}

fn sealed_in(home: &Path, session: &str, destination: Destination) -> AuditLog {
    AuditLog::open_sealed(destination, &json!({"sessionId": session}), patterns(), home).unwrap()
}

fn record(log: &AuditLog, count: u64) {
    for n in 1..=count {
        log.record(Kind::Call, &json!({"n": n})).wait().unwrap();
    }
}

fn strip(entry: &mut Value) {
    entry.as_object_mut().unwrap().remove("sealKey");
    entry["version"] = json!(1);
}

#[test]
fn a_cut_a_rewrite_and_an_addition_show_also_in_a_copy_and_after_a_later_session() {
    type Edit = fn(&mut Vec<Value>);
    let edits: [(Edit, &str); 6] = [
        (|entries| entries.truncate(3), "ends at entry 3, but was sealed at entry 5"),
        (|entries| entries[2]["n"] = json!(9), "entry 5 is not the one"),
        (|entries| entries[4]["startSeq"] = json!(9), "entry 5 is not the one"),
        (|entries| drop(entries.remove(2)), "ends at entry 4"),
        (|entries| entries.push(entries[2].clone()), "no gateway of this home wrote: 1"),
        (|entries| strip(&mut entries[0]), "entry 5 is not the one"),
    ];
    for (edit, expected) in edits {
        let file = LogFile::new();
        file.add_session("one");
        file.rewrite(|_| ());
        let whole = file.checked();
        assert!(whole.ok && whole.closed_cleanly && whole.seal == SealState::Intact, "{whole}");
        file.rewrite(edit);
        let copy = file.path.with_file_name("copy");
        fs::copy(&file.path, &copy).unwrap();
        for report in [file.checked(), verify_files(&[copy], &file.home()).unwrap()] {
            assert!(
                !report.ok && !report.closed_cleanly && report.to_string().contains(expected),
                "{report}"
            );
        }
        file.add_session("two");
        assert!(!file.checked().ok, "{expected}");
    }
}

#[test]
fn home_knows_a_file_whose_sessions_were_cut_off_or_disguised() {
    let disguise = |entries: &mut Vec<Value>| {
        for start in [0, 5] {
            strip(&mut entries[start]);
            entries[start]["sessionId"] = json!("old");
        }
    };
    for edit in [|entries: &mut Vec<Value>| entries.truncate(5), disguise] {
        let file = LogFile::new();
        file.add_session("one");
        file.add_session("two");
        assert!(file.checked().ok);
        file.rewrite(edit);
        assert!(!file.checked().ok);
        file.add_session("three");
        assert!(!file.checked().ok);

        // Moving a log aside and starting another is no tampering.
        fs::remove_file(&file.path).unwrap();
        file.add_session("four");
        assert!(file.checked().ok);
    }
}

#[test]
fn a_seal_that_is_edited_or_deleted_is_no_way_out() {
    let file = LogFile::new();
    file.add_session("one");
    let mut files = fs::read_dir(file.home().join("seals")).unwrap().map(|entry| entry.unwrap().path());
    let seal = files.find(|path| path.to_string_lossy().contains("/session-")).unwrap();
    fs::write(&seal, fs::read_to_string(&seal).unwrap().replace(r#""seq":5"#, r#""seq":4"#)).unwrap();
    assert!(file.checked().to_string().contains("was not made with the key"));
    fs::remove_file(seal).unwrap();
    assert!(!file.checked().ok && file.checked().to_string().contains("is missing from home"));
}

#[test]
fn a_released_log_verifies_as_unsealed_and_can_be_continued() {
    let file = LogFile::new();
    fs::write(&file.path, RELEASED).unwrap();
    let report = file.checked();
    assert!(report.ok && report.closed_cleanly && report.to_string().contains("unsealed"), "{report}");
    file.add_session("one");
    assert!(file.checked().ok && file.checked().seal == SealState::Partial);
    file.rewrite(|entries| entries[1]["added"] = json!(true));
    assert!(!file.checked().ok);
}

#[test]
fn outcomes_that_a_released_log_lacks_are_not_called_clean() {
    let file = LogFile::new();
    fs::write(&file.path, RELEASED).unwrap();
    file.rewrite(|entries| entries.retain(|entry| entry["kind"] != "call"));
    let report = file.checked();
    assert!(report.calls_without_outcome == 1 && !report.to_string().contains("cleanly"), "{report}");
}

#[test]
fn another_homes_lines_are_named_as_such() {
    let file = LogFile::new();
    sealed_in(&file.path.with_file_name("other"), "one", Destination::Shared(file.path.clone()))
        .close()
        .unwrap();
    assert!(file.checked().ok && file.checked().seal == SealState::Foreign);
    file.add_session("two");
    sealed_in(&file.path.with_file_name("other"), "three", Destination::Shared(file.path.clone()))
        .close()
        .unwrap();
    let report = file.checked();
    assert!(report.ok && report.seal == SealState::Partial && report.sealed_through == Some(7), "{report}");
}

#[test]
fn another_homes_session_may_outlast_ours() {
    for is_closed in [true, false] {
        let file = LogFile::new();
        let other =
            sealed_in(&file.path.with_file_name("other"), "one", Destination::Shared(file.path.clone()));
        file.add_session("two");
        record(&other, 2);
        if is_closed {
            other.close().unwrap();
        }
        let report = file.checked();
        assert!(
            report.ok && report.seal == SealState::Partial && report.sealed_through == Some(6),
            "{report}"
        );
    }

    // The control: once the other session has ended, nobody but this home can have written a line.
    let file = LogFile::with_session();
    file.add_session("two");
    file.rewrite(|entries| entries.push(entries[1].clone()));
    assert_eq!(file.checked().seal, SealState::Broken);
}

#[test]
fn a_power_cut_may_lose_only_the_lines_since_the_last_sync() {
    let file = LogFile::new();
    let log = file.sealed("one", Destination::Private);
    record(&log, 2);
    let is_seal = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with("session-");
    let seal =
        fs::read_dir(file.home().join("seals")).unwrap().map(|it| it.unwrap().path()).find(is_seal).unwrap();
    let is_synced = || fs::read_to_string(&seal).unwrap().contains(r#""synced":[3,"#);
    assert!((0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(10))).any(|_| is_synced()));
    let early_seal = fs::read(&seal).unwrap();
    record(&log, 3);
    drop(log);
    let (late_seal, whole) = (fs::read(&seal).unwrap(), file.text());

    for (on_disk, lines, after_a_reboot) in [
        (&early_seal, 3, SealState::Intact),
        (&early_seal, 6, SealState::Partial),
        (&late_seal, 3, SealState::Partial),
        (&late_seal, 5, SealState::Partial),
        (&late_seal, 2, SealState::Broken),
    ] {
        fs::write(&file.path, String::from_iter(whole.split_inclusive('\n').take(lines))).unwrap();
        fs::write(&seal, on_disk).unwrap();
        assert_eq!(file.checked().ok, after_a_reboot == SealState::Intact, "the control, with {lines} lines");
        fs::File::open(&seal).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(file.checked().seal, after_a_reboot, "{lines} lines");
    }
}

#[test]
fn a_killed_session_is_sealed_up_to_its_last_line() {
    let file = LogFile::new();
    record(&file.sealed("one", Destination::Private), 3);
    assert!(file.checked().ok && file.checked().sealed_through == Some(4));
    // As if the kill had come between a line and its seal.
    file.rewrite(|entries| {
        entries.push(json!({"timestamp": "", "kind": "session", "event": "end", "startSeq": 1}))
    });
    assert!(file.checked().ok && !file.checked().closed_cleanly);
    file.rewrite(|entries| entries.push(entries[1].clone()));
    assert!(!file.checked().ok);
    file.rewrite(|entries| entries.truncate(3));
    assert!(!file.checked().ok);
}

#[test]
fn a_log_verifies_while_it_is_shared_or_rotated() {
    let (shared, rotated) = (LogFile::new(), LogFile::new());
    let logs = [
        shared.sealed("one", Destination::Shared),
        shared.sealed("two", Destination::Shared),
        rotated.sealed("three", Destination::Private).in_parts_of(20_000),
    ];
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let checker = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                for report in [shared.checked(), rotated.checked()] {
                    assert!(report.ok && report.seal == SealState::Intact, "{report}");
                }
            }
        });
        (0..2000)
            .take_while(|_| !checker.is_finished())
            .for_each(|_| logs.iter().for_each(|log| record(log, 1)));
        is_done.store(true, Ordering::Relaxed);
    });
    logs[2].close().unwrap();
    fs::remove_file(&earlier_parts(&rotated.path)[0]).unwrap();
    assert!(rotated.checked().ok && rotated.checked().closed_cleanly, "pruning breaks no seal");
    fs::remove_file(&rotated.path).unwrap();
    assert!(!rotated.checked().ok, "the last part is missed");
}

/// Text that is no entry stops every write, for as long as it is there.
fn block(file: &LogFile) -> impl FnOnce() {
    let before = file.text();
    file.append("in the way\n");
    move || fs::write(&file.path, before).unwrap()
}

#[test]
fn outcomes_wait_for_the_log_and_keep_their_order() {
    let file = LogFile::new();
    let log = file.sealed("one", Destination::Shared);
    let unblock = block(&file);
    (1..=12).for_each(|n| drop(log.note(Kind::Call, &json!({"n": n})).wait().unwrap_err()));
    unblock();
    log.record(Kind::Intent, &json!({"n": 13})).wait().unwrap();
    log.close().unwrap();
    let entries: Vec<Value> = file.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Vec::from_iter(entries.iter().filter_map(|it| it["n"].as_u64())), Vec::from_iter(1..=13));
    assert!(entries[1]["delayedFrom"].is_string() && file.checked().closed_cleanly);
}

#[test]
fn outcomes_that_the_log_never_takes_are_kept_in_home_and_reported() {
    let file = LogFile::new();
    let log = file.sealed("one", Destination::Shared);
    let unblock = block(&file);
    log.note(Kind::Call, &json!({"n": 1})).wait().unwrap_err();
    let Err(AuditError::Incomplete { missing: 1, kept: Some(kept) }) = log.close() else { panic!() };
    unblock();
    let entry: Value = serde_json::from_slice(&fs::read(kept).unwrap()).unwrap();
    assert_eq!((&entry["kind"], &entry["n"]), (&json!("call"), &json!(1)));
    assert!(!file.checked().ok && file.checked().missing_lines == 1);
}

#[test]
fn a_closing_line_counts_what_could_not_wait() {
    let file = LogFile::new();
    let log =
        AuditLog::open(Destination::Shared(file.path.clone()), &json!({}), Redactor::new(false, [""; 0]))
            .unwrap();
    let unblock = block(&file);
    log.note(Kind::Call, &raw(&format!(r#"{{"text":"{}"}}"#, "x".repeat(64 << 20)))).wait().unwrap_err();
    unblock();
    log.close().unwrap_err();
    let report = file.report();
    assert!(!report.ok && !report.closed_cleanly && report.missing_lines == 1, "{report}");
}
