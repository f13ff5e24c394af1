//! What the approver sees of text that an agent chose.

use ic_approvals::view::{self, Style};
use ic_approvals::{Category, Preview, Request};
use serde_json::json;

use crate::support::{Gateway, call, write};

const HOSTILE: &str = "a\x1b[2Jb\rc\x08d\u{9b}e\u{202e}f\u{200b}g\u{2028}h\u{e0041}i";
const ESCAPED: &str = r"a\u{1b}[2Jb\rc\u{8}d\u{9b}e\u{202e}f\u{200b}g\u{2028}h\u{e0041}i";

fn shown(request: &Request) -> Vec<view::Line> {
    view::details(Gateway::start().ask(request).pending())
}

#[tokio::test]
async fn no_field_carries_a_control_or_an_invisible_character_to_the_screen() {
    let text = || HOSTILE.to_owned();
    let arguments = json!({HOSTILE: [HOSTILE], "content": format!("{HOSTILE}\n{HOSTILE}")});
    let request = Request {
        principal: text(),
        server: text(),
        reason: format!("{HOSTILE}\n"),
        rule: text(),
        notes: vec![text()],
        preview: Some(Preview::of_change(HOSTILE, None, Some(HOSTILE.as_bytes()))),
        ..call(HOSTILE, arguments, &[(HOSTILE, HOSTILE, Category::Path)])
    };
    let ticket = Gateway::start().ask(&request);
    let lines = view::details(ticket.pending())
        .into_iter()
        .chain(ticket.pending().scopes.iter().flat_map(view::scope));
    let screen: String =
        lines.map(|line| line.to_string()).chain([view::title(&request), view::subject(&request)]).collect();
    assert!(screen.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{screen:?}");
    assert!(screen.contains(&format!("    | {ESCAPED}")));
}

#[tokio::test]
async fn long_text_is_complete_and_comes_after_the_options() {
    for content in
        ["line\n".repeat(500) + "END", "line\n".repeat(50_000) + "END", "x".repeat(100_000) + "END"]
    {
        let lines = shown(&call("write", json!({"content": content, "force": true}), &[]));
        assert!(lines.iter().any(|line| line.text.contains("END")));
        assert!(lines.iter().take(6).any(|line| line.label == "force" && line.text == "true"));
    }
}

fn changes(preview: &Preview) -> String {
    let lines =
        view::changes(preview).into_iter().filter(|line| !matches!(line.style, Style::Field | Style::Hunk));
    lines.map(|line| format!("{line}\n")).collect()
}

#[test]
fn a_change_is_shown_as_a_diff_or_says_what_is_lost() {
    let shown = |old: &[u8], new: &[u8]| changes(&Preview::of_change("/data/a", Some(old), Some(new)));
    assert_eq!(shown(b"one\ntwo\n", b"one\n2\n"), "    one\n  - two\n  + 2\n");
    let large = |middle: &str| format!("{0}{middle}\n{0}", "x\n".repeat(300_000)).into_bytes();
    assert_eq!(shown(&large("old"), &large("new")), format!("{0}  - old\n  + new\n{0}", "    x\n".repeat(3)));
    for (old, new, parts) in [
        (&large("old")[..], &b"new"[..], ["(1200004 bytes) is replaced", "+ new"]),
        (b"", &large("new"), ["only the first 8192 are shown", "+ x"]),
        (b"caf\xe9\n", "café\n".as_bytes(), ["is not UTF-8", "- caf\\xe9\n  + café"]),
        (b"\0\x01", b"new", ["(2 bytes) is replaced", "+ new"]),
        (b"old", b"run me\n\0", ["(3 bytes) is replaced", "+ run me"]),
    ] {
        let shown = shown(old, new);
        assert!(parts.iter().all(|part| shown.contains(part)), "{shown:.400}");
    }
    assert_eq!(
        changes(&Preview::of_change("/data/a", Some(b"x\n"), None)),
        "  ! The file is deleted.\n  - x\n"
    );
}

#[test]
fn files_past_the_limits_are_still_accounted_for() {
    let file = |content: &[u8]| Preview::of_change("/data/a", None, Some(content));
    let mut preview = file(&vec![b'x'; (1 << 20) - 1]);
    preview.add(file(b"y"));
    preview.add(file(b"z"));
    assert!(
        changes(&preview)
            .ends_with("+ y\n  ! This file changes too, but there is no room left to show how.\n")
    );
    let mut preview = file(b"");
    (0..1001).for_each(|_| preview.add(file(b"")));
    assert_eq!(changes(&preview), "  ! Further files, not listed here: 1.\n");
}

#[tokio::test]
async fn changes_to_different_bytes_are_different_requests() {
    let change = |new: &[u8]| Request {
        preview: Some(Preview::of_change("/data/a", None, Some(new))),
        ..write("/data/a", "")
    };
    let gateway = Gateway::start();
    let tickets = [b"1", b"1", b"2"].map(|new| gateway.ask(&change(new)));
    assert!(tickets[0].id() == tickets[1].id() && tickets[0].id() != tickets[2].id());
    assert!(tickets.iter().all(ic_approvals::Ticket::is_open));
}
