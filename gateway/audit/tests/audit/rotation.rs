//! A private log that continues in new files.

use std::fs;
use std::path::PathBuf;

use ic_audit::{AuditLog, Destination, Kind, Report, Tail, WholeLog, earlier_parts, verify};
use serde_json::json;

use crate::support::{LogFile, patterns};

const PART_BYTES: u64 = 2000;

fn rotating(file: &LogFile, destination: fn(PathBuf) -> Destination) -> AuditLog {
    let log = AuditLog::open(destination(file.path.clone()), &json!({"workspace": "/w"}), patterns());
    log.unwrap().in_parts_of(PART_BYTES)
}

fn record(log: &AuditLog, numbers: std::ops::Range<u64>) {
    for n in numbers {
        log.record(Kind::Call, &json!({"n": n})).wait().unwrap();
    }
}

fn whole(file: &LogFile) -> Report {
    verify(WholeLog::open(&[&file.path]).unwrap()).unwrap()
}

fn numbers(lines: impl Iterator<Item = String>) -> Vec<u64> {
    lines.filter_map(|line| serde_json::from_str::<serde_json::Value>(&line).unwrap()["n"].as_u64()).collect()
}

#[test]
fn the_chain_runs_unbroken_through_the_parts() {
    let file = LogFile::new();
    let log = rotating(&file, Destination::Private);
    record(&log, 0..100);
    log.close().unwrap();
    let parts = earlier_parts(&file.path);
    assert!(parts.len() > 3 && parts.iter().all(|part| part.metadata().unwrap().len() < PART_BYTES + 200));
    let report = whole(&file);
    assert!(report.ok && report.closed_cleanly && report.open_sessions == 0, "{report}");
    assert_eq!((report.first_seq, report.lines), (1, 102 + parts.len() as u64));
    let text = std::io::read_to_string(WholeLog::open(&[&file.path]).unwrap()).unwrap();
    assert_eq!(numbers(text.lines().map(Into::into)), Vec::from_iter(0..100));
    assert!(
        file.text().lines().next().unwrap().contains(r#""event":"continued","version":2,"workspace":"/w""#)
    );
}

#[test]
fn a_missing_beginning_is_reported_and_a_missing_middle_breaks_the_chain() {
    let file = LogFile::new();
    record(&rotating(&file, Destination::Private), 0..100);
    let parts = earlier_parts(&file.path);
    fs::remove_file(&parts[0]).unwrap();
    let report = whole(&file);
    assert!(report.ok && report.first_seq > 1 && report.open_sessions == 1, "{report}");
    assert!(report.to_string().contains(&format!("begins at entry {}", report.first_seq)));
    fs::remove_file(&parts[2]).unwrap();
    assert!(whole(&file).first_bad.unwrap().reason.contains("lines were removed"));
}

#[test]
fn a_writer_killed_between_two_parts_leaves_a_log_that_verifies() {
    let file = LogFile::new();
    record(&rotating(&file, Destination::Private), 0..30);
    fs::rename(&file.path, file.path.with_file_name("audit-000099.jsonl")).unwrap();
    assert!(whole(&file).ok);
    fs::write(&file.path, "").unwrap();
    assert!(whole(&file).ok);
}

#[test]
fn a_part_that_cannot_be_started_loses_no_line() {
    let file = LogFile::new();
    let obstacle = file.path.with_extension("next");
    fs::create_dir(&obstacle).unwrap();
    let log = rotating(&file, Destination::Private);
    record(&log, 0..30);
    assert_eq!((earlier_parts(&file.path).len(), file.report().lines), (0, 31));
    fs::remove_dir(&obstacle).unwrap();
    record(&log, 30..31);
    assert_eq!((earlier_parts(&file.path).len(), whole(&file).lines), (1, 33));
}

#[test]
fn tail_follows_through_several_parts_at_once() {
    let file = LogFile::new();
    let log = rotating(&file, Destination::Private);
    let mut tail = Tail::open(&file.path, 0).unwrap();
    for range in [0..5, 5..80, 80..100] {
        record(&log, range.clone());
        assert_eq!(numbers(std::iter::from_fn(|| tail.next_entry().unwrap())), Vec::from_iter(range));
    }
}

#[test]
fn a_file_that_the_user_named_stays_in_one_piece() {
    let file = LogFile::new();
    record(&rotating(&file, Destination::Shared), 0..100);
    assert_eq!((earlier_parts(&file.path).len(), file.report().lines), (0, 101));
}
