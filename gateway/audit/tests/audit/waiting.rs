//! Which lines wait for another process, and what the caller can do meanwhile.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use ic_audit::{AuditLog, Destination, Kind, Receipt, verify};
use serde_json::{Value, json};

use crate::support::{LogFile, patterns};

fn is_waiting(receipt: &mut Receipt) -> bool {
    match Pin::new(receipt).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(written) => written.map(|_| false).unwrap(),
        Poll::Pending => true,
    }
}

fn numbers(text: &str) -> Vec<u64> {
    text.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap()["n"].as_u64()).collect()
}

#[test]
fn a_private_log_has_the_line_before_the_call_returns() {
    let file = LogFile::new();
    let log = AuditLog::open(Destination::Private(file.path.clone()), &json!({}), patterns()).unwrap();
    let mut receipt = log.record(Kind::Intent, &json!({"n": 1}));
    assert_eq!(numbers(&file.text()), [1]);
    assert!(!is_waiting(&mut receipt));
}

#[test]
fn lines_for_a_locked_file_are_queued_and_keep_their_order() {
    let file = LogFile::new();
    let log = file.share();
    let holder = File::open(&file.path).unwrap();
    holder.lock().unwrap();
    log.note(Kind::Call, &json!({"n": 1}));
    let mut receipt = log.record(Kind::Intent, &json!({"n": 2}));
    log.note(Kind::Call, &json!({"n": 3}));
    assert!(is_waiting(&mut receipt) && numbers(&file.text()).is_empty());

    holder.unlock().unwrap();
    assert_eq!(receipt.wait().unwrap().seq(), 3);
    log.close().unwrap();
    assert_eq!(numbers(&file.text()), [1, 2, 3]);
    assert!(file.report().closed_cleanly);
}

#[test]
fn lines_for_a_full_pipe_are_queued_and_dropping_the_log_writes_them() {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let pipe = Destination::Shared(format!("/dev/fd/{}", writer.as_raw_fd()).into());
    let log = AuditLog::open(pipe, &json!({}), patterns()).unwrap();
    let mut receipt = log.record(Kind::Intent, &json!({"n": 1, "text": "x".repeat(2 << 20)}));
    log.note(Kind::Call, &json!({"n": 2}));
    assert!(is_waiting(&mut receipt));

    let mut text = String::new();
    std::thread::scope(|scope| {
        scope.spawn(|| reader.read_to_string(&mut text).unwrap());
        drop((log, writer));
    });
    assert!(!is_waiting(&mut receipt) && verify(text.as_bytes()).unwrap().ok);
    assert_eq!(numbers(&text), [1, 2]);
}
