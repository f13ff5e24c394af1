//! Finds what a server's command line really runs.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Command, Variables};
use crate::servers::Server;

pub(super) struct Program {
    /// Absolute.
    pub(super) path: PathBuf,
    pub(super) args: Vec<String>,
    /// These win over the entry's own.
    pub(super) variables: Variables,
    /// What it must be able to read in order to run.
    pub(super) readable: Vec<PathBuf>,
}

pub(super) async fn resolve(server: &Arc<Server>, command: Command<'_>) -> Result<Program, String> {
    let environment = &server.gateway().site.environment;
    let search =
        command.env.get("PATH").map(String::as_str).or(environment.get("PATH")).unwrap_or("/usr/bin:/bin");
    let path = match command.name.contains('/') {
        true => Some(command.cwd.join(command.name)),
        false => {
            std::env::split_paths(search).map(|folder| folder.join(command.name)).find(|path| path.is_file())
        }
    };
    let path = path.ok_or_else(|| format!("`{}` was not found on PATH", command.name))?;
    let files = command.args.iter().map(|arg| command.cwd.join(arg)).filter(|path| path.is_file());
    let readable = files.chain([path.clone()]).collect();
    Ok(Program { path, args: command.args.to_vec(), variables: Variables::new(), readable })
}
