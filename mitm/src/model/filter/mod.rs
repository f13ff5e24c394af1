//! Takes out of a request whatever would make the provider act on the world, or bill without saying so.

mod anthropic;
mod gemini;
mod openai;
mod openrouter;

use std::collections::BTreeSet;

use bytes::Bytes;
use hyper::StatusCode;
use serde_json::json;

pub use self::openrouter::Routing;
use super::json::Node;
use super::matches;
use super::provider::Wire;
use super::refusal::Refused;

const MAX_NAME_BYTES: usize = 200;
const MAX_REMOVED_NAMES: usize = 16;
/// The name of any content that the provider would download.
const URL_SOURCE: &str = "url_source";
const URL_NOTE: &str = "[ic-gateway removed a link that the provider would have fetched]";

#[derive(Debug)]
pub(super) struct Filtered {
    pub(super) body: Bytes,
    pub(super) model: Option<String>,
    pub(super) removed: BTreeSet<String>,
    /// We asked for a usage event that the client does not expect.
    pub(super) added_usage_event: bool,
}

/// `allowed` holds patterns for the names that may stay.
pub(super) fn filter(
    wire: Wire,
    body: &Bytes,
    allowed: &[String],
    routing: Option<&Routing>,
) -> Result<Filtered, Refused> {
    let mut root = Node::parse(body)?;
    let mut sieve = Sieve { allowed, removed: BTreeSet::new(), has_tools: false };
    if root.flag("background")? {
        let reason = "background mode is refused, because its cost cannot be measured";
        return Err(Refused::new("unmetered", StatusCode::BAD_REQUEST, reason));
    }
    let mut added_usage_event = false;
    match wire {
        Wire::Messages => anthropic::messages(&mut root, &mut sieve)?,
        Wire::Responses => openai::responses(&mut root, &mut sieve)?,
        Wire::ChatCompletions => {
            openai::chat(&mut root, &mut sieve)?;
            added_usage_event = openai::ask_for_usage(&mut root)?;
        }
        Wire::Gemini => gemini::request(&mut root, &mut sieve)?,
    }
    // Any provider's base URL may lead to OpenRouter.
    openrouter::additions(&mut root, &mut sieve)?;
    // With no tool left, the request was made for the one that is gone, and its sender would take the
    // model's own words for that tool's result.
    if let Some(name) = sieve.removed.iter().find(|name| *name != URL_SOURCE && !sieve.has_tools) {
        return Err(needs(name));
    }
    if let Some(routing) = routing {
        routing.apply(&mut root)?;
    }
    let model = root.string("model")?;
    if model.as_deref().is_some_and(|model| !is_name(model)) {
        return Err(Refused::malformed("`model` is not a model's name"));
    }
    let mut text = String::with_capacity(body.len());
    root.write(&mut text);
    let body = if text.as_bytes() == body.trim_ascii() { body.clone() } else { text.into() };
    Ok(Filtered { body, model, removed: sieve.removed, added_usage_event })
}

/// Only such text goes from a request into the log.
pub(super) fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// The refusal of a request that makes no sense without the provider-side feature `name`.
fn needs(name: &str) -> Refused {
    let name = if is_name(name) { name } else { "*" };
    let reason = format!(
        "nothing was searched, fetched or run: the request depends on the provider's own `{name}`, which \
         would go round the policy; the user may add \"{name}\" to allowProviderTools in config.json"
    );
    Refused::new("provider-tool", StatusCode::BAD_REQUEST, reason)
}

struct Sieve<'a> {
    allowed: &'a [String],
    removed: BTreeSet<String>,
    /// Whether the model is still offered a tool.
    has_tools: bool,
}

impl Sieve<'_> {
    /// Whether the user allows the provider-side feature `name`. If not, notes that it is removed.
    fn allows(&mut self, name: &str) -> bool {
        let allowed = self.allowed.iter().any(|pattern| matches(pattern, name));
        if !allowed && self.removed.len() < MAX_REMOVED_NAMES {
            self.removed.insert(if is_name(name) { name } else { "other" }.to_owned());
        }
        allowed
    }

    fn members(&mut self, object: &mut Node<'_>, names: &[&str]) -> Result<(), Refused> {
        for name in names {
            if object.get(name)?.is_some() && !self.allows(name) {
                object.remove(name)?;
            }
        }
        Ok(())
    }

    /// For a member that stands for stored instructions and tools, without which the answer would be wrong.
    fn stored(&mut self, object: &mut Node<'_>, name: &str) -> Result<(), Refused> {
        if object.get(name)?.is_some() && !self.allows(name) { Err(needs(name)) } else { Ok(()) }
    }

    /// Notes the verdict on one tool, and passes it on.
    fn keeps(&mut self, is_kept: bool) -> bool {
        self.has_tools |= is_kept;
        is_kept
    }

    /// Filters the request's `tools`, and refuses one that makes the model use a tool that is gone.
    fn tools(
        &mut self,
        root: &mut Node<'_>,
        keep: fn(&mut Node<'_>, &mut Self) -> Result<bool, Refused>,
    ) -> Result<(), Refused> {
        let mut gone = Vec::new();
        root.retain("tools", |tool| {
            let kept = keep(tool, self)?;
            if !kept {
                gone.push((tool.string("type")?, tool.string("name")?));
            }
            Ok(kept)
        })?;
        if gone.is_empty() {
            return Ok(());
        }
        let none_left = root.get("tools")?.map_or(Ok(true), Node::is_empty)?;
        let chosen = match root.get("tool_choice")? {
            Some(choice) => [choice.string("type")?, choice.string("name")?],
            None => [None, None],
        };
        let is_chosen = |word: &Option<String>| word.is_some() && chosen.contains(word);
        if let Some((kind, _)) = gone.iter().find(|(kind, name)| is_chosen(kind) || is_chosen(name)) {
            return Err(needs(kind.as_deref().unwrap_or("untyped")));
        }
        // A provider rejects an empty list. Tools that the conversation defines may remain.
        if none_left {
            root.remove("tool_choice")?;
            root.remove("tools")?;
            root.remove("parallel_tool_calls")?;
        }
        Ok(())
    }
}

/// Stands in for a part, so that its message stays valid and the model knows what happened.
fn note(kind: &str, text: &str) -> Node<'static> {
    Node::from(&json!({"type": kind, "text": text}))
}

#[cfg(test)]
mod tests;
