//! Where a gateway runs: its flags, variables, home and workspace. None of it changes on a reload.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ic_config::{Environment, Home};
use ic_mitm::{Dialer, DialerSettings};

use crate::exit::usage;
use crate::options::Options;

pub(crate) struct Site {
    pub(crate) options: Options,
    pub(crate) environment: Environment,
    pub(crate) home: Home,
    /// Canonical, if it exists.
    pub(crate) workspace: PathBuf,
    pub(crate) executable: PathBuf,
    /// Nothing acts on what is loaded, so a file that needs `trust` is only a warning.
    pub(crate) only_decides: bool,
}

impl Site {
    /// For a command that starts servers: home is created, and the workspace must be fit for use.
    pub(crate) fn open(options: Options) -> Result<Self> {
        Self::open_in(options, Environment::capture()?)
    }

    pub(crate) fn open_in(options: Options, environment: Environment) -> Result<Self> {
        Home::open(&environment)?;
        let site = Self::new(options, environment)?;
        let workspace = site.workspace.display();
        if site.workspace == canonical(&site.home.sandbox()) {
            std::fs::create_dir_all(&site.workspace).with_context(|| format!("cannot create {workspace}"))?;
        } else if !site.workspace.is_dir() {
            return Err(usage(format!(
                "the workspace {workspace} is not a folder; create it or change --workspace"
            )));
        } else if too_wide(&site.workspace, &site.environment) {
            return Err(usage(format!(
                "the workspace {workspace} holds your whole home; name a project folder"
            )));
        } else if site.workspace.starts_with(canonical(site.home.root())) {
            return Err(usage(format!(
                "the workspace {workspace} is inside the gateway's home; name another folder"
            )));
        }
        Ok(site)
    }

    /// For a command that only decides: nothing is created, and nothing need exist.
    pub(crate) fn describe(options: Options) -> Result<Self> {
        Ok(Self { only_decides: true, ..Self::new(options, Environment::capture()?)? })
    }

    fn new(options: Options, environment: Environment) -> Result<Self> {
        let home = Home::locate(&environment);
        let here = &environment.current_dir;
        let workspace = match &options.workspace {
            Some(named) => canonical(&environment.absolute(named, here)),
            None if too_wide(here, &environment) => {
                let fallback = canonical(home.root()).join("sandbox");
                let (here, shown) = (here.display(), fallback.display());
                tracing::info!(
                    "{here} is too wide for a workspace, so {shown} is used; pass --workspace to choose"
                );
                fallback
            }
            None => canonical(here),
        };
        let executable = std::env::current_exe().context("cannot find the gateway's own executable")?;
        Ok(Self { options, environment, home, workspace, executable, only_decides: false })
    }

    pub(crate) fn remote_context(&self) -> ic_remote::Context {
        ic_remote::Context { dialer: dialer(&self.environment), token_folder: self.home.oauth() }
    }

    /// A path from the command line.
    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        self.environment.absolute(path, &self.environment.current_dir)
    }

    /// The file that `--audit-log` names.
    pub(crate) fn audit_file(&self) -> Option<PathBuf> {
        let named = self.options.audit_log.as_deref().filter(|_| !self.options.audits_to_stdout());
        named.map(|path| self.absolute(path))
    }
}

fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn too_wide(folder: &Path, environment: &Environment) -> bool {
    folder.parent().is_none() || canonical(folder) == canonical(&environment.user_home)
}

/// It honours the user's own proxy and roots.
pub(crate) fn dialer(environment: &Environment) -> Dialer {
    Dialer::new(DialerSettings::from_variables(|name| environment.get(name).map(str::to_owned)))
}
