//! Turns an adapter into a command, variables and files, for the paths that one runtime gives the agent.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ic_confine::Variables;
use ic_egress::has_model_key;
use ic_session::{Configuration, Location};
use indexmap::IndexMap;
use serde_json::Value;

use super::format::{Adapter, Mode, Provider};
use super::home;
use super::template::Values;

const ORIENTATION: &str = include_str!("../../adapters/orientation.md");
/// Claude Code knows a key that its user accepted by this many characters at its end.
const KEY_TAIL: usize = 20;
/// The prefixes of IronCurtain's `provider:model`.
const MODEL_PREFIXES: [&str; 3] = ["anthropic", "openai", "google"];

/// An adapter, with its provider and model settled.
pub(crate) struct ChosenAgent {
    pub(crate) adapter: Adapter,
    provider: Option<String>,
    model: Option<String>,
}

/// Paths and commands as the agent sees them.
pub(crate) struct AgentPaths {
    pub(crate) home: PathBuf,
    pub(crate) workspace: PathBuf,
    /// A command that speaks MCP on stdio.
    pub(crate) mcp: Vec<String>,
}

pub(crate) struct Rendered {
    /// The program, then its arguments. No shell may come between.
    pub(crate) command: Vec<String>,
    /// The gateway's variables, with the adapter's changes.
    pub(crate) variables: Variables,
    /// By their paths in the agent's home.
    files: IndexMap<String, Value>,
}

impl ChosenAgent {
    /// `model` is from the command line. Fails if the user has no key that the agent can use.
    pub(crate) fn new(
        adapter: Adapter,
        model: Option<&str>,
        location: &Location,
        configuration: &Configuration,
    ) -> Result<Self> {
        let (name, settings) = (&adapter.name, &configuration.settings);
        let setting = |key: &Option<String>| settings.agents.choice(key.as_ref()?);
        let split = |id| split_model(&adapter, id);
        let routed = settings.models.openrouter.as_ref().map(|_| "openrouter");
        let provider = (routed.filter(|it| adapter.providers.contains_key(*it)))
            .or(model.and_then(|id| split(id).0))
            .or(setting(&adapter.provider_setting))
            .or(adapter.providers.keys().next().map(String::as_str));
        let entry = provider.and_then(|provider| adapter.providers.get(provider));
        if let (Some(provider), None) = (provider, entry) {
            let known = Vec::from_iter(adapter.providers.keys().map(String::as_str)).join(", ");
            bail!("`{name}` cannot use the provider `{provider}`; choose another agent, or one of: {known}");
        }
        if let Some(keys @ [first, ..]) = entry.map(|entry| entry.keys.as_slice())
            && !has_model_key(location, settings, keys)?
        {
            bail!("`{name}` needs a key, and none was found; set {first} in your environment");
        }
        // A setting's model is for the provider that the settings name, whichever is used now.
        let suits = |(prefix, _): &(Option<&str>, &str)| {
            prefix.or(setting(&adapter.provider_setting)).is_none_or(|it| Some(it) == provider)
        };
        let model = (model.map(split).or(setting(&adapter.model_setting).map(split).filter(suits)))
            .map(|(_, model)| model.to_owned())
            .or(entry.and_then(|entry| entry.model.clone()));
        Ok(Self { provider: provider.map(str::to_owned), model, adapter })
    }

    /// `variables` are the gateway's for this agent, fake keys among them. With no `mode` there is no command.
    pub(crate) fn render(
        &self,
        mode: Option<&Mode>,
        inside: &AgentPaths,
        variables: &Variables,
    ) -> Result<Rendered> {
        let (adapter, no_provider) = (&self.adapter, Provider::default());
        let provider =
            self.provider.as_ref().and_then(|it| adapter.providers.get(it)).unwrap_or(&no_provider);
        let key = provider.keys.iter().find_map(|name| variables.get(name));
        let values = self.values(mode.and_then(|mode| mode.task.as_deref()), key.map(String::as_str), inside);

        let mut command = Vec::new();
        if let Some(mode) = mode {
            let arguments = adapter.args.iter().chain(adapter.arguments(mode)?);
            command.push(adapter.program.clone());
            command.extend(arguments.filter_map(|argument| values.words(argument)).flatten());
        }
        let mut variables = variables.clone();
        for (name, template) in adapter.env.iter().chain(&provider.env) {
            match values.scalar(template) {
                Some(value) => variables.insert(name.clone(), value),
                None => variables.shift_remove(name),
            };
        }
        let mut files = IndexMap::<String, Value>::new();
        for (name, template) in adapter.files.iter().chain(&provider.files) {
            match (files.get_mut(name), values.value(template)) {
                (Some(Value::Object(keys)), Some(Value::Object(more))) => keys.extend(more),
                (_, content) => files.extend(content.map(|content| (name.clone(), content))),
            }
        }
        Ok(Rendered { command, variables, files })
    }

    fn values(&self, task: Option<&str>, key: Option<&str>, inside: &AgentPaths) -> Values {
        let (home, workspace) = (inside.home.to_string_lossy(), inside.workspace.to_string_lossy());
        let texts = [
            ("task", task),
            ("model", self.model.as_deref()),
            ("provider", self.provider.as_deref()),
            ("key", key),
            ("keyTail", key.and_then(|key| key.get(key.len().saturating_sub(KEY_TAIL)..))),
            ("home", Some(&home)),
            ("workspace", Some(&workspace)),
            ("mcpCommand", inside.mcp.first().map(String::as_str)),
        ];
        let mut values = Values::default();
        values.0.extend(texts.into_iter().filter_map(|(name, text)| Some((name, text?.into()))));
        values.0.insert("mcpArgs", inside.mcp.iter().skip(1).cloned().collect());
        let orientation = values.text(self.adapter.orientation.as_deref().unwrap_or(ORIENTATION));
        values.0.extend(orientation.map(|text| ("orientation", text.into())));
        values
    }
}

/// A colon is also common inside a model's own name.
fn split_model<'a>(adapter: &Adapter, id: &'a str) -> (Option<&'a str>, &'a str) {
    let is_provider = |name| MODEL_PREFIXES.contains(&name) || adapter.providers.contains_key(name);
    let parts = id.split_once(':').filter(|(prefix, _)| is_provider(*prefix));
    parts.map_or((None, id), |(prefix, model)| (Some(prefix), model))
}

impl Rendered {
    /// `home` is the agent's home as the host names it. No link inside it is followed.
    pub(crate) fn write_files(&self, home: &Path) -> Result<()> {
        self.files.iter().try_for_each(|(name, content)| {
            home::write(home, name.as_ref(), content).with_context(|| {
                format!("cannot write {}; remove what is in its way", home.join(name).display())
            })
        })
    }
}
