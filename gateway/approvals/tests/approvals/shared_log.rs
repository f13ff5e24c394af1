//! A queue whose audit log another process has locked or damaged.

use std::fs::{self, File};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt as _;
use ic_approvals::{Answer, AnswerError, Outcome, Queue, Refusal};
use ic_audit::{AuditLog, Destination, Kind, Redactor};
use serde_json::{Value, json};

use crate::support::{DENY, Gateway, write};

fn with_shared_log(path: &Path) -> (Gateway, Arc<AuditLog>) {
    let log = AuditLog::open(Destination::Shared(path.into()), &json!({}), Redactor::new(false, [""; 0]));
    let log = Arc::new(log.unwrap());
    (Gateway::with(|options| options.audit = log.clone()), log)
}

fn lock(path: &Path) -> File {
    ic_base::files::try_lock(path).unwrap()
}

#[tokio::test]
async fn a_call_runs_only_once_its_lines_are_written_and_nothing_else_waits() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let (gateway, log) = with_shared_log(&path);

    let holder = lock(&path);
    let [mut approved, mut denied] = ["/data/a", "/data/b"].map(|path| gateway.ask(&write(path, "")));
    let mut answering = pin!(Queue::answer(&gateway.queue, approved.id(), Answer::Approve, "test"));
    assert!(answering.as_mut().now_or_never().is_none());
    Queue::answer(&gateway.queue, denied.id(), DENY, "test").await.unwrap();
    assert_eq!(gateway.queue.pending().len(), 1);
    assert!(approved.wait().now_or_never().is_none());
    drop(holder);
    answering.await.unwrap();
    assert!(matches!(denied.wait().await, Outcome::Denied { .. }));

    let holder = lock(&path);
    assert!(approved.wait().now_or_never().is_none(), "the `spent` line is not written yet");
    drop(holder);
    assert!(matches!(approved.wait().await, Outcome::Approved(_)));

    log.close().unwrap();
    let text = fs::read_to_string(&path).unwrap();
    let events = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take());
    assert_eq!(Vec::from_iter(events), ["start", "opened", "opened", "denied", "approved", "spent", "end"]);
}

#[tokio::test]
async fn a_request_whose_opening_line_fails_late_is_refused_and_cannot_be_approved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let (gateway, log) = with_shared_log(&path);
    let whole = fs::read_to_string(&path).unwrap();

    let holder = lock(&path);
    fs::write(&path, whole.clone() + "not an entry\n").unwrap();
    let mut ticket = gateway.ask(&write("/data/a", ""));
    drop(holder);
    log.record(Kind::Session, &json!({})).wait().unwrap_err();
    fs::write(&path, whole).unwrap();

    let answered = gateway.queue.answer(ticket.id(), Answer::Approve, "test");
    assert!(matches!(answered, Err(AnswerError::Unrecorded(_))));
    assert!(matches!(ticket.wait().await, Outcome::Refused(Refusal::Unrecorded(_))));
    assert!(gateway.queue.pending().is_empty());

    let again = gateway.ask(&write("/data/a", ""));
    gateway.queue.answer(again.id(), Answer::Approve, "test").unwrap();
}
