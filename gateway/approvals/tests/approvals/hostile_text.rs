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
        preview: Some(Preview { path: text(), before: String::new(), after: text() }),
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

#[tokio::test]
async fn an_edit_is_shown_as_a_diff_or_says_why_not() {
    let edit = |before: &str| Request {
        preview: Some(Preview { path: "/data/a".into(), before: before.into(), after: "one\n2\n".into() }),
        ..write("/data/a", "one\n2\n")
    };
    let of_styles = |request: &Request, styles: &[Style]| {
        shown(request)
            .iter()
            .filter(|line| styles.contains(&line.style))
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    let styles = [Style::Context, Style::Added, Style::Removed, Style::Warning];
    assert_eq!(of_styles(&edit("one\ntwo\n"), &styles), ["    one", "  - two", "  + 2"]);
    assert_eq!(
        of_styles(&edit(&"x".repeat(2 << 20)), &styles),
        ["  ! The file is too large for a diff. The arguments are complete."]
    );
}
