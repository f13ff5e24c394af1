//! Which of its conversations an agent is in, as its requests say. `start --resume` goes back to that one.

use hyper::HeaderMap;
use serde_json::Value;

/// Claude Code's, Codex's two and opencode's.
const HEADERS: [&str; 4] = ["x-claude-code-session-id", "session-id", "session_id", "x-session-affinity"];
/// A subagent's requests name a conversation of its own.
const OF_SUBAGENTS: [&str; 2] = ["x-openai-subagent", "x-parent-session-id"];
const MAX_BYTES: usize = 64;

/// The id goes on a command line, so it must be one plain word.
pub(super) fn conversation_in(headers: &HeaderMap) -> Option<&str> {
    let id = HEADERS.iter().find_map(|name| headers.get(*name))?.to_str().ok()?;
    let is_plain = id.len() <= MAX_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && !is_aside(headers)).then_some(id)
}

/// Codex also opens a conversation to write a title, and does not save it.
fn is_aside(headers: &HeaderMap) -> bool {
    let turn = headers.get("x-codex-turn-metadata").and_then(|it| serde_json::from_slice(it.as_bytes()).ok());
    turn.is_some_and(|turn: Value| turn["thread_source"].as_str().is_some_and(|source| source != "user"))
        || OF_SUBAGENTS.iter().any(|name| headers.contains_key(*name))
}
