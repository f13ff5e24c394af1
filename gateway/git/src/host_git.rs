//! Runs the user's own git outside any sandbox. So it gets no program, variable or folder that a sandbox can write.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use ic_confine::{PathTrust, Search, Variables};
use ic_session::Location;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

const MAX_OUTPUT_BYTES: u64 = 4 << 20;
/// Of git's own variables, only those that find its settings and programs are kept.
const KEPT: [&str; 2] = ["GIT_CONFIG_", "GIT_EXEC_PATH"];

pub(crate) struct HostGit {
    program: PathBuf,
    variables: Variables,
    /// Where temporary folders are out of every sandbox's reach.
    gateway_home: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("git cannot be run: {0}")]
    Io(#[from] io::Error),
    #[error("git failed")]
    Failed,
    #[error("git did not answer within {} s", .0.as_secs())]
    Late(Duration),
}

impl HostGit {
    /// `None` if git is not installed.
    pub(crate) fn find(location: &Location, places: &PathTrust) -> Option<Self> {
        let environment = &location.environment;
        let mut search = Search::new(environment.get("PATH"), &places.user_home).trusted(places);
        // An earlier run may have written there, as in another project's active virtualenv.
        let store = location.trust_store();
        search
            .path
            .retain(|folder| store.workspaces_above(&places.follow(folder).real.join("git")).is_empty());
        let is_safe = |name: &str, value: &str| {
            let mut paths = value.split([':', ' ', '=']).map(Path::new).filter(|path| path.is_absolute());
            (!name.starts_with("GIT_") || KEPT.iter().any(|kept| name.starts_with(kept)))
                && paths.all(|path| places.follow(path).trusted)
        };
        let variables = environment.variables.iter().filter(|(name, value)| is_safe(name, value));
        let mut variables: Variables = variables.map(|(name, value)| (name.clone(), value.clone())).collect();
        let path: Vec<_> = search.path.iter().map(|folder| folder.to_string_lossy()).collect();
        variables.insert("PATH".into(), path.join(":"));
        variables.insert("HOME".into(), environment.user_home.to_string_lossy().into_owned());
        Some(Self { program: search.find("git")?, variables, gateway_home: location.home.root().to_owned() })
    }

    /// Outside any repository, unless the caller names one.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir("/").env_clear().envs(&self.variables).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command
    }

    /// A git folder with nothing in it, so with no hook or setting either. `format` is `sha1` or `sha256`.
    pub(crate) fn empty_repository(&self, format: &str) -> io::Result<TempDir> {
        let folder = tempfile::tempdir_in(&self.gateway_home)?;
        ["objects", "refs"].iter().try_for_each(|name| std::fs::create_dir(folder.path().join(name)))?;
        std::fs::write(folder.path().join("HEAD"), "ref: refs/heads/main\n")?;
        if format != "sha1" {
            let config =
                format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n");
            std::fs::write(folder.path().join("config"), config)?;
        }
        Ok(folder)
    }
}

/// What the command prints. What it says of a failure is dropped, because that may quote a secret.
pub(crate) async fn output(mut command: Command, input: &[u8], wait: Duration) -> Result<Vec<u8>, GitError> {
    let run = async {
        let (mut child, mut output) = (command.spawn()?, Vec::new());
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(GitError::Failed)?;
        stdin.write_all(input).await?;
        drop(stdin);
        stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        let is_whole = (output.len() as u64) < MAX_OUTPUT_BYTES;
        if is_whole && child.wait().await?.success() { Ok(output) } else { Err(GitError::Failed) }
    };
    tokio::time::timeout(wait, run).await.unwrap_or(Err(GitError::Late(wait)))
}
