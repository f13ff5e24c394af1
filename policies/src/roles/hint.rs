//! How far a tool's `readOnlyHint` is believed about the paths that it is given. Honest tools declare it and still
//! save their result to a path, or upload a file: to their authors, the hint only means that the page or the service
//! is left as it was.
//!
//! Honest tools declare it and still save their result to a path, or upload the file at one: to their authors,
//! the hint means that the page or the service is left as it was.

use super::infer::{Clues, WRITING_WORDS, tool_says, words};

/// With a word for files, these can only mean reading the local disk.
const LOCAL_READING_VERBS: &[&str] =
    &["cat", "glob", "grep", "head", "list", "ls", "read", "stat", "tail", "tree"];
/// These suggest reading too, but `check_file` may upload its file and `get_file` may download to it.
const OTHER_READING_VERBS: &[&str] = &[
    "check", "count", "describe", "diff", "find", "get", "inspect", "lint", "look", "query", "search",
    "show", "view", "visit",
];
const FILE_NOUNS: &[&str] = &[
    "content",
    "contents",
    "dir",
    "directories",
    "directory",
    "file",
    "files",
    "folder",
    "folders",
    "info",
    "lines",
    "media",
    "multiple",
    "text",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PathUse {
    /// The tool is named for reading files, as `read_file` is.
    Read,
    /// It is named for reading something. Guards still see each path as one that is written.
    LikelyRead,
    Written,
    /// The server can reach other machines, so a call with a path is not understood.
    Sent,
}

impl PathUse {
    pub(super) fn of(tool: &str, clues: &Clues, has_network: bool) -> Self {
        let has_reading_verb = tool_says(tool, LOCAL_READING_VERBS) || tool_says(tool, OTHER_READING_VERBS);
        let reads = has_reading_verb && !tool_says(tool, WRITING_WORDS) && !clues.names_an_output();
        let is_about_files = |word| LOCAL_READING_VERBS.contains(&word) || FILE_NOUNS.contains(&word);
        let name = words(tool);
        let names_files = tool_says(tool, FILE_NOUNS) && name.split_whitespace().all(is_about_files);
        match (reads, has_network) {
            (true, _) if names_files => Self::Read,
            (true, false) => Self::LikelyRead,
            (false, false) => Self::Written,
            (_, true) => Self::Sent,
        }
    }
}
