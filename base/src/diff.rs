//! The difference between two texts, for a person to read.

use std::time::Duration;

use similar::TextDiff;

/// Once `effort` is spent, the rest of the diff is right but may not be the shortest.
///
/// `similar` is generic, so each crate that called it would hold its own copy of every algorithm.
pub fn line_diff<'a>(old: &'a str, new: &'a str, effort: Duration) -> TextDiff<'a, 'a, str> {
    TextDiff::configure().timeout(effort).diff_lines(old, new)
}
