//! The keys of `config.json` that choose an agent, its provider and its model.

use std::collections::BTreeMap;

use super::file::SettingsFile;

#[derive(Debug, Clone)]
pub struct AgentSettings {
    /// The agent for a `start` that names none.
    pub preferred: String,
    choices: BTreeMap<&'static str, String>,
}

impl AgentSettings {
    /// The keys from which an adapter may take its provider or its model.
    pub const CHOICES: [&str; 3] = ["agentModelId", "gooseProvider", "gooseModel"];

    pub fn choice(&self, key: &str) -> Option<&str> {
        self.choices.get(key).map(String::as_str)
    }

    pub(super) fn new(file: &SettingsFile) -> Self {
        let text =
            |key: &Option<String>| Some(key.as_ref()?.trim().to_owned()).filter(|text| !text.is_empty());
        // A model's name with no provider is one of Anthropic's.
        let with_provider =
            |name: String| if name.contains(':') { name } else { format!("anthropic:{name}") };
        let values = [
            text(&file.agent_model_id).map(with_provider),
            text(&file.goose_provider).map(|name| name.to_lowercase()),
            text(&file.goose_model),
        ];
        Self {
            preferred: text(&file.preferred_docker_agent).unwrap_or_else(|| "claude-code".into()),
            choices: Self::CHOICES
                .into_iter()
                .zip(values)
                .filter_map(|(key, value)| Some((key, value?)))
                .collect(),
        }
    }
}
