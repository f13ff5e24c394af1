//! A temporary workspace and config, and the four ways to reach the same server in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

const FILES: u64 = 100;
pub(crate) const MAX_SERVERS: u64 = 50;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Route {
    Direct,
    Relay,
    Envelope,
    Gateway,
}

impl Route {
    pub(crate) const ALL: [Self; 4] = [Self::Direct, Self::Relay, Self::Envelope, Self::Gateway];
}

pub(crate) struct Stage {
    folder: TempDir,
    /// The `ic-bench` binary, beside which the others are.
    own_binary: PathBuf,
    server_flags: Vec<String>,
}

fn server_name(number: u64) -> String {
    if number == 0 { "fx".into() } else { format!("fx{number}") }
}

fn tool_flag() -> String {
    let properties = json!({"path": {"type": "string"}, "line": {"type": "integer", "minimum": 0}});
    let schema = json!({"type": "object", "properties": properties, "required": ["path"], "additionalProperties": false});
    format!("--tool={}", json!({"name": "look", "inputSchema": schema}))
}

impl Stage {
    pub(crate) fn new() -> Result<Self> {
        let (folder, own_binary) = (TempDir::with_prefix("ic-")?, std::env::current_exe()?);
        let stage = Self { folder, own_binary, server_flags: vec![tool_flag()] };
        fs::create_dir_all(stage.path("workspace/src"))?;
        fs::create_dir(stage.path("user"))?;
        for number in 0..FILES {
            fs::write(stage.file(number), "")?;
        }
        stage.set_servers(1)?;
        stage.set_rules(&[])?;
        Ok(stage)
    }

    /// A stage whose server gives this result for every call.
    pub(crate) fn answering(result: &Value) -> Result<Self> {
        let mut stage = Self::new()?;
        let file = stage.path("workspace/result.json");
        fs::write(&file, result.to_string())?;
        stage.server_flags.push(format!("--result={}", file.display()));
        stage.set_servers(1)?;
        Ok(stage)
    }

    /// The first server is `fx`, with no prefix. The others are `fx1`, `fx2` and so on.
    pub(crate) fn set_servers(&self, count: u64) -> Result<()> {
        let server = |number| {
            let entry = json!({"command": self.program("ic-fixture"), "args": self.server_flags, "prefix": number > 0});
            (server_name(number), entry)
        };
        let servers: Map<_, _> = (0..count).map(server).collect();
        Ok(fs::write(self.path("servers.json"), json!({"mcpServers": servers}).to_string())?)
    }

    /// These rules come before those of `default`.
    pub(crate) fn set_rules(&self, rules: &[Value]) -> Result<()> {
        let roles = json!({"look": {"path": ["read-path"], "line": ["none"]}});
        let annotations: Map<_, _> =
            (0..MAX_SERVERS).map(|number| (server_name(number), roles.clone())).collect();
        let policy = json!({"extends": "default", "annotations": annotations, "rules": rules});
        Ok(fs::write(self.path("policy.json"), policy.to_string())?)
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.own_binary.with_file_name(name)
    }

    pub(crate) fn file(&self, number: u64) -> PathBuf {
        self.path(&format!("workspace/src/{}.txt", number % FILES))
    }

    /// A request line that differs from every other, as the circuit breaker demands.
    pub(crate) fn call(&self, number: u64) -> String {
        self.call_to(0, number)
    }

    pub(crate) fn call_to(&self, server: u64, number: u64) -> String {
        let name = if server == 0 { "look".into() } else { format!("{}__look", server_name(server)) };
        let params = json!({"name": name, "arguments": {"path": self.file(number), "line": number}});
        format!("{}\n", json!({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}))
    }

    pub(crate) fn command(&self, route: Route) -> Command {
        let (mut command, words): (_, &[&str]) = match route {
            Route::Direct => (self.launcher("ic-fixture"), &[]),
            Route::Relay => (self.launcher("ic-bench"), &["relay", "--"]),
            Route::Envelope => (self.launcher("ic-bench"), &["relay", "--envelope", "--"]),
            Route::Gateway => (self.gateway(), &["--approvals=deny"]),
        };
        command.args(words);
        match route {
            Route::Direct => command.args(&self.server_flags),
            Route::Relay | Route::Envelope => {
                command.arg(self.program("ic-fixture")).args(&self.server_flags)
            }
            Route::Gateway => &mut command,
        };
        command
    }

    /// A gateway that asks about what it escalates.
    pub(crate) fn gateway(&self) -> Command {
        let mut command = self.launcher("ic-gateway");
        command.args(["--config=../servers.json", "--policy=../policy.json"]);
        command
    }

    pub(crate) fn launcher(&self, name: &str) -> Command {
        let mut command = Command::new(self.program(name));
        command
            .current_dir(self.path("workspace"))
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.path("user"));
        command
    }
}
