//! `--env`, `--allow-read` and `--allow-write`, for `run` and both runtimes of `start`.

use std::path::PathBuf;

use ic_config::SandboxConfig;

use crate::confine::Variables;
use crate::site::Site;

/// What a user may add to the command's surroundings.
#[derive(clap::Args)]
pub(super) struct Extras {
    /// Pass one more variable on, or set it; repeatable
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,

    /// One more path that the command may read; repeatable
    #[arg(long, value_name = "PATH")]
    pub(super) allow_read: Vec<PathBuf>,

    /// One more path that the command may write; repeatable
    #[arg(long, value_name = "PATH")]
    pub(super) allow_write: Vec<PathBuf>,
}

impl Extras {
    /// The paths that `--allow-read` and `--allow-write` name.
    pub(super) fn as_config(&self, site: &Site) -> SandboxConfig {
        let absolute = |paths: &[PathBuf]| paths.iter().map(|path| site.absolute(path)).collect();
        SandboxConfig {
            allow_read: absolute(&self.allow_read),
            allow_write: absolute(&self.allow_write),
            ..SandboxConfig::default()
        }
    }

    /// The variables that `--env` names.
    pub(super) fn variables(&self, site: &Site) -> Variables {
        let variable = |item: &String| match item.split_once('=') {
            Some((name, value)) => Some((name.into(), value.into())),
            None => users_variable(site, item),
        };
        self.env.iter().filter_map(variable).collect()
    }
}

pub(super) fn users_variable(site: &Site, name: &str) -> Option<(String, String)> {
    Some((name.to_owned(), site.environment.get(name)?.to_owned()))
}
