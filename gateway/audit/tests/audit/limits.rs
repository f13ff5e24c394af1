//! The shortest secret, the longest line, and how far back the last entry is looked for.

use std::fs::File;
use std::os::unix::fs::FileExt;

use ic_audit::{AuditError, AuditLog, Destination, Kind, Redactor, Tail};
use serde_json::json;

use crate::support::{LogFile, patterns, raw};

#[test]
fn a_secret_has_eight_bytes() {
    let redactor = Redactor::new(false, ["8-bytes!", "7-bytes"]);
    assert_eq!(redactor.mask_text("8-bytes! 7-bytes"), "[REDACTED] 7-bytes");
    let masked = redactor.mask_known(raw(r#"["8-bytes!","7-bytes"]"#)).unwrap();
    assert_eq!(crate::redaction::without_digits(masked.get()), r#"["[REDACTED]","7-bytes"]"#);
}

#[test]
fn a_line_of_128_mib_is_written_with_192_bytes_set_aside_for_its_header() {
    let most = (128 << 20) - 192 - "\n".len();
    let fields = |bytes: usize| format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - r#"{"a":""}"#.len()));
    let file = LogFile::new();
    let log =
        AuditLog::open(Destination::Private(file.path.clone()), &json!({}), Redactor::new(false, [""; 0]));
    let log = log.unwrap();
    assert!(matches!(log.record(Kind::Call, &raw(&fields(most + 1))).wait(), Err(AuditError::TooLong)));
    let before = file.path.metadata().unwrap().len();
    assert_eq!(log.record(Kind::Call, &raw(&fields(most))).wait().unwrap().seq(), 2);
    assert!((most as u64..=128 << 20).contains(&(file.path.metadata().unwrap().len() - before)));
}

#[test]
fn a_line_of_128_mib_is_read() {
    for (bytes, is_read) in [(128 << 20, true), ((128 << 20) + 1, false)] {
        let file = LogFile::new();
        File::create(&file.path).unwrap().write_all_at(b"x\n", bytes - 2).unwrap();
        let entry = Tail::open(&file.path, 1).and_then(|mut tail| tail.next_entry());
        assert_eq!(entry.is_ok_and(|line| line.is_some()), is_read);
        assert_eq!(file.report().to_string().contains("longer than 128 MiB"), !is_read);
    }
}

#[test]
fn the_last_whole_entry_is_among_the_last_64_lines() {
    for (place, is_found) in [(64, true), (65, false)] {
        let file = LogFile::with_session();
        file.append(&"{\"seq\":6,\"prevH\n".repeat(place - 1));
        let opened = AuditLog::open(Destination::Shared(file.path.clone()), &json!({}), patterns());
        assert_eq!(opened.is_ok(), is_found);
        assert!(opened.err().is_none_or(|error| matches!(error, AuditError::NotALog { .. })));
    }
}
