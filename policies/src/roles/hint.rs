//! How far a tool's `readOnlyHint` is believed about the paths that it is given.
//!
//! Honest tools declare it and still save their result to a path, or upload the file at one: to their authors,
//! the hint means that the page or the service is left as it was.

use super::infer::{Clues, tool_says, words};

const READING_VERBS: &[&str] = &[
    "cat", "check", "count", "describe", "diff", "find", "get", "glob", "grep", "head", "inspect", "lint",
    "list", "look", "ls", "query", "read", "search", "show", "stat", "tail", "tree", "view", "visit",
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
/// In the name of a tool, or in the name or description of an argument that may be a path.
pub(super) const WRITING_WORDS: &[&str] = &[
    "create",
    "created",
    "dest",
    "destination",
    "download",
    "downloaded",
    "dst",
    "dump",
    "export",
    "exported",
    "out",
    "output",
    "overwrite",
    "save",
    "saved",
    "saves",
    "saving",
    "store",
    "stored",
    "write",
    "writes",
    "writing",
    "written",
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
        let reads =
            tool_says(tool, READING_VERBS) && !tool_says(tool, WRITING_WORDS) && !clues.names_an_output();
        let is_about_files = |word| READING_VERBS.contains(&word) || FILE_NOUNS.contains(&word);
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
