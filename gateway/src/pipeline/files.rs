//! The files that a call names, and the arguments that carry their content.

use std::collections::BTreeSet;
use std::io;

use ic_policy::ResolvedValue;

use crate::plain_file;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// As in `content`, `oldText`, `new_string` and `file_text`.
const CONTENT_ENDINGS: [&str; 7] = ["content", "contents", "data", "replacement", "_str", "string", "text"];

pub(super) fn paths(values: &[ResolvedValue]) -> BTreeSet<&str> {
    values.iter().filter(|it| it.role.is_path()).map(|it| it.value.as_str()).collect()
}

pub(super) fn read(path: &str) -> io::Result<Vec<u8>> {
    plain_file::read(path.as_ref(), MAX_FILE_BYTES)
}

pub(super) fn is_content(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    CONTENT_ENDINGS.iter().any(|ending| key.ends_with(ending))
}
