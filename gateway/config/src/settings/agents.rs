//! The keys of `config.json` that choose an agent, its provider and its model.

use std::collections::BTreeMap;

use ic_base::Document;

use crate::Problem;

const AGENT_MODEL: &str = "agentModelId";

#[derive(Debug, Clone)]
pub struct AgentSettings {
    /// The agent for a `start` that names none.
    pub preferred: String,
    choices: BTreeMap<&'static str, String>,
}

impl AgentSettings {
    /// The keys from which an adapter may take its provider or its model.
    pub const CHOICES: [&str; 3] = [AGENT_MODEL, "gooseProvider", "gooseModel"];

    pub fn choice(&self, key: &str) -> Option<&str> {
        self.choices.get(key).map(String::as_str)
    }

    pub(super) fn read(document: &Document) -> Result<Self, Problem> {
        let text = |key| -> Result<_, Problem> {
            Ok(document
                .deserialize_at::<Option<&str>>(&[key])?
                .map(str::trim)
                .filter(|text| !text.is_empty()))
        };
        let mut choices = BTreeMap::new();
        for key in Self::CHOICES {
            let Some(value) = text(key)? else { continue };
            let value = match key {
                // A bare name here is one of Anthropic's.
                AGENT_MODEL if !value.contains(':') => format!("anthropic:{value}"),
                "gooseProvider" => value.to_lowercase(),
                _ => value.to_owned(),
            };
            choices.insert(key, value);
        }
        Ok(Self { preferred: text("preferredDockerAgent")?.unwrap_or("claude-code").to_owned(), choices })
    }
}
