//! Puts questions to the user's own package clients and version managers.
//!
//! They read the user's real settings, so they get no network, and nothing from the workspace.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ic_sandbox::{Confinement, Launch};
use ic_session::Location;

use super::places::PathTrust;
use super::search::{self, Search};
use super::step::{StepError, run_step};
use crate::variables::{inherited_variables, to_env};

const ANSWER_WAIT: Duration = Duration::from_secs(60);
/// Variables that tell these programs where their settings are.
const SETTINGS: [&str; 12] = [
    "NPM_CONFIG_",
    "PIP_",
    "UV_",
    "XDG_CONFIG_",
    "XDG_DATA_",
    "ASDF_",
    "MISE_",
    "VOLTA_",
    "PYENV_",
    "RUSTUP_",
    "YARN_",
    "APT_CONFIG",
];

pub struct UsersPrograms<'a> {
    location: &'a Location,
    search: Search,
}

impl<'a> UsersPrograms<'a> {
    /// `search` must hold only trusted folders.
    pub fn new(location: &'a Location, search: Search) -> Self {
        Self { location, search }
    }

    /// The clients on the user's own PATH. `writable` are the folders, beside the workspace, that sandboxes write.
    pub fn of_user(location: &'a Location, writable: Vec<PathBuf>) -> Self {
        let places = PathTrust::of_writers(location, writable.into_iter());
        Self::new(location, Search::new(location.environment.get("PATH"), &places.user_home).trusted(&places))
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        self.search.find(name)
    }

    /// What the program prints.
    pub async fn ask(&self, program: &Path, args: &[&str]) -> Result<String, StepError> {
        // After any `pip install`, even with `--help`, pyenv's shim rewrites the shims, and fails if it cannot.
        let shims = program.parent().filter(|folder| folder.ends_with("shims"));
        let pyenv = shims.map(|shims| shims.with_file_name("bin/pyenv")).filter(|it| search::is_program(it));
        let Some((pyenv, name)) = pyenv.zip(program.file_name().and_then(|name| name.to_str())) else {
            return self.run(program, args).await;
        };
        self.run(self.run(&pyenv, &["which", name]).await?.trim().as_ref(), args).await
    }

    async fn run(&self, program: &Path, args: &[&str]) -> Result<String, StepError> {
        let location = self.location;
        let scratch = tempfile::tempdir_in(location.home.root()).map_err(StepError::NoFolder)?;
        let is_setting = |name: &str| SETTINGS.iter().any(|start| name.to_uppercase().starts_with(start));
        let mut variables = inherited_variables(location);
        variables
            .extend(location.environment.variables.clone().into_iter().filter(|(name, _)| is_setting(name)));
        for name in ["TMPDIR", "XDG_CACHE_HOME", "XDG_STATE_HOME", "npm_config_cache", "CARGO_HOME"] {
            variables.insert(name.into(), scratch.path().display().to_string());
        }
        let beside = program.parent().map(Path::to_owned);
        variables.insert("PATH".into(), search::join(beside.iter().chain(self.search.folders())));
        // Keeps a URL in a help text on one line.
        variables.insert("COLUMNS".into(), "4000".into());
        let launch = Launch {
            program: program.to_owned(),
            args: args.iter().map(Into::into).collect(),
            env: to_env(variables),
            cwd: "/".into(),
            confinement: Some(Confinement {
                tier: location.options.sandbox.sandbox_tier.into(),
                write: vec![scratch.path().to_owned()],
                hidden: vec![location.workspace.clone()],
                ..Confinement::default()
            }),
        };
        let answer = tokio::time::timeout(ANSWER_WAIT, run_step(&launch, drop)).await;
        let answer = answer.map_err(|_| StepError::Late(program.to_owned(), ANSWER_WAIT))??;
        answer.ok_or_else(|| StepError::TooLong(program.to_owned()))
    }
}
