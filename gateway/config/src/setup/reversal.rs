//! Takes a setup back out of a client's file that has changed since, and keeps those changes.
//!
//! Claude Code and Goose rewrite their files whenever they run, so this is the usual case for them.

use ic_documents::{Document, Format};
use serde_json::{Value, json};

use super::clients::ClientKind;
use super::edit::Editor;
use crate::{Problem, Source};

/// `current`, with the servers that setup `moved` and the gateway's entry as they are in `backup`.
pub(super) fn reverse(
    client: ClientKind,
    entry_name: &str,
    moved: &[Vec<String>],
    backup: Source,
    current: Source,
) -> Result<Source, Problem> {
    let format = Format::of(current.path());
    let backup = Document::from_source(backup, format)?;
    let mut file = Editor::of(Document::from_source(current, format)?);
    for at in moved {
        let at: Vec<_> = at.iter().map(String::as_str).collect();
        // A server that has been given this name since is the user's later word.
        if let (None, Some(server)) = (file.value_at(&at), backup.value_at(&at)) {
            file.set(&at, server.clone())?;
        }
    }

    let root = client.dialect().root(&backup);
    let entry = [root, &[entry_name]].concat();
    match backup.value_at(&entry) {
        Some(earlier) => file.set(&entry, earlier.clone())?,
        None if file.value_at(&entry).is_some() => file.remove(&entry)?,
        None => {}
    }

    let (allowed, name) = (["mcp", "allowed"], json!(entry_name));
    let list = |value: Option<&Value>| value.and_then(Value::as_array).cloned().unwrap_or_default();
    let others: Vec<_> = list(file.value_at(&allowed)).into_iter().filter(|other| *other != name).collect();
    // An empty list would allow every server.
    if !others.is_empty() && !list(backup.value_at(&allowed)).contains(&name) {
        file.set(&allowed, json!(others))?;
    }
    Ok(file.into_rewrite().after)
}
