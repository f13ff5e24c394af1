//! The one entry that stands for all the moved servers in a client's file.
//!
//! Most clients start a server with few of the user's variables, and some hold secrets of their own.
//! So the entry asks the client for whatever the moved servers asked for.

use std::time::Duration;

use ic_config::LoadContext;
use ic_config::entries::{LoadedServer, input_variable};
use ic_config::storage::HOME_VARIABLE;
use serde_json::{Map, Value, json};

use crate::clients::{ClientKind, Location};

pub(crate) struct GatewayEntry {
    client: ClientKind,
    keys: Map<String, Value>,
}

impl GatewayEntry {
    /// Starts from the entry of an earlier setup, if any, so that the user's changes to it survive.
    pub(crate) fn new(location: &Location, existing: Option<&Value>, context: &LoadContext<'_>) -> Self {
        let client = location.client;
        let mut entry =
            Self { client, keys: existing.and_then(Value::as_object).cloned().unwrap_or_default() };
        if matches!(client, ClientKind::ClaudeCode | ClientKind::VsCode | ClientKind::Goose) {
            entry.keys.insert("type".into(), json!("stdio"));
        }
        let command = if client == ClientKind::Goose { "cmd" } else { "command" };
        entry.keys.insert(command.into(), json!(context.own_executable.to_string_lossy()));
        entry.keys.entry("args").or_insert(json!([]));
        if let Some(project) = &location.project {
            entry.set_flag("--workspace", &project.to_string_lossy());
        }
        let environment = context.environment;
        if let Some(home) = environment.get(HOME_VARIABLE) {
            entry.set_variable(
                HOME_VARIABLE,
                &environment.absolute(home, &environment.current_dir).to_string_lossy(),
            );
        }
        // These two give up on a call sooner than a person answers an approval.
        if matches!(client, ClientKind::Goose | ClientKind::Codex) {
            entry.raise_call_timeout(context.settings.limits.call_timeout);
        }
        if client == ClientKind::Codex {
            entry.raise("startup_timeout_sec", context.settings.limits.start_timeout.as_secs());
        }
        entry
    }

    pub(crate) fn make_room_for(&mut self, written: &Value, loaded: &LoadedServer) {
        let LoadedServer { server, usage, .. } = loaded;
        match self.client {
            ClientKind::ClaudeCode | ClientKind::ClaudeDesktop => {}
            ClientKind::Cursor | ClientKind::VsCode => {
                usage.names.iter().for_each(|name| self.set_variable(name, &format!("${{env:{name}}}")));
                usage
                    .inputs
                    .iter()
                    .for_each(|id| self.set_variable(&input_variable(id), &format!("${{input:{id}}}")));
                if usage.uses_workspace {
                    self.set_flag("--workspace", "${workspaceFolder}");
                }
            }
            ClientKind::Gemini => {
                usage.names.iter().for_each(|name| self.set_variable(name, &format!("${name}")))
            }
            ClientKind::Codex => {
                usage.names.iter().for_each(|name| self.add_to_list("env_vars", json!(name)))
            }
            // Goose refuses to start an entry that names a secret it does not have.
            ClientKind::Goose => {
                let names = written["env_keys"].as_array().into_iter().flatten();
                names.for_each(|name| self.add_to_list("env_keys", name.clone()));
            }
        }
        // A client's timeout now covers every server, so it must not be shorter than the usual one.
        if let Some(timeout) = server.call_timeout {
            self.raise_call_timeout(timeout.max(Duration::from_secs(300)));
        }
        if let (ClientKind::Codex, Some(timeout)) = (self.client, server.start_timeout) {
            self.raise("startup_timeout_sec", timeout.as_secs());
        }
    }

    /// Adds the flag, unless the entry has it.
    pub(crate) fn set_flag(&mut self, flag: &str, value: &str) {
        if let Some(Value::Array(args)) = self.keys.get_mut("args")
            && !args.contains(&json!(flag))
        {
            args.extend([json!(flag), json!(value)]);
        }
    }

    pub(crate) fn into_value(mut self, name: &str) -> Value {
        if self.client == ClientKind::Goose {
            self.keys.entry("name").or_insert(json!(name));
            self.keys.entry("description").or_insert(json!("MCP servers behind ic-gateway"));
            self.keys.entry("enabled").or_insert(json!(true));
        }
        Value::Object(self.keys)
    }

    fn set_variable(&mut self, name: &str, value: &str) {
        let key = if self.client == ClientKind::Goose { "envs" } else { "env" };
        if let Value::Object(env) = self.keys.entry(key).or_insert(json!({})) {
            env.insert(name.to_owned(), json!(value));
        }
    }

    fn add_to_list(&mut self, key: &str, item: Value) {
        if let Value::Array(items) = self.keys.entry(key).or_insert(json!([]))
            && !items.contains(&item)
        {
            items.push(item);
        }
    }

    fn raise_call_timeout(&mut self, timeout: Duration) {
        match self.client {
            ClientKind::Goose => self.raise("timeout", timeout.as_secs()),
            ClientKind::Codex => self.raise("tool_timeout_sec", timeout.as_secs()),
            ClientKind::ClaudeCode | ClientKind::Gemini => self.raise("timeout", timeout.as_secs() * 1000),
            ClientKind::ClaudeDesktop | ClientKind::Cursor | ClientKind::VsCode => {}
        }
    }

    fn raise(&mut self, key: &str, at_least: u64) {
        if self.keys.get(key).and_then(Value::as_f64).is_none_or(|current| current < at_least as f64) {
            self.keys.insert(key.to_owned(), json!(at_least));
        }
    }
}
