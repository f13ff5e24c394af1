//! Fills a list, from what a model knows or from look-ups that it asks for.

use ic_model::text::{clipped, hash, shown};
use ic_model::{BadAnswer, Question};
use ic_policy::Host;
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Compiler;
use crate::artefacts::{List, ListDefinition, ListKind};
use crate::error::{Error, Result};
use crate::prompts::{LIST, LOOK_UP};
use crate::text::now;

const MAX_VALUES: usize = 2000;
const MAX_VALUE_BYTES: usize = 254;
const MAX_CALLS: usize = 5;
const MAX_RESULT_CHARS: usize = 32_000;
/// Under a country's domain, these are registries and not sites.
const SECOND_LEVELS: [&str; 9] = ["ac", "co", "com", "edu", "gov", "ne", "net", "or", "org"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
enum Answer {
    Values(Vec<Value>),
    #[serde(rename_all = "camelCase")]
    Call {
        tool_name: String,
        #[serde(default)]
        arguments: Map<String, Value>,
    },
}

impl ListDefinition {
    /// A hash of what belongs in the list, whichever model fills it.
    pub(crate) fn hash(&self) -> String {
        hash(&[
            &json!([self.kind, self.generation_prompt, self.requires_mcp, self.mcp_server_hint]).to_string()
        ])
    }
}

impl Compiler<'_> {
    /// The list with its values up to date and a person's edits as they were. `fresh` fills it whatever is stored.
    pub(crate) async fn fill(
        &self,
        definition: &ListDefinition,
        stored: Option<&List>,
        fresh: bool,
    ) -> Result<List> {
        let subject = shown(format_args!("list {}", definition.name));
        if let Some(same) = stored.filter(|list| !fresh && list.input_hash == definition.hash()) {
            return Ok(same.clone());
        }
        let question = |instructions| {
            let about =
                json!({"type": definition.kind, "members": clipped(&definition.generation_prompt, 2000)});
            Question::new(subject.clone(), instructions).data("list", &about).fresh(fresh)
        };
        let given = if definition.requires_mcp {
            match (self.look_up(definition, || question(LOOK_UP)).await?, stored) {
                (Some(values), _) => values,
                (None, Some(stored)) => {
                    tracing::warn!("{subject}: its server is not running, so it keeps its values");
                    return Ok(stored.clone());
                }
                // Left empty, it would switch off any rule that restricts by it.
                (None, None) => {
                    let fix = "pass --config with that server, and leave out --no-mcp";
                    return Err(Error::Usage(format!(
                        "{subject} must be looked up in a running server; {fix}"
                    )));
                }
            }
        } else {
            let check = |answer| match answer {
                Answer::Values(values) if !values.is_empty() => check_values(values, definition.kind),
                _ => Err("there are no values".into()),
            };
            self.model.ask(&question(LIST), check).await?
        };

        let mut list = stored.cloned().unwrap_or_default();
        let mut values = IndexSet::new();
        for value in given {
            match value.as_str().and_then(|text| tidy_value(text, definition.kind)) {
                // The `*.` form covers the host itself, and so would undo its removal.
                Some(host)
                    if definition.kind == ListKind::Domains && !list.manual_removals.contains(&host) =>
                {
                    let below = format!("*.{host}");
                    values.extend([host, below]);
                }
                Some(value) => drop(values.insert(value)),
                None => tracing::warn!("{subject}: dropped the malformed value {}", shown(value)),
            }
        }
        tracing::info!("{subject}: {} values", values.len());
        if !values.iter().eq(&list.values) {
            list.resolved_at = now();
        }
        Ok(List { values: values.into_iter().collect(), input_hash: definition.hash(), ..list })
    }

    /// `None` if the list's server is not running.
    async fn look_up(
        &self,
        definition: &ListDefinition,
        question: impl Fn() -> Question,
    ) -> Result<Option<Vec<Value>>> {
        let server = definition.mcp_server_hint.as_deref().unwrap_or_default();
        let Some((servers, tools)) = self.look_ups.and_then(|it| Some((it, it.tools(server)?))) else {
            return Ok(None);
        };
        let tools: Value = tools.iter().filter(|it| it.fault().is_none()).map(|it| it.described()).collect();
        let (mut results, mut has_read) = (Vec::new(), false);
        loop {
            let calls_left = MAX_CALLS - results.len();
            if calls_left == 0 && !has_read {
                let (name, last) = (shown(&definition.name), shown(json!(results.last())));
                return Err(Error::Failed(format!(
                    "list {name}: all {MAX_CALLS} look-ups failed; the last: {last}"
                )));
            }
            let question = question().data("tools", &tools).data("results", &json!(results));
            let check = |answer| match answer {
                Answer::Call { .. } if calls_left == 0 => Err("no calls are left, so give the values".into()),
                Answer::Values(_) if !has_read => {
                    Err("no look-up has succeeded, so there are no values yet".into())
                }
                Answer::Values(values) => check_values(values, definition.kind).map(Answer::Values),
                call => Ok(call),
            };
            let (tool, arguments) =
                match self.model.ask(&question.data("callsLeft", &json!(calls_left)), check).await? {
                    Answer::Values(values) => return Ok(Some(values)),
                    Answer::Call { tool_name, arguments } => (tool_name, Value::Object(arguments)),
                };
            let outcome = servers.call(server, &tool, &arguments).await;
            has_read |= outcome.is_ok();
            let (key, text) = outcome.map_or_else(|failed| ("error", failed.0), |text| ("result", text));
            tracing::info!("{}", shown(format_args!("list {}: {key} from {server} {tool}", definition.name)));
            let call = clipped(&format!("{tool} {arguments}"), 2000);
            results.push(json!({"call": call, key: clipped(&text, MAX_RESULT_CHARS)}));
        }
    }
}

fn check_values(values: Vec<Value>, kind: ListKind) -> Result<Vec<Value>, BadAnswer> {
    let is_usable = |value: &Value| value.as_str().and_then(|text| tidy_value(text, kind)).is_some();
    if values.len() > MAX_VALUES {
        Err(BadAnswer(format!("there are more than {MAX_VALUES} values")))
    } else if !values.is_empty() && !values.iter().any(is_usable) {
        Err(BadAnswer(format!("no value is of the type {}", json!(kind))))
    } else {
        Ok(values)
    }
}

/// `None` if the value is malformed, or would cover a whole registry or an address.
pub(crate) fn tidy_value(text: &str, kind: ListKind) -> Option<String> {
    let text = text.trim();
    let is_word = |text: &str| !text.is_empty() && shown(text) == text && !text.contains([' ', '*', ',']);
    let site = |text: &str| {
        let host = Host::fold(text).filter(|host| host.ip().is_none())?.to_string();
        let (front, top) = host.rsplit_once('.')?;
        (top != "localhost" && !(top.len() == 2 && SECOND_LEVELS.contains(&front))).then_some(host)
    };
    let tidy = match kind {
        ListKind::Domains => site(text.strip_prefix("*.").unwrap_or(text)),
        ListKind::Emails => {
            let (user, host) = text.split_once('@')?;
            (is_word(user) && !user.contains(['<', '"']) && site(host).is_some())
                .then(|| text.to_ascii_lowercase())
        }
        ListKind::Identifiers => (is_word(text) && !text.starts_with('@')).then(|| text.to_owned()),
    };
    tidy.filter(|value| value.len() <= MAX_VALUE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_well_formed_values_are_kept() {
        let hosts =
            ["*", "*.com", "co.uk", "10.0.0.1", "a.localhost", "https://a.example", "a.example/b", ""];
        for (kind, good, tidy, bad) in [
            (ListKind::Domains, " *.BBC.co.uk. ", "bbc.co.uk", &hosts[..]),
            (
                ListKind::Emails,
                "Ada@A.example",
                "ada@a.example",
                &["ada", "*@a.example", "A <a@a.example>", "a@b@c.d"],
            ),
            (ListKind::Identifiers, "Acme/x", "Acme/x", &["@list", "a b", "*", "a\u{1b}[0m", "a\u{202e}"]),
        ] {
            assert_eq!(tidy_value(good, kind).as_deref(), Some(tidy));
            bad.iter().for_each(|text| assert_eq!(tidy_value(text, kind), None, "{text}"));
        }
    }
}
