//! Settles which provider and model an agent uses.

use anyhow::{Result, bail};
use ic_egress::has_model_key;
use ic_session::{Configuration, Location};

use super::format::Adapter;
use super::settings::UsersSettings;

/// The prefixes of IronCurtain's `provider:model`.
const MODEL_PREFIXES: [&str; 3] = ["anthropic", "openai", "google"];
const OPENROUTER: &str = "openrouter";

#[derive(Default)]
pub(super) struct ModelChoice {
    pub(super) provider: Option<String>,
    pub(super) model: Option<String>,
}

pub(super) struct Chooser<'a> {
    pub(super) adapter: &'a Adapter,
    pub(super) users: &'a UsersSettings,
    pub(super) location: &'a Location,
    pub(super) configuration: &'a Configuration,
    /// Whether the gateway's settings for `start` apply.
    pub(super) takes_settings: bool,
}

impl<'a> Chooser<'a> {
    /// `model` is from the command line. Fails if the user has no key that the agent can use.
    pub(super) fn choose(&self, model: Option<&'a str>) -> Result<ModelChoice> {
        let (adapter, name, settings) = (self.adapter, &self.adapter.name, &self.configuration.settings);
        let setting =
            |key: &Option<String>| settings.agents.choice(key.as_ref().filter(|_| self.takes_settings)?);
        let split = |id| self.split_model(id);
        let users_model = |provider| self.users_own(&adapter.user.model, provider).map(split);
        let users_provider =
            self.users_own(&adapter.user.provider, "").or(users_model("").and_then(|it| it.0));
        let is_known = |provider: &&str| adapter.providers.contains_key(*provider);

        let named = (settings.models.openrouter.as_ref().map(|_| OPENROUTER).filter(is_known))
            .or(model.and_then(|id| split(id).0))
            .or(setting(&adapter.provider_setting));
        let all = || adapter.providers.keys().map(String::as_str);
        let has_key = |provider: &&str| is_known(provider) && self.has_key(provider).unwrap_or(false);
        // A key for OpenRouter is no reason to send the agent there.
        let usable = || users_provider.into_iter().chain(all().filter(|it| *it != OPENROUTER)).find(has_key);
        let provider = named.or_else(usable).or(users_provider.filter(is_known)).or(all().next());
        let known = || Vec::from_iter(all()).join(", ");
        if let (None, Some(theirs), Some(used)) = (named, users_provider, provider)
            && theirs != used
        {
            let fix = match adapter.providers.get(theirs).and_then(|entry| entry.keys.first()) {
                Some(key) => format!("set {key}"),
                None => "add it to an adapter of your own".into(),
            };
            tracing::warn!("`{name}` uses {used} here; for your provider `{theirs}`, {fix}");
        }
        let Some(provider) = provider else {
            let model = model.or(setting(&adapter.model_setting).filter(|id| split(id).0.is_none()));
            return Ok(ModelChoice { provider: None, model: model.map(|id| split(id).1.to_owned()) });
        };
        let Some(entry) = adapter.providers.get(provider) else {
            bail!(
                "`{name}` cannot use the provider `{provider}`; choose another agent, or one of: {}",
                known()
            );
        };
        if let (false, Some(first)) = (self.has_key(provider)?, entry.keys.first()) {
            bail!("`{name}` needs a key, and none was found; set {first} in your environment");
        }
        // A model is for the provider that is named with it, whichever is used now.
        let suits = |beside: Option<&'a str>| {
            move |(prefix, _): &(Option<&str>, &str)| prefix.or(beside).is_none_or(|it| it == provider)
        };
        let model = (model.map(split))
            .or(setting(&adapter.model_setting).map(split).filter(suits(setting(&adapter.provider_setting))))
            .or(users_model(provider).filter(suits(users_provider)))
            .map(|(_, model)| model.to_owned());
        Ok(ModelChoice { provider: Some(provider.to_owned()), model: model.or(entry.model.clone()) })
    }

    fn has_key(&self, provider: &str) -> Result<bool> {
        let keys = self.adapter.providers.get(provider).map_or(&[][..], |entry| &entry.keys);
        Ok(keys.is_empty() || has_model_key(self.location, &self.configuration.settings, keys)?)
    }

    /// The first of these keys that the user has set. One in capitals is also a variable, which comes first.
    fn users_own(&self, keys: &[String], provider: &str) -> Option<&'a str> {
        let variables = keys.iter().filter(|key| !key.contains(char::is_lowercase));
        (variables.into_iter().find_map(|name| self.location.environment.get(name)))
            .or_else(|| keys.iter().find_map(|key| self.users.text(&key.replace("{{provider}}", provider))))
    }

    /// A colon is also common inside a model's own name.
    fn split_model(&self, id: &'a str) -> (Option<&'a str>, &'a str) {
        let is_provider = |name| MODEL_PREFIXES.contains(&name) || self.adapter.providers.contains_key(name);
        let own_form = self.adapter.provider_separator.and_then(|separator| id.split_once(separator));
        let parts = id.split_once(':').filter(|(prefix, _)| is_provider(*prefix)).or(own_form);
        parts.map_or((None, id), |(prefix, model)| (Some(prefix), model))
    }
}
