//! The chain, across writers, crashes and failed writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use ic_audit::{AuditError, AuditLog, Destination, Kind, verify};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{LogFile, patterns, raw};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_private_log_is_new_private_and_chained_as_documented() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sessions/one/audit.jsonl");
    let open =
        || AuditLog::open(Destination::Private(path.clone()), &json!({"policy": "default"}), patterns());
    let log = open().unwrap();
    assert_eq!(log.record(Kind::Intent, &json!({})).wait().unwrap().seq(), 2);
    log.close().unwrap();
    log.close().unwrap();
    assert!(matches!(log.record(Kind::Call, &json!({})).wait(), Err(AuditError::Closed)));
    assert!(matches!(open(), Err(AuditError::Open { .. })));
    assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));

    let text = fs::read_to_string(&path).unwrap();
    let mut previous = "0".repeat(64);
    for (line, seq) in text.lines().zip(1..) {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert_eq!((&entry["seq"], &entry["prevHash"]), (&json!(seq), &json!(previous)));
        assert_eq!(entry["timestamp"].as_str().unwrap().len(), "2026-01-02T03:04:05.678Z".len());
        previous = hex::encode(Sha256::digest(line));
    }
    assert!(text.contains(r#""kind":"session","event":"start","version":2,"policy":"default"}"#));
    let report = verify(text.as_bytes()).unwrap();
    assert!(report.ok && report.closed_cleanly && report.lines == 3 && report.last_hash == Some(previous));
}

#[test]
fn raw_values_keep_their_spelling_and_cannot_split_a_line() {
    let file = LogFile::new();
    let deep = "[".repeat(500) + &"]".repeat(500);
    let fields = format!("{{\"arguments\":{{\"seq\":1e400,\r\n\"z\":\"\\ud83d\",\"a\":1.0,\"d\":{deep}}}}}");
    file.share().record(Kind::Call, &raw(&fields)).wait().unwrap();
    assert!(file.text().ends_with(&format!("{}\n", fields[1..].replace("\r\n", "  "))));
    assert!(file.report().ok && file.report().lines == 2);
}

#[test]
fn fields_that_would_forge_the_header_are_refused() {
    let file = LogFile::new();
    let log = file.share();
    for fields in [json!({"a": {}, "kind": "call"}), json!({"seq": 1}), json!([1]), json!("text")] {
        assert!(matches!(log.record(Kind::Call, &fields).wait(), Err(AuditError::Fields(_))), "{fields}");
    }
    assert_eq!(log.record(Kind::Call, &json!({"a": "seq", "b": [{"kind": 1}]})).wait().unwrap().seq(), 2);
}

#[test]
fn writers_that_share_a_file_make_one_chain() {
    let file = LogFile::with_session();
    fs::set_permissions(&file.path, fs::Permissions::from_mode(0o644)).unwrap();
    let logs = [file.share(), file.share()];
    std::thread::scope(|scope| {
        for log in logs.iter().chain(&logs) {
            scope.spawn(move || {
                for n in 0..100 {
                    log.record(Kind::Call, &json!({"text": "x".repeat(n * 100)})).wait().unwrap();
                    std::thread::yield_now();
                }
            });
        }
    });
    logs[0].close().unwrap();
    let report = file.report();
    assert!(report.ok && report.lines == 5 + 2 + 400 + 1 && report.open_sessions == 1, "{report}");
    assert_eq!(mode(&file.path), 0o600);
}

#[test]
fn a_crash_at_any_byte_loses_nothing_even_during_recovery() {
    let file = LogFile::with_session();
    file.append(r#"{"seq":6,"prevH"#);
    let before = file.report();
    assert!(before.ok && before.torn_tail && !before.closed_cleanly, "{before}");
    file.share();
    let text = file.text();
    for cut in 0..text.len() {
        fs::write(&file.path, &text[..cut]).unwrap();
        file.share();
        assert!(file.text().starts_with(&text[..cut]));
        let report = file.report();
        assert!(report.ok && !report.torn_tail, "cut at {cut}: {report}");
        assert!(cut < text.rfind("prevH\n").unwrap() || report.recovered_lines > 0);
    }
}

#[test]
fn another_writers_crash_is_chained_over_and_still_guards_the_line_before() {
    let file = LogFile::new();
    let log = file.share();
    log.record(Kind::Call, &json!({"n": 1})).wait().unwrap();
    file.append("{\"se\0\0\0\0\0\0");
    assert_eq!(log.record(Kind::Call, &json!({"n": 2})).wait().unwrap().seq(), 4);
    assert!(file.report().ok && file.report().recovered_lines == 1);
    assert!(!verify(file.text().replace(r#""n":1"#, r#""n":9"#).as_bytes()).unwrap().ok);
}

#[test]
fn lines_cut_from_under_a_writer_leave_a_gap_and_a_deleted_file_stops_it() {
    let file = LogFile::new();
    let log = file.share();
    let first_line = file.text();
    log.record(Kind::Call, &json!({})).wait().unwrap();
    fs::write(&file.path, first_line).unwrap();
    log.record(Kind::Call, &json!({})).wait().unwrap();
    assert!(file.report().to_string().contains("line 2: seq is 3 where 2 is due"));
    fs::remove_file(&file.path).unwrap();
    assert!(matches!(log.record(Kind::Call, &json!({})).wait(), Err(AuditError::Deleted)));
}

#[test]
fn a_file_that_is_not_a_log_is_left_alone() {
    let file = LogFile::new();
    for text in ["my notes", "{\"timestamp\":\"2026\"}\n", "{\n  \"mcpServers\": {}\n}\n"] {
        fs::write(&file.path, text).unwrap();
        let opened = AuditLog::open(Destination::Shared(file.path.clone()), &json!({}), patterns());
        assert!(matches!(opened, Err(AuditError::NotALog { .. })), "{text}");
        assert_eq!(file.text(), text);
    }
}

#[test]
fn a_lock_that_is_never_released_fails_the_write() {
    let file = LogFile::new();
    let log = file.share();
    let holder = fs::File::open(&file.path).unwrap();
    holder.lock().unwrap();
    let start = Instant::now();
    assert!(matches!(log.record(Kind::Call, &json!({})).wait(), Err(AuditError::Locked)));
    assert!(start.elapsed() >= Duration::from_secs(5));
    holder.unlock().unwrap();
    assert_eq!(log.record(Kind::Call, &json!({})).wait().unwrap().seq(), 2);
}

/// Runs itself again under a file size limit, which cuts a write short just as a full disk does.
#[test]
fn a_write_that_fails_halfway_leaves_a_whole_chain() {
    const LIMITED: &str = "IC_AUDIT_TEST_FILE_SIZE_IS_LIMITED";
    if std::env::var_os(LIMITED).is_none() {
        let output = std::process::Command::new("sh")
            .args(["-c", r#"trap '' XFSZ; ulimit -f 16; exec "$0" a_write_that_fails_halfway"#])
            .arg(std::env::current_exe().unwrap())
            .env(LIMITED, "1")
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        return assert!(stdout.contains("ok. 1 passed"), "{stdout}");
    }
    for destination in [Destination::Private, Destination::Shared] {
        let file = LogFile::new();
        let log = AuditLog::open(destination(file.path.clone()), &json!({}), patterns()).unwrap();
        let too_large = log.record(Kind::Call, &json!({"text": "x".repeat(100_000)})).wait();
        assert!(matches!(too_large, Err(AuditError::Write(_))));
        assert_eq!(log.record(Kind::Call, &json!({})).wait().unwrap().seq(), 2);
        assert!(file.report().ok && file.report().lines == 2);
    }
}
