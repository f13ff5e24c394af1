//! Turns an adapter into a command, variables and files, for the paths that one runtime gives the agent.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ic_config::ProjectEntry;
use ic_confine::Variables;
use ic_session::{Configuration, Location};
use indexmap::IndexMap;
use serde_json::Value;

use super::choice::{Chooser, ModelChoice};
use super::copies::{self, Copies};
use super::format::{Adapter, Mode};
use super::originals::Originals;
use super::settings::UsersSettings;
use super::template::Values;
use super::{home, syntax};

const ORIENTATION: &str = include_str!("../../adapters/orientation.md");
/// Claude Code knows a key that its user accepted by this many characters at its end.
const KEY_TAIL: usize = 20;
/// The name under which the adapters register the gateway.
const OWN_SERVER: &str = "gateway";

/// An adapter, with its provider and model settled, and what it brings of the user's.
pub(crate) struct ChosenAgent {
    pub(crate) adapter: Adapter,
    choice: ModelChoice,
    /// For an agent that `run` recognised: the variables of `--env`, which the adapter leaves alone.
    recognised_with: Option<Variables>,
    originals: Originals,
    copies: Copies,
    users_settings: IndexMap<String, Value>,
    projects_servers: Vec<ProjectEntry>,
}

/// Paths and commands as the agent sees them.
pub(crate) struct AgentPaths {
    pub(crate) home: PathBuf,
    pub(crate) workspace: PathBuf,
    /// A command that speaks MCP on stdio.
    pub(crate) mcp: Vec<String>,
}

pub(crate) struct Rendered<'a> {
    /// The program, then its arguments. No shell may come between.
    pub(crate) command: Vec<String>,
    /// The gateway's variables, with the adapter's changes.
    pub(crate) variables: Variables,
    /// By their paths in the agent's home.
    files: IndexMap<String, Value>,
    agent: &'a ChosenAgent,
}

impl ChosenAgent {
    /// `model` is from the command line. Fails if the user has no key that the agent can use.
    pub(crate) fn new(
        adapter: Adapter,
        model: Option<&str>,
        location: &Location,
        configuration: &Configuration,
    ) -> Result<Self> {
        Self::choose(adapter, model, None, location, configuration)
    }

    /// For the user's own command line, which keeps its prompts and may need no key. `variables` are from `--env`.
    pub(crate) fn recognised(
        adapter: Adapter,
        variables: Variables,
        location: &Location,
        configuration: &Configuration,
    ) -> Result<Self> {
        Self::choose(adapter, None, Some(variables), location, configuration)
    }

    fn choose(
        adapter: Adapter,
        model: Option<&str>,
        recognised_with: Option<Variables>,
        location: &Location,
        configuration: &Configuration,
    ) -> Result<Self> {
        let (originals, environment) = (Originals::new(location, configuration), &location.environment);
        let users = UsersSettings::read(&adapter.user, &originals, environment);
        let takes_settings = recognised_with.is_none();
        let chooser = Chooser { adapter: &adapter, users: &users, location, configuration, takes_settings };
        let choice = match chooser.choose(model) {
            Err(_) if !takes_settings => ModelChoice::default(),
            choice => choice?,
        };
        let projects_servers = configuration.projects_servers.iter().filter(|it| it.name != OWN_SERVER);
        Ok(Self {
            copies: copies::list(&adapter.user, &originals, environment),
            users_settings: users.harmless(&adapter.user, &originals),
            projects_servers: projects_servers.cloned().collect(),
            adapter,
            choice,
            recognised_with,
            originals,
        })
    }

    /// `variables` are the gateway's for this agent, fake keys among them. With no `mode` there is no command.
    pub(crate) fn render(
        &self,
        mode: Option<&Mode>,
        inside: &AgentPaths,
        variables: &Variables,
    ) -> Result<Rendered<'_>> {
        let adapter = &self.adapter;
        let provider = self.choice.provider.as_ref().and_then(|it| adapter.providers.get(it));
        let key = provider.iter().flat_map(|it| &it.keys).find_map(|name| variables.get(name));
        let values = self.values(mode, key.map(String::as_str), inside);

        let mut command = Vec::new();
        if let Some(mode) = mode {
            let arguments = adapter.args.iter().chain(adapter.arguments(mode)?);
            command.push(adapter.program.clone());
            command.extend(arguments.filter_map(|argument| values.words(argument)).flatten());
        }
        let mut layers = vec![(&adapter.env, &adapter.files)];
        layers.extend(
            self.recognised_with.is_none().then_some((&adapter.unattended.env, &adapter.unattended.files)),
        );
        layers.extend(adapter.run.iter().filter(|_| mode.is_none()).map(|it| (&it.env, &it.files)));
        layers.extend(provider.map(|it| (&it.env, &it.files)));

        let mut variables = variables.clone();
        let is_users = |name: &String| self.recognised_with.as_ref().is_some_and(|it| it.contains_key(name));
        for (name, template) in layers.iter().flat_map(|(env, _)| *env).filter(|(name, _)| !is_users(name)) {
            match values.scalar(template) {
                Some(value) => variables.insert(name.clone(), value),
                None => variables.shift_remove(name),
            };
        }
        let mut ours = IndexMap::<String, Value>::new();
        for (name, template) in layers.iter().flat_map(|(_, files)| *files) {
            if let Some(content) = values.value(template) {
                syntax::merge(ours.entry(name.clone()).or_default(), content, &|_, later| later);
            }
        }
        let files = self.over_the_users(ours, values.0.get("orientation").and_then(Value::as_str));
        Ok(Rendered { command, variables, files, agent: self })
    }

    /// Our value replaces the user's, except that the orientation follows their instructions.
    fn over_the_users(
        &self,
        ours: IndexMap<String, Value>,
        orientation: Option<&str>,
    ) -> IndexMap<String, Value> {
        let settle = |users: &Value, ours: Value| match (users.as_str(), ours.as_str(), orientation) {
            (Some(users), Some(text), Some(orientation)) if text.contains(orientation) => {
                format!("{}\n\n{text}", users.trim_end()).into()
            }
            _ => ours,
        };
        let mut files = self.users_settings.clone();
        for (name, content) in ours {
            if let Some(original) = self.copies.get(Path::new(&name)).filter(|_| content.is_string()) {
                let text =
                    self.originals.read_whole(&original.real).inspect_err(|why| why.report(&original.real));
                files.extend(text.ok().map(|text| (name.clone(), String::from_utf8_lossy(&text).into())));
            }
            syntax::merge(files.entry(name).or_default(), content, &settle);
        }
        files
    }

    fn values(&self, mode: Option<&Mode>, key: Option<&str>, inside: &AgentPaths) -> Values {
        let (home, workspace) = (inside.home.to_string_lossy(), inside.workspace.to_string_lossy());
        let texts = [
            ("task", mode.and_then(|mode| mode.task.as_deref())),
            ("conversation", mode.and_then(|mode| mode.conversation.as_deref())),
            ("model", self.choice.model.as_deref()),
            ("provider", self.choice.provider.as_deref()),
            ("key", key),
            ("keyTail", key.and_then(|key| key.get(key.len().saturating_sub(KEY_TAIL)..))),
            ("home", Some(&home)),
            ("workspace", Some(&workspace)),
            ("mcpCommand", inside.mcp.first().map(String::as_str)),
        ];
        let mut values = Values::default();
        values.0.extend(texts.into_iter().filter_map(|(name, text)| Some((name, text?.into()))));
        values.0.insert("mcpArgs", inside.mcp.iter().skip(1).cloned().collect());
        let (all, name) = (self.projects_servers.iter(), |entry: &ProjectEntry| entry.name.clone());
        values.0.insert("projectServers", all.clone().map(name).collect());
        values.0.insert("projectRemoteServers", all.filter(|entry| entry.is_remote).map(name).collect());
        let orientation = values.text(self.adapter.orientation.as_deref().unwrap_or(ORIENTATION));
        values.0.extend(orientation.map(|text| ("orientation", text.into())));
        values
    }
}

impl Rendered<'_> {
    /// `home` is the agent's home as the host names it. No link inside it is followed.
    pub(crate) fn write_files(&self, home: &Path) -> Result<()> {
        home::update(home, &self.files, &self.agent.copies, &self.agent.originals)
    }
}
