//! `--env`, `--allow-read` and `--allow-write`, for `run` and both runtimes of `start`.

use std::path::PathBuf;

use ic_config::SandboxConfig;
use ic_confine::Variables;
use ic_session::Location;

/// What a user may add to the command's surroundings.
#[derive(clap::Args)]
pub struct ExtraAccess {
    /// Pass one more variable on, or set it; repeatable
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,

    /// One more path that the command may read; repeatable
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,

    /// One more path that the command may write; repeatable
    #[arg(long, value_name = "PATH")]
    pub allow_write: Vec<PathBuf>,

    /// Let the command use your SSH agent, for SSH remotes and signed commits
    #[arg(long)]
    pub ssh_agent: bool,
}

impl ExtraAccess {
    /// The paths that `--allow-read` and `--allow-write` name.
    pub(crate) fn as_config(&self, location: &Location) -> SandboxConfig {
        let absolute = |paths: &[PathBuf]| paths.iter().map(|path| location.absolute(path)).collect();
        SandboxConfig {
            allow_read: absolute(&self.allow_read),
            allow_write: absolute(&self.allow_write),
            ..SandboxConfig::default()
        }
    }

    /// The variables that `--env` names.
    pub fn variables(&self, location: &Location) -> Variables {
        let variable = |item: &String| match item.split_once('=') {
            Some((name, value)) => Some((name.into(), value.into())),
            None => Some((item.clone(), location.environment.get(item)?.to_owned())),
        };
        self.env.iter().filter_map(variable).collect()
    }
}
