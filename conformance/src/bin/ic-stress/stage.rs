//! A temporary user, workspace and server list, and the commands that run there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::call::{NOTE, STEADY};

/// A tool that the policy knows nothing about, so that each call of it escalates.
pub(crate) const ESCALATING_TOOL: &str = "post";
/// Small enough that a session's log is in several parts within a few calls.
pub(crate) const SMALL_PARTS: u64 = 64 << 10;
/// The shortest that a server's entry may set.
const VICTIM_TIMEOUT_MS: u64 = 1000;
const POLICY: &str = "extends: default\n";

pub(crate) struct Stage {
    root: TempDir,
    /// Holds the gateway's home.
    disk: TempDir,
    programs: PathBuf,
    servers: Vec<String>,
}

impl Stage {
    /// A stage with the steady server and `victims`, whose gateway keeps its home in a new folder on `disk`.
    pub(crate) fn new(disk: &Path, victims: &[String], rotate_bytes: u64) -> Result<Self> {
        let stage = Self {
            root: TempDir::with_prefix("ic-")?,
            disk: TempDir::with_prefix_in("ic-", disk)?,
            programs: std::env::current_exe()?.with_file_name(""),
            servers: [&[STEADY.to_owned()], victims].concat(),
        };
        for folder in [stage.path("user"), stage.path("workspace"), stage.home()] {
            fs::create_dir(folder)?;
        }
        let servers: Map<_, _> = stage
            .servers
            .iter()
            .enumerate()
            .map(|(at, name)| (name.clone(), stage.entry(at, name)))
            .collect();
        // In the workspace, so that each start also reads and writes the records of trusted files.
        fs::write(stage.path("workspace/servers.json"), json!({"mcpServers": servers}).to_string())?;
        fs::write(stage.path("workspace/policy.yaml"), POLICY)?;
        fs::write(stage.path("workspace").join(NOTE), "a note")?;
        let settings = json!({
            "logs": {"rotateBytes": rotate_bytes},
            "limits": {"startTimeoutSeconds": 600},
            "approvals": {"holdSeconds": 600, "notify": false},
        });
        let file = stage.home().join("config.json");
        fs::write(&file, settings.to_string())?;
        fs::set_permissions(file, fs::Permissions::from_mode(0o600))?;
        Ok(stage)
    }

    fn entry(&self, index: usize, name: &str) -> Value {
        let arguments = [
            ["--era=legacy", "--era=modern"][index % 2].to_owned(),
            "--open-schemas".to_owned(),
            format!("--tool={}", json!({"name": ESCALATING_TOOL, "inputSchema": {"type": "object"}})),
            format!("--record={}", self.record(name).display()),
        ];
        let mut entry = json!({"command": self.fixture(), "args": arguments});
        if name != STEADY {
            entry["timeout"] = VICTIM_TIMEOUT_MS.into();
        }
        entry
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.disk.path().join("home")
    }

    /// A log for `--audit-log`, on the same disk as the home.
    pub(crate) fn named_log(&self) -> PathBuf {
        self.disk.path().join("named.jsonl")
    }

    /// The log of each session so far, whether or not its gateway lived to make the file.
    pub(crate) fn session_logs(&self) -> Vec<PathBuf> {
        let sessions = fs::read_dir(self.home().join("sessions")).into_iter().flatten().flatten();
        sessions.map(|session| session.path().join("audit.jsonl")).collect()
    }

    pub(crate) fn fixture(&self) -> PathBuf {
        self.programs.join("ic-fixture")
    }

    pub(crate) fn servers(&self) -> &[String] {
        &self.servers
    }

    /// Where every instance of a server writes down what it receives.
    pub(crate) fn record(&self, server: &str) -> PathBuf {
        self.path(&format!("workspace/{server}.received"))
    }

    /// `ic-gateway` in the workspace, with a cleared environment.
    pub(crate) fn command(&self) -> Command {
        // With SIGXFSZ ignored, a write past a file size limit fails as it does on a full disk.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"]).arg(self.programs.join("ic-gateway"));
        command.current_dir(self.path("workspace")).stdin(Stdio::null()).kill_on_drop(true).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("HOME", self.path("user"));
        command.env("IRONCURTAIN_HOME", self.home());
        command
    }

    /// Runs a command that must succeed, and returns what it printed.
    pub(crate) async fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command().args(arguments).output().await?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(output.status.success(), "{arguments:?} ended with {}: {stdout}{stderr}", output.status);
        Ok(stdout.into_owned())
    }

    pub(crate) async fn report(&self, arguments: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&[arguments, &["--json"]].concat()).await?)?)
    }
}
