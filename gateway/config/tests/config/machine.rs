//! A temporary user home with a project in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ic_config::{Environment, Home, LoadContext, Problem, ServerConfig, ServerList, Settings, Transport};
use tempfile::TempDir;

pub(crate) const EXECUTABLE: &str = "/opt/ic/bin/ic-gateway";

pub(crate) struct Machine {
    pub(crate) environment: Environment,
    _folder: TempDir,
}

impl Machine {
    pub(crate) fn new(variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let user_home = folder.path().canonicalize().expect("its real path");
        let current_dir = user_home.join("project");
        fs::create_dir(&current_dir).expect("the project");
        // No test reads the administrator's settings of the machine that it runs on.
        let system = [
            ("CLAUDE_CODE_MANAGED_SETTINGS_PATH", "~/etc"),
            ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "~/etc/gemini.json"),
        ];
        let variables =
            system.iter().chain(variables).map(|&(name, value)| (name.into(), value.into())).collect();
        Self { environment: Environment { variables, user_home, current_dir }, _folder: folder }
    }

    pub(crate) fn home(&self) -> Home {
        Home::open(&self.environment).expect("the gateway's home")
    }

    pub(crate) fn workspace(&self) -> &Path {
        &self.environment.current_dir
    }

    /// `path` is under the project, unless it starts with `~`.
    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.environment.absolute(path, self.workspace())
    }

    /// Writes a private file. `@PROJECT@` in the text stands for the project's path.
    pub(crate) fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().expect("a parent")).expect("the folder");
        fs::write(&path, text.replace("@PROJECT@", &self.workspace().to_string_lossy())).expect("the file");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).expect("its mode");
        path
    }

    pub(crate) fn settings(&self) -> Result<Settings, Problem> {
        let mut settings = Settings::load(&self.home(), &self.environment)?;
        if let Some(dotenv) = Settings::find_dotenv(&self.environment)? {
            settings.add_dotenv(&dotenv);
        }
        Ok(settings)
    }

    pub(crate) fn load_file(&self, path: &Path) -> Result<ServerList, Problem> {
        let context = LoadContext {
            environment: &self.environment,
            workspace: self.workspace(),
            settings: &self.settings()?,
            own_executable: Path::new(EXECUTABLE),
        };
        let mut list = ServerList::load(path, &context)?;
        list.faults.pop().map_or(Ok(list), Err)
    }

    pub(crate) fn load(&self, path: &str, text: &str) -> Result<ServerList, Problem> {
        self.load_file(&self.write(path, text))
    }

    /// Loads one entry, named `s`, that starts on line 2.
    pub(crate) fn load_entry(&self, entry: &str) -> Result<ServerList, Problem> {
        self.load("servers.json", &format!("{{\"mcpServers\": {{\n\"s\": {entry}}}}}"))
    }
}

pub(crate) fn names(list: &ServerList) -> Vec<&str> {
    list.servers.iter().map(|server| server.name.as_str()).collect()
}

/// The command line or URL, then each variable or header as `name=value`.
pub(crate) fn words(server: &ServerConfig) -> Vec<String> {
    let (head, named) = match &server.transport {
        Transport::Stdio { command, args, env, .. } => ([std::slice::from_ref(command), args].concat(), env),
        Transport::Remote { url, headers, .. } => (vec![url.to_string()], headers),
        Transport::BuiltIn => return Vec::new(),
    };
    head.into_iter().chain(named.iter().map(|(name, value)| format!("{name}={value}"))).collect()
}

pub(crate) fn causes(problems: &[Problem]) -> Vec<&str> {
    problems.iter().map(|problem| problem.cause.as_str()).collect()
}
