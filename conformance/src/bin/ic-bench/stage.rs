//! A temporary workspace and config, and the three ways to reach the same server in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;

const FILES: u64 = 100;
const POLICY: &str = "extends: default\nannotations: {fx: {look: {path: [read-path], line: [none]}}}";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Route {
    Direct,
    Relay,
    Gateway,
}

impl Route {
    pub(crate) const ALL: [Self; 3] = [Self::Direct, Self::Relay, Self::Gateway];
}

pub(crate) struct Stage {
    folder: TempDir,
    /// The `ic-bench` binary, beside which the others are.
    own_binary: PathBuf,
}

fn tool_flag() -> String {
    let properties = json!({"path": {"type": "string"}, "line": {"type": "integer", "minimum": 0}});
    let schema = json!({"type": "object", "properties": properties, "required": ["path"], "additionalProperties": false});
    format!("--tool={}", json!({"name": "look", "inputSchema": schema}))
}

impl Stage {
    pub(crate) fn new() -> Result<Self> {
        let stage = Self { folder: TempDir::with_prefix("ic-")?, own_binary: std::env::current_exe()? };
        fs::create_dir_all(stage.path("workspace/src"))?;
        fs::create_dir(stage.path("user"))?;
        for number in 0..FILES {
            fs::write(stage.file(number), "")?;
        }
        let server = json!({"command": stage.program("ic-fixture"), "args": [tool_flag()], "prefix": false});
        fs::write(stage.path("servers.json"), json!({"mcpServers": {"fx": server}}).to_string())?;
        fs::write(stage.path("policy.yaml"), POLICY)?;
        Ok(stage)
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.own_binary.with_file_name(name)
    }

    fn file(&self, number: u64) -> PathBuf {
        self.path(&format!("workspace/src/{}.txt", number % FILES))
    }

    /// A request line that differs from every other, as the circuit breaker demands.
    pub(crate) fn call(&self, number: u64) -> String {
        let params = json!({"name": "look", "arguments": {"path": self.file(number), "line": number}});
        format!("{}\n", json!({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}))
    }

    pub(crate) fn command(&self, route: Route) -> Command {
        let mut command = match route {
            Route::Direct => self.launcher("ic-fixture"),
            Route::Relay => self.launcher("ic-bench"),
            Route::Gateway => self.gateway(),
        };
        match route {
            Route::Direct => command.arg(tool_flag()),
            Route::Relay => command.args(["relay", "--"]).arg(self.program("ic-fixture")).arg(tool_flag()),
            Route::Gateway => command.arg("--approvals=deny"),
        };
        command
    }

    /// A gateway that asks about what it escalates.
    pub(crate) fn gateway(&self) -> Command {
        let mut command = self.launcher("ic-gateway");
        command.args(["--config=../servers.json", "--policy=../policy.yaml"]);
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
