//! The files that a call names, and the arguments that carry their content.

use std::collections::BTreeSet;
use std::io;

use ic_base::files::read_plain;
use ic_policy::ResolvedValue;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// As in `content`, `oldText`, `new_string` and `file_text`.
const CONTENT_ENDINGS: [&str; 7] = ["content", "contents", "data", "replacement", "_str", "string", "text"];

pub fn paths_among(values: &[ResolvedValue]) -> BTreeSet<&str> {
    values.iter().filter(|it| it.role.is_path()).map(|it| it.value.as_str()).collect()
}

pub fn read_named_file(path: &str) -> io::Result<Vec<u8>> {
    read_plain(path.as_ref(), MAX_FILE_BYTES)
}

pub fn is_content_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    CONTENT_ENDINGS.iter().any(|ending| key.ends_with(ending))
}
