//! Where a provider's key goes, by every name under which the user's programs take that setting.

use std::path::Path;

use ic_base::Document;

use super::Settings;
use crate::{Environment, Problem};

/// A provider's own variable, Goose's, and those of other clients.
const NAMES: [(&str, &str, &[&str]); 4] = [
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_HOST", &["ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"]),
    ("OPENAI_BASE_URL", "OPENAI_HOST", &["OPENAI_API_BASE"]),
    ("GOOGLE_API_BASE_URL", "GOOGLE_HOST", &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"]),
    ("OPENROUTER_BASE_URL", "OPENROUTER_HOST", &["OPENROUTER_API_BASE"]),
];

#[derive(Clone, PartialEq, Eq)]
pub struct BaseUrl {
    /// The name under which the user set it.
    pub setting: String,
    pub url: String,
}

/// The agent whose requests are sent on, with what its own file of settings says about base URLs.
#[derive(Default)]
pub struct AgentUrls {
    is_goose: bool,
    saved: Vec<BaseUrl>,
}

impl AgentUrls {
    /// A file in the workspace is not read: an agent can write it, and the real key goes where it points.
    pub fn read(agent: &str, environment: &Environment, workspace: &Path) -> Result<Self, Problem> {
        let mut urls = Self { is_goose: agent == "goose", saved: Vec::new() };
        let file = match agent {
            "goose" => environment.folder("XDG_CONFIG_HOME", "~/.config").join("goose/config.yaml"),
            "claude-code" => environment.claude_folder().join("settings.json"),
            "codex" => environment.folder("CODEX_HOME", "~/.codex").join("config.toml"),
            _ => return Ok(urls),
        };
        if file.starts_with(workspace) || !file.canonicalize().is_ok_and(|real| !real.starts_with(workspace))
        {
            return Ok(urls);
        }
        let document = Document::load(file)?;
        let text = |at: &[&str]| document.value_at(at)?.as_str().filter(|text| !text.is_empty());
        let mut save = |setting: &str, at: &[&str]| {
            urls.saved.extend(text(at).map(|url| BaseUrl { setting: setting.into(), url: url.into() }));
        };
        match agent {
            "goose" => {
                let hosts = NAMES.map(|(_, goose, _)| goose);
                hosts.into_iter().chain(["OPENAI_BASE_URL", GOOSE_PATH]).for_each(|key| save(key, &[key]));
            }
            "codex" => {
                // A provider with a key of its own says nothing about where OpenAI's goes.
                let chosen = text(&["model_provider"]).unwrap_or("openai");
                if text(&["model_providers", chosen, "env_key"]) == Some("OPENAI_API_KEY") {
                    save("OPENAI_BASE_URL", &["model_providers", chosen, "base_url"]);
                }
                save("OPENAI_BASE_URL", &["openai_base_url"]);
            }
            // Likewise for a URL that is saved beside its own key.
            _ if ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
                .iter()
                .any(|key| text(&["env", key]).is_some())
                || text(&["apiKeyHelper"]).is_some() => {}
            _ => save("ANTHROPIC_BASE_URL", &["env", "ANTHROPIC_BASE_URL"]),
        }
        Ok(urls)
    }

    fn saved(&self, setting: &str) -> Option<&str> {
        self.saved.iter().find(|saved| saved.setting == setting).map(|saved| saved.url.as_str())
    }
}

/// What Goose puts after `OPENAI_HOST`.
const GOOSE_PATH: &str = "OPENAI_BASE_PATH";

impl Settings {
    /// From the environment, else `config.json`, else the agent's own file. Never from `.env`.
    pub fn model_base_url(
        &self,
        variable: &str,
        environment: &Environment,
        agent: &AgentUrls,
    ) -> Option<BaseUrl> {
        let mut names = vec![variable];
        if let Some((_, goose, others)) = NAMES.iter().find(|(own, ..)| *own == variable) {
            names.extend(others.iter().chain([goose]));
        }
        let saved = names.iter().find_map(|name| Some((*name, agent.saved(name)?)));
        // In the environment, Goose's own name wins for Goose.
        names.rotate_right(usize::from(agent.is_goose));
        let (setting, url) = (names.iter().find_map(|name| Some((*name, environment.get(name)?))))
            .or_else(|| Some((variable, self.models.base_urls.get(variable)?.as_str())))
            .or(saved)?;
        let path =
            environment.get(GOOSE_PATH).or(agent.saved(GOOSE_PATH)).filter(|_| setting == "OPENAI_HOST");
        let folder =
            path.and_then(|path| path.strip_suffix("/chat/completions").or(path.strip_suffix("/responses")));
        let url = match folder {
            Some(folder) => format!("{}/{}", url.trim_end_matches('/'), folder.trim_start_matches('/')),
            None => url.to_owned(),
        };
        Some(BaseUrl { setting: setting.to_owned(), url })
    }
}
