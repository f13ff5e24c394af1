//! What a write or an edit would do to its file, for the approver's diff.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;

use ic_approvals::Preview;
use ic_policy::{ResolvedValue, Role};
use nix::fcntl::OFlag;
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_EDITS: usize = 100;

/// `None` unless the outcome is certain. The arguments are always shown whole.
pub(super) fn of(arguments: &Value, values: &[ResolvedValue]) -> Option<Preview> {
    let mut written = values.iter().filter(|value| value.role == Role::WritePath);
    let path = &written.next().filter(|_| written.next().is_none())?.value;
    let before = read(path).ok()?;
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

/// A missing file is empty. The open cannot block, whatever has been put at that name.
fn read(path: &str) -> io::Result<String> {
    match std::fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
        Ok(found) if found.is_file() && found.len() <= MAX_FILE_BYTES => {}
        _ => return Err(io::ErrorKind::InvalidData.into()),
    }
    let file =
        File::options().read(true).custom_flags((OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW).bits()).open(path)?;
    io::read_to_string(file.take(MAX_FILE_BYTES))
}
