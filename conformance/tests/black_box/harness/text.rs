//! Checks on the text that a program printed or wrote.

use serde_json::Value;

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text:.4000}");
}

/// The complete lines of a JSON Lines text, whose writer may be in the middle of the last.
pub fn json_lines(text: &str) -> Vec<Value> {
    let complete = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    complete.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}
