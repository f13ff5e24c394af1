//! What a write or an edit would do to its file, for the approver's diff.

use std::io;

use ic_approvals::Preview;
use ic_policy::{ResolvedValue, Role};
use serde_json::Value;

use crate::plain_file;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_EDITS: usize = 100;

/// `None` unless the outcome is certain. The arguments are always shown whole.
pub(super) fn of(arguments: &Value, values: &[ResolvedValue]) -> Option<Preview> {
    let mut written = values.iter().filter(|value| value.role == Role::WritePath);
    let path = &written.next().filter(|_| written.next().is_none())?.value;
    let before = read(path)?;
    let after = match (arguments["content"].as_str(), arguments["edits"].as_array()) {
        (Some(content), None) => content.to_owned(),
        (None, Some(edits)) if edits.len() <= MAX_EDITS => edits.iter().try_fold(before.clone(), apply)?,
        _ => return None,
    };
    Some(Preview { path: path.clone(), before, after })
}

fn apply(text: String, edit: &Value) -> Option<String> {
    let (old, new) = (edit["oldText"].as_str()?, edit["newText"].as_str()?);
    text.contains(old).then(|| text.replacen(old, new, 1))
}

/// A missing file is empty.
fn read(path: &str) -> Option<String> {
    match plain_file::read(path.as_ref(), MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Some(String::new()),
        content => String::from_utf8(content.ok()?).ok(),
    }
}
