//! What the tests of confinement share: a gateway in a temporary folder, and a clock that they move.

mod clock;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use clock::{HeldClock, around};
use ic_config::Environment;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::gateway::Gateway;
use crate::options::{ApprovalMode, Options};
use crate::servers::Server;
use crate::site::Site;
use crate::tenant::Peer;

/// Holds `user`, `workspace`, and the place of an engine's socket.
pub(crate) struct Scene {
    root: PathBuf,
    _folder: TempDir,
}

impl Scene {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scene = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        for name in ["user", "workspace"] {
            fs::create_dir(scene.path(name)).unwrap();
        }
        scene.write("servers.json", r#"{"mcpServers": {}}"#);
        scene
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(crate) fn engine_socket(&self) -> PathBuf {
        self.path("engine.sock")
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub(crate) fn write_program(&self, name: &str, text: &str) -> PathBuf {
        let path = self.write(name, text);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub(crate) fn site(&self) -> Site {
        let environment = Environment {
            variables: [("DOCKER_HOST".into(), format!("unix://{}", self.engine_socket().display()))].into(),
            user_home: self.path("user"),
            current_dir: self.path("workspace"),
        };
        let config = Some(self.path("servers.json"));
        Site::open_in(Options { config, approvals: ApprovalMode::Deny, ..Options::default() }, environment)
            .unwrap()
    }

    pub(crate) fn gateway(&self) -> Arc<Gateway> {
        Gateway::start(self.site()).unwrap()
    }

    /// It is stopped before it can start, so that a test can take the steps of a start itself.
    pub(crate) fn server(&self, entry: Value) -> Arc<Server> {
        self.write("servers.json", &json!({"mcpServers": {"only": entry}}).to_string());
        let server = self.gateway().tenant("tester", Peer::Listener).roster.servers()[0].clone();
        server.stop();
        server
    }
}
