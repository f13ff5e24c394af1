//! `.env` files. An agent can write one, so it never supplies a variable that makes a program load code.

use indexmap::IndexMap;

use crate::{Problem, Source};

const LOADER_PREFIXES: [&str; 8] =
    ["LD_", "DYLD_", "NPM_CONFIG_", "UV_", "PIP_", "GIT_CONFIG", "GIT_SSH", "BASH_FUNC_"];

const LOADER_VARIABLES: [&str; 28] = [
    "BASH_ENV",
    "BUN_OPTIONS",
    "CLASSPATH",
    "DOTNET_STARTUP_HOOKS",
    "ENV",
    "GCONV_PATH",
    "GIT_ASKPASS",
    "GIT_EXEC_PATH",
    "GLIBC_TUNABLES",
    "HOME",
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "NODE_OPTIONS",
    "NODE_PATH",
    "OPENSSL_CONF",
    "PATH",
    "PERL5LIB",
    "PERL5OPT",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "PYTHONWARNINGS",
    "RUBYLIB",
    "RUBYOPT",
    "SHELL",
    "SSH_ASKPASS",
    "_JAVA_OPTIONS",
];

pub(crate) fn is_loader_variable(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    LOADER_VARIABLES.contains(&name.as_str()) || LOADER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The file's variables. A bad line is a warning, because the file usually belongs to the user's project.
pub(crate) fn parse(source: &Source, warnings: &mut Vec<Problem>) -> IndexMap<String, String> {
    // dotenvy fills `$NAME` from this process's variables, which would let the file copy any of our
    // secrets to a server. NUL cannot occur in a variable, so it stands in for `$` while parsing.
    let text = source.text().replace("\\$", "$").replace('$', "\0");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut variables = IndexMap::new();
    let mut first_fault = None;
    for item in dotenvy::from_read_iter(text.as_bytes()) {
        match item {
            Ok((name, _)) if is_loader_variable(&name) => {}
            Ok((name, value)) => drop(variables.insert(name, value.replace('\0', "$"))),
            Err(error) => drop(first_fault.get_or_insert(error)),
        }
    }
    if let Some(dotenvy::Error::LineParse(fragment, _)) = first_fault {
        let fragment = fragment.lines().next().unwrap_or_default();
        let line = text.lines().position(|line| line.ends_with(fragment)).map(|index| index + 1);
        let fix = "write NAME=value, with quotes around a value that holds spaces or quotes";
        warnings
            .push(Problem::new(source.path(), "this line cannot be read and is skipped", fix).on_line(line));
    }
    variables
}
