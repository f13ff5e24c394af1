//! A temporary machine for one test: a user's home, the gateway's home, a workspace and a server list.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Client, Era, Finished, finish, json_lines};

pub const FIXTURE: &str = env!("CARGO_BIN_EXE_ic-fixture");

pub fn gateway_binary() -> PathBuf {
    let binary = Path::new(FIXTURE).with_file_name("ic-gateway");
    assert!(binary.exists(), "{} is missing; run `cargo build` first", binary.display());
    binary
}

pub struct World {
    /// Holds all the rest. Anything else in it is outside both the workspace and the user's home.
    pub root: PathBuf,
    pub user_home: PathBuf,
    pub gateway_home: PathBuf,
    pub workspace: PathBuf,
    pub config: PathBuf,
    _folder: TempDir,
}

impl Default for World {
    fn default() -> Self {
        let folder = TempDir::with_prefix("ic-").unwrap();
        let root = folder.path().canonicalize().unwrap();
        let world = Self {
            user_home: root.join("user"),
            gateway_home: root.join("user/.ironcurtain"),
            workspace: root.join("workspace"),
            config: root.join("servers.json"),
            root,
            _folder: folder,
        };
        fs::create_dir_all(&world.gateway_home).unwrap();
        fs::create_dir(&world.workspace).unwrap();
        world.write(&world.config, r#"{"mcpServers": {}}"#);
        world
    }
}

impl World {
    /// A world with one fixture server, named `fx`.
    pub fn with_fixture(flags: &[&str]) -> Self {
        let world = Self::default();
        world.add_fixture("fx", flags);
        world
    }

    /// Writes a file, making its folders, and returns its full path. A relative path starts at the root.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> String {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// The full path of something under the root.
    pub fn path(&self, relative: &str) -> String {
        self.root.join(relative).to_str().unwrap().to_owned()
    }

    /// Writes `config.json`.
    pub fn settings(&self, settings: Value) {
        let file = self.write(self.gateway_home.join("config.json"), settings.to_string());
        fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
    }

    /// Adds a server to the list, or sets these keys on one that is there.
    pub fn set_server(&self, name: &str, keys: Value) {
        let mut config: Value = serde_json::from_slice(&fs::read(&self.config).unwrap()).unwrap();
        for (key, value) in keys.as_object().unwrap() {
            config["mcpServers"][name][key] = value.clone();
        }
        self.write(&self.config, format!("{config:#}"));
    }

    /// Adds a fixture server that records what it receives.
    pub fn add_fixture(&self, name: &str, flags: &[&str]) {
        let record = format!("--record={}", self.record(name).display());
        self.set_server(name, json!({"command": FIXTURE, "args": ([flags, &[&record]].concat())}));
    }

    /// In the workspace, where a sandboxed server may write.
    fn record(&self, server: &str) -> PathBuf {
        self.workspace.join(format!("{server}.received"))
    }

    /// The messages of this method that a fixture has received. Each start counts as `fixture/started`.
    pub fn received(&self, server: &str, method: &str) -> Vec<Value> {
        let messages = json_lines(&fs::read_to_string(self.record(server)).unwrap_or_default());
        messages.into_iter().filter(|message| message["method"] == method).collect()
    }

    /// `ic-gateway` with these arguments, in the workspace, with a cleared environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(gateway_binary());
        command.args(arguments).current_dir(&self.workspace).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", &self.user_home).env("IRONCURTAIN_HOME", &self.gateway_home);
        command
    }

    /// A subcommand that takes `--config`, given this world's.
    pub fn configured(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.arg("--config").arg(&self.config);
        command
    }

    /// Runs `ic-gateway` with these arguments to its end.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.command(arguments), "")
    }

    /// Serves the server list to a client that has completed its handshake. Escalations are refused at
    /// once, unless `flags` has its own `--approvals`.
    #[track_caller]
    pub fn serve(&self, era: Era, flags: &[&str]) -> Client {
        let mut command = self.configured(&["serve"]);
        if !flags.iter().any(|flag| flag.starts_with("--approvals")) {
            command.arg("--approvals=deny");
        }
        Client::spawn(command.args(flags), era).opened()
    }

    /// The file of this name in each session's folder.
    pub fn session_files(&self, name: &str) -> Vec<PathBuf> {
        let sessions = fs::read_dir(self.gateway_home.join("sessions")).into_iter().flatten().flatten();
        let mut files: Vec<_> =
            sessions.map(|session| session.path().join(name)).filter(|file| file.exists()).collect();
        files.sort();
        files
    }

    /// The text of that file, over all sessions.
    pub fn session_text(&self, name: &str) -> String {
        self.session_files(name).iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    /// The audit log's entries of one kind.
    pub fn audit(&self, kind: &str) -> Vec<Value> {
        json_lines(&self.session_text("audit.jsonl"))
            .into_iter()
            .filter(|entry| entry["kind"] == kind)
            .collect()
    }
}
