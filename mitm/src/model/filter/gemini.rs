//! Google's Gemini API.

use serde_json::json;

use super::{Node, Refused, Sieve, URL_NOTE, URL_SOURCE};
use crate::model::json::is_named;

const LOCAL_TOOLS: [&str; 2] = ["functionDeclarations", "computerUse"];
const UPLOADED_FILES: &str = "https://generativelanguage.googleapis.com/v1beta/files/";

pub(super) fn request(root: &mut Node<'_>, sieve: &mut Sieve<'_>) -> Result<(), Refused> {
    sieve.tools(root, keep_tool)?;
    // Cached content brings its own tools.
    sieve.stored(root, "cachedContent")?;
    for list in ["contents", "systemInstruction"] {
        root.each(list, |content| content.each("parts", |item| part(item, sieve)))?;
    }
    // `countTokens` wraps a whole request.
    root.each("generateContentRequest", |inner| request(inner, sieve))
}

/// Each member of an entry is one kind of tool.
fn keep_tool(tool: &mut Node<'_>, sieve: &mut Sieve<'_>) -> Result<bool, Refused> {
    let names = tool.names()?;
    if names.len() > 64 {
        return Err(Refused::malformed("a tool has over 64 keys"));
    }
    for name in &names {
        if !LOCAL_TOOLS.iter().any(|local| is_named(name, local)) && !sieve.allows(name) {
            tool.remove(name)?;
        }
    }
    Ok(names.is_empty() || sieve.keeps(!tool.is_empty()?))
}

fn part(item: &mut Node<'_>, sieve: &mut Sieve<'_>) -> Result<(), Refused> {
    if !keep_file(item, sieve)? {
        *item = Node::from(&json!({"text": URL_NOTE}));
    }
    item.each("functionResponse", |response| response.retain("parts", |inner| keep_file(inner, sieve)))
}

fn keep_file(item: &mut Node<'_>, sieve: &mut Sieve<'_>) -> Result<bool, Refused> {
    let Some(file) = item.get("fileData")? else { return Ok(true) };
    let uri = file.string("fileUri")?.unwrap_or_default();
    let id = uri.strip_prefix(UPLOADED_FILES);
    let is_uploaded =
        id.is_some_and(|id| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
    Ok(is_uploaded || sieve.allows(URL_SOURCE))
}
