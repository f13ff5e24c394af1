//! Special cases in a local server's command line: the gateway itself, `docker -e NAME`, and IronCurtain's paths.

use std::path::Path;

use indexmap::IndexMap;

use super::LoadContext;
use super::dialect::Dialect;
use super::reader::{EntryError, EntryReader};
use super::variables::{Place, is_variable_name};
use crate::Transport;

/// Whether this command line serves MCP through the gateway. Its other subcommands can be servers.
pub(super) fn is_gateway(command: &str, args: &[String], context: &LoadContext<'_>) -> bool {
    let resolved = |path: &Path| context.environment.current_dir.join(path).canonicalize().ok();
    let (command, own) = (Path::new(command), context.own_executable);
    let is_ours = command.ends_with("ic-gateway")
        || own.file_name().is_some_and(|name| command == name)
        || resolved(command).is_some_and(|path| Some(path) == resolved(own));
    is_ours && args.first().is_none_or(|first| first == "serve" || first.starts_with('-'))
}

pub(super) fn adjust(
    reader: &mut EntryReader<'_>,
    command: &mut String,
    args: &mut [String],
    env: &mut IndexMap<String, String>,
) -> Result<(), EntryError> {
    let is_bare_map = reader.variables.dialect == Dialect::IronCurtain;
    if is_bare_map || Transport::container_client(command).is_some() {
        pass_named_variables(reader, args, env)?;
    }
    if is_bare_map {
        // An entry that names no folder ends with the program itself.
        let folder =
            args.last_mut().filter(|last| !last.contains("server-filesystem") && !last.ends_with(".js"));
        if let ("filesystem", Some(last)) = (reader.name(), folder) {
            *last = reader.variables.context.workspace.to_string_lossy().into_owned();
        }
        for word in std::iter::once(command).chain(args) {
            locate(reader, word)?;
        }
    }
    Ok(())
}

/// `docker run -e NAME` reads NAME from its own environment, which the gateway has cleared.
fn pass_named_variables(
    reader: &mut EntryReader<'_>,
    args: &[String],
    env: &mut IndexMap<String, String>,
) -> Result<(), EntryError> {
    for [flag, name] in args.array_windows() {
        if !matches!(flag.as_str(), "-e" | "--env") || !is_variable_name(name) || env.contains_key(name) {
            continue;
        }
        match reader.variables.lookup(name, Place::CommandLine) {
            Some(value) => drop(env.insert(name.clone(), value)),
            None if reader.variables.dialect == Dialect::IronCurtain => {
                let fix =
                    format!("set it, or add it under `serverCredentials.{}` in config.json", reader.name());
                return Err(reader.unusable("args", &format!("the variable `{name}` is not set"), &fix));
            }
            None => {}
        }
    }
    Ok(())
}

/// IronCurtain's list names files of its own package, relative to the list.
fn locate(reader: &EntryReader<'_>, word: &mut String) -> Result<(), EntryError> {
    let is_bundled = word.starts_with("./src/") && word.ends_with(".ts");
    if !is_bundled && !word.starts_with("node_modules/") {
        return Ok(());
    }
    let environment = reader.variables.context.environment;
    let folders = reader.document.path().ancestors().skip(1).chain([environment.current_dir.as_path()]);
    let found = folders.map(|folder| environment.absolute(&*word, folder)).find(|path| path.exists());
    let found = found.ok_or_else(|| {
        let cause = format!("`{word}` is not in this file's folder or above it");
        reader.unusable("args", &cause, "install it there, or write its full path")
    })?;
    *word = found.to_string_lossy().into_owned();
    Ok(())
}
