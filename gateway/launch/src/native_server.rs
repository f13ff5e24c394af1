//! Plans a server's process: in a kernel sandbox, or unconfined.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use ic_config::ServerConfig;
use ic_confine::{
    PrivateHome, inherited_variables, is_system, may_be_written, real_path, to_env, users_variables,
};
use ic_egress::{Fakes, servers_egress};
use ic_sandbox::Launch;
use ic_session::Location;

use crate::command::ServerCommand;
use crate::resolve::resolve_server;
use crate::running::Sandbox;
use crate::workload::Workload;

/// With these, `docker` and `podman` find the same engine as in the user's shell.
const ENGINE_CHOICE: [&str; 7] = [
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "DOCKER_CERT_PATH",
    "DOCKER_TLS_VERIFY",
    "CONTAINER_HOST",
    "XDG_RUNTIME_DIR",
];

pub(crate) fn unconfined(location: &Location, command: ServerCommand) -> Launch {
    let mut variables = inherited_variables(location);
    if command.container_engine().is_some() {
        variables.extend(users_variables(location, &ENGINE_CHOICE));
    }
    variables.extend(command.env.clone());
    Launch {
        program: command.name.into(),
        args: command.args.iter().map(Into::into).collect(),
        env: to_env(variables),
        cwd: command.cwd.into(),
        confinement: None,
    }
}

pub(crate) async fn confined(
    workload: &Workload,
    config: &ServerConfig,
    command: ServerCommand<'_>,
    private: Arc<PrivateHome>,
) -> Result<(Launch, Sandbox)> {
    let location = workload.location();
    let fakes = Fakes::new(&location.environment, config, command.args, command.env)?;
    let command = ServerCommand { args: &fakes.args, env: &fakes.env, ..command };
    let mut program = resolve_server(workload, command, !config.secret_values().is_empty()).await?;
    let (egress, for_egress) =
        servers_egress(&workload.owner, &workload.sandbox, &fakes, &program.path, private.temporary())
            .await?;

    let mut variables = inherited_variables(location);
    variables.extend(private.variables());
    // The reference memory server would write beside its own code, which is read-only.
    if command.mentions("server-memory") {
        variables
            .insert("MEMORY_FILE_PATH".into(), private.home().join("memory.jsonl").display().to_string());
    }
    variables.extend(command.env.clone().into_iter().chain(program.variables).chain(for_egress));
    (program.variables, program.guarded) = (variables, named_outside_home(location, command));

    let script = program.args.iter().map(|arg| command.cwd.join(arg)).find(|path| path.is_file());
    let code = [Some(program.path.clone()), script, command.names_cwd.then(|| command.cwd.into())];
    let mut launch = workload.in_sandbox(program, command.cwd, private.folders(), egress.network()).await?;
    let mut sandbox = Sandbox::of_launch(workload.clone(), &launch, egress, private.clone());
    let is_changeable = |path: &PathBuf| launch.confinement.iter().any(|it| may_be_written(it, path));
    sandbox.changeable_code = code.into_iter().flatten().find(is_changeable);

    let (cwd, reach) = (command.cwd, &sandbox.reach);
    // The reference filesystem server exits if it can see none of its folders. Roots replace them anyway.
    let is_open_folder = |path: PathBuf| path.is_dir() && reach.can_read(&real_path(&path));
    if command.mentions("server-filesystem")
        && !launch.args.iter().map(|arg| cwd.join(arg)).any(is_open_folder)
    {
        launch.args.push(location.workspace.clone().into());
    }
    if !workload.approved.is_empty() && !command.names_cwd {
        // Interpreters load code from the current folder, which the running server may have written.
        let paths = launch.args.iter_mut().filter(|arg| names_a_path(&arg.to_string_lossy(), cwd));
        paths.for_each(|arg| *arg = cwd.join(&arg).into());
        launch.cwd = private.home().into();
    } else if !command.names_cwd && !reach.can_enter(cwd) {
        launch.cwd = location.workspace.clone();
    }
    Ok((launch, sandbox))
}

fn names_a_path(arg: &str, cwd: &Path) -> bool {
    arg.contains(['/', '.']) && cwd.join(arg).exists()
}

/// The paths in an entry's arguments and variables that are neither the system's nor in the user's home.
fn named_outside_home(location: &Location, command: ServerCommand) -> Vec<PathBuf> {
    let home = real_path(&location.environment.user_home);
    let words = command.args.iter().chain(command.env.values());
    let paths =
        words.map(|word| Path::new(word.rsplit('=').next().unwrap_or(word))).filter(|it| it.is_absolute());
    let is_other = |real: PathBuf| {
        !(is_system(&real)
            || real.starts_with(&home)
            || home.starts_with(&real)
            || real.starts_with(&location.workspace))
    };
    paths.filter(|path| path.exists() && is_other(real_path(path))).map(Path::to_owned).collect()
}
