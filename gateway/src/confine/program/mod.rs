//! Finds what a server's command line really runs, and what that needs from the user's hidden home.

mod clients;
mod launcher;
mod places;
mod search;
mod siblings;
mod step;
#[cfg(test)]
mod tests;
mod toolchain;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use clients::Clients;
use ic_policy::Policy;
use launcher::Launcher;
use places::Places;
use search::Search;
use toolchain::Toolchain;

use super::{Command, Variables};
use crate::servers::Server;
use crate::site::Site;

pub(crate) struct Program {
    /// Absolute.
    pub(crate) path: PathBuf,
    pub(crate) args: Vec<String>,
    /// These win over the entry's own.
    pub(crate) variables: Variables,
    /// What it must be able to read in order to run.
    pub(crate) readable: Vec<PathBuf>,
    /// The folder in the gateway's home that holds its package.
    pub(super) installed: Option<PathBuf>,
}

pub(super) async fn resolve(server: &Arc<Server>, command: Command<'_>) -> Result<Program, String> {
    let (site, places) = (&server.gateway().site, Places::of(server));
    let path = command.env.get("PATH").map(String::as_str).or(site.environment.get("PATH"));
    let search = Search::new(path, &places.user_home);
    let launcher = Launcher::recognise(server, command, &places, &search);
    let clients = Clients::new(site, search.clone().trusted(&places));
    let mut toolchain = Toolchain::new(&places, &clients, search);
    if command.names_cwd || command.cwd.starts_with(&site.workspace) {
        toolchain.add_project(command.cwd).await?;
    }
    if let Some(launcher) = launcher {
        return launcher.resolve(command.cwd, toolchain).await;
    }
    let path = toolchain.locate(command.name, command.cwd).ok_or_else(|| {
        format!(
            "`{}` was not found on PATH or in the usual folders; install it, or write its full path",
            command.name
        )
    })?;
    let path = toolchain.add_program(&path, true).await?;
    if Path::new(command.name).ends_with("uvx") {
        // It only starts the `uv` beside it.
        toolchain.add_program(&path.with_file_name("uv"), true).await?;
    }
    toolchain.add_arguments(command.args, command.cwd).await?;
    Ok(toolchain.into_program(path, command.args.to_vec()))
}

/// The start of a file. An agent may put a pipe in its place at any moment, so opening it must not wait.
fn head_of(path: &Path, max_bytes: u64) -> Option<String> {
    let open = || File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path).ok();
    let mut head = Vec::new();
    let has_content = path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    has_content.then(open)??.take(max_bytes).read_to_end(&mut head).ok()?;
    Some(String::from_utf8_lossy(&head).into_owned())
}

/// The same for the command under `run`, which is run as it is written. `writable` is beside the workspace.
pub(crate) async fn resolve_agent(
    site: &Site,
    policy: &Policy,
    writable: &[PathBuf],
    command: &[String],
    path: Option<&str>,
) -> Result<Program, String> {
    let ((name, args), here) = (command.split_first().ok_or("no command")?, &site.environment.current_dir);
    let places = Places::new(site, policy, writable.iter().cloned());
    let search = Search::new(path, &places.user_home);
    let clients = Clients::new(site, search.clone().trusted(&places));
    let mut toolchain = Toolchain::new(&places, &clients, search);
    let path = toolchain.locate(name, here).ok_or_else(|| format!("`{name}` was not found on PATH"))?;
    let path = toolchain.add_program(&path, true).await?;
    toolchain.add_arguments(args, here).await?;
    Ok(toolchain.into_program(path, args.to_vec()))
}
