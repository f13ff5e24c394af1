//! Puts questions to the user's own package clients and version managers.
//!
//! They read the user's real settings, so they get no network, and nothing from the workspace.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ic_sandbox::{Confinement, Launch};

use super::places::Places;
use super::search::{self, Search};
use super::step;
use crate::confine::{inherited, to_env};
use crate::site::Site;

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

pub(crate) struct Clients<'a> {
    site: &'a Site,
    search: Search,
}

impl<'a> Clients<'a> {
    /// `search` must hold only trusted folders.
    pub(super) fn new(site: &'a Site, search: Search) -> Self {
        Self { site, search }
    }

    /// The clients on the user's own PATH. `writable` are the folders, beside the workspace, that sandboxes write.
    pub(crate) fn of_user(site: &'a Site, writable: Vec<PathBuf>) -> Self {
        let places = Places::of_writers(site, writable.into_iter());
        Self::new(site, Search::new(site.environment.get("PATH"), &places.user_home).trusted(&places))
    }

    pub(crate) fn find(&self, name: &str) -> Option<PathBuf> {
        self.search.find(name)
    }

    /// What the program prints.
    pub(crate) async fn ask(&self, program: &Path, args: &[&str]) -> Result<String, String> {
        let site = self.site;
        let scratch = tempfile::tempdir_in(site.home.root());
        let scratch = scratch.map_err(|error| format!("no temporary folder can be made: {error}"))?;
        let is_setting = |name: &str| SETTINGS.iter().any(|start| name.to_uppercase().starts_with(start));
        let mut variables = inherited(site);
        variables.extend(site.environment.variables.clone().into_iter().filter(|(name, _)| is_setting(name)));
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
                tier: site.options.sandbox.sandbox_tier.into(),
                write: vec![scratch.path().to_owned()],
                hidden: vec![site.workspace.clone()],
                ..Confinement::default()
            }),
        };
        let late = |_| format!("{} did not answer within {} s", program.display(), ANSWER_WAIT.as_secs());
        let answer = tokio::time::timeout(ANSWER_WAIT, step::run(&launch, None)).await.map_err(late)??;
        let most = step::MAX_OUTPUT_BYTES >> 20;
        answer.ok_or_else(|| format!("{} answered with more than {most} MiB", program.display()))
    }
}
