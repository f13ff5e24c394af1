//! Verifying, following and showing a log.

use std::fs;
use std::time::{Duration, SystemTime};

use ic_audit::{Tail, newest_session_log, summarize, verify};
use ic_base::text::printable;

use crate::support::LogFile;

#[test]
fn verify_names_the_first_line_that_does_not_follow() {
    let text = LogFile::with_session().text();
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let picked = |order: &[usize]| order.iter().map(|at| lines[*at]).collect::<String>();
    for (changed, want) in [
        (text.replace(r#""n":2"#, r#""n":7"#), "line 4: prevHash does not match"),
        (picked(&[0, 1, 3, 4]), "line 3: seq is 4 where 3 is due"),
        (picked(&[0, 2, 1, 3, 4]), "line 2: seq is 3"),
        (picked(&[0, 1, 1, 2]), "line 3: seq is 2"),
        (picked(&[1, 2, 3, 4]), "line 1: seq is 2"),
        (text.replace(r#""n":2}"#, ""), "line 3: it is not a whole entry"),
        (text.replace(r#""startSeq":1}"#, ""), "line 5: it is not a whole entry"),
        (text.clone() + "hello", "line 6: it is not an audit entry"),
        (text.replace(r#""version":2"#, r#""version":3"#), "line 1: format version 3 is unknown"),
        (String::new(), "line 1: the log has no entries"),
    ] {
        let report = verify(changed.as_bytes()).unwrap();
        assert!(
            !report.ok && !report.closed_cleanly && report.to_string().contains(want),
            "{want}: {report}"
        );
    }
    let cut_short = verify(picked(&[0, 1]).as_bytes()).unwrap();
    assert!(cut_short.ok && !cut_short.closed_cleanly && cut_short.open_sessions == 1);
}

#[test]
fn a_copy_saved_with_a_bom_and_crlf_verifies_and_continues() {
    let file = LogFile::with_session();
    let clean = file.report();
    fs::write(&file.path, format!("\u{feff}{}\r\n", file.text().replace('\n', "\r\n"))).unwrap();
    assert!(file.report().closed_cleanly && file.report().last_hash == clean.last_hash);
    file.share();
    assert!(file.report().ok && file.report().recovered_lines == 0);
}

#[test]
fn an_endless_line_is_refused() {
    assert!(verify(std::io::repeat(b'x')).unwrap().to_string().contains("longer than 128 MiB"));
}

#[test]
fn tail_gives_the_last_finished_lines_then_follows() {
    let file = LogFile::new();
    let long = "b".repeat(20_000);
    fs::write(&file.path, format!("a\n{long}\nc\nhal")).unwrap();
    let drain = |tail: &mut Tail| std::iter::from_fn(|| tail.next_entry().unwrap()).collect::<Vec<_>>();
    assert_eq!(drain(&mut Tail::open(&file.path, usize::MAX).unwrap()), ["a", &long, "c"]);
    assert_eq!(drain(&mut Tail::open(&file.path, 0).unwrap()), [""; 0]);
    let mut tail = Tail::open(&file.path, 2).unwrap();
    assert_eq!(drain(&mut tail), [&long, "c"]);
    file.append("f\nd\n");
    assert_eq!(drain(&mut tail), ["half", "d"]);
    fs::write(&file.path, "rotated\n").unwrap();
    assert_eq!([drain(&mut tail), drain(&mut tail)].concat(), ["rotated"]);
}

#[test]
fn the_newest_session_is_the_last_one_written() {
    let sessions = tempfile::tempdir().unwrap();
    assert_eq!(newest_session_log(&sessions.path().join("none")).unwrap(), None);
    fs::create_dir(sessions.path().join("without-a-log")).unwrap();
    for (id, seconds) in [("a", 1), ("b", 3), ("c", 2)] {
        fs::create_dir(sessions.path().join(id)).unwrap();
        let log = fs::File::create(sessions.path().join(id).join("audit.jsonl")).unwrap();
        log.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    }
    assert_eq!(newest_session_log(sessions.path()).unwrap(), Some(sessions.path().join("b/audit.jsonl")));
}

#[test]
fn summaries_are_one_safe_line() {
    for (line, want) in [
        (
            r#"{"timestamp":"T","kind":"call","serverName":"fs","toolName":"r\u001b[2J\nx\ud83d","durationMs":0,
                "arguments":{"n":1e400},"policyDecision":{"status":"deny","rule":"protected"},
                "result":{"status":"denied","error":"no"},"escalationResult":null}"#,
            r#"T call     deny     [protected] denied 0 ms fs/r\u{1b}[2J\nx� {"n":1e400} - no"#,
        ),
        (
            r#"{"timestamp":"T","kind":"egress","serverName":"git","host":"a.test","port":22,"decision":"allow"}"#,
            "T egress   allow    git -> a.test:22",
        ),
        (
            "{\"seq\":1,\"kind\":\"server\",\"serverName\":\"fs\",\"event\":\"stderr\",\"detail\":\"a\u{202e}\"}",
            r#"server   stderr fs detail="a\u{202e}""#,
        ),
        ("{\"seq\":\u{7}", r#"(not an entry) {"seq":\u{7}"#),
    ] {
        assert_eq!(summarize(line), want);
    }
    let long = format!(r#"{{"kind":"intent","arguments":"{}"}}"#, "é".repeat(1000));
    assert!(summarize(&long).ends_with(&format!(" {}... (2000 bytes)", "é".repeat(160))));
}

#[test]
fn printable_escapes_what_acts_or_hides_and_keeps_every_script() {
    let text = r#"naïve é 日本語 हिन्दी ภาษาไทย עברית 🙂 "C:\dir""#;
    assert_eq!(printable(text), text);
    let hidden = "\0\r\u{1b}\u{7f}\u{9b}\u{a0}\u{ad}\u{61c}\u{200b}\u{200d}\u{2028}\u{202e}\u{2066}\u{3164}\
                  \u{fe0f}\u{feff}\u{e0041}\u{e0100}";
    assert_eq!(printable(hidden), hidden.escape_default().to_string());
}
