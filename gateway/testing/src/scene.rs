//! A user's home and a workspace in a temporary folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use ic_config::{Environment, ServerConfig};
use ic_session::{ApprovalMode, Configuration, Location, Options, Owner, Session};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Holds `user`, `workspace`, and the place of an engine's socket.
pub struct Scene {
    root: PathBuf,
    _folder: TempDir,
}

impl Default for Scene {
    fn default() -> Self {
        Self::new()
    }
}

impl Scene {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scene = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        for name in ["user", "workspace"] {
            fs::create_dir(scene.path(name)).unwrap();
        }
        scene.write("servers.json", r#"{"mcpServers": {}}"#);
        scene
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn engine_socket(&self) -> PathBuf {
        self.path("engine.sock")
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn write_program(&self, name: &str, text: &str) -> PathBuf {
        let path = self.write(name, text);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn location(&self) -> Location {
        let environment = Environment {
            variables: [("DOCKER_HOST".into(), format!("unix://{}", self.engine_socket().display()))].into(),
            user_home: self.path("user"),
            current_dir: self.path("workspace"),
        };
        let config = Some(self.path("servers.json"));
        Location::open_in(
            Options { config, approvals: ApprovalMode::Deny, ..Options::default() },
            environment,
        )
        .unwrap()
    }

    pub fn session(&self) -> Arc<Session> {
        let location = self.location();
        let configuration = Configuration::read(&location).unwrap();
        Session::open(location, configuration).unwrap()
    }

    /// A session whose server list holds this one entry. The server is not started.
    pub fn server(&self, entry: Value) -> (Owner, ServerConfig) {
        self.write("servers.json", &json!({"mcpServers": {"only": entry}}).to_string());
        let session = self.session();
        let config = session.configuration().servers[0].clone();
        (Owner::of_server(&session, "tester", &config), config)
    }
}
