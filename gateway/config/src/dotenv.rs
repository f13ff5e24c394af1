//! `.env` files. An agent can write one, so it never supplies a variable that makes a program load code.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::{Problem, Source};

const MAX_WARNINGS: usize = 10;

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

/// The file's variables, with no `$NAME` filled in, which would let the file copy our secrets to a server.
///
/// A doubtful line is only a warning, because the file usually belongs to the user's project.
pub(crate) fn parse(source: &Source, warnings: &mut Vec<Problem>) -> IndexMap<String, String> {
    let text = source.text().replace("\r\n", "\n").replace('\r', "\n");
    let variables = dotenv_compat::parse(text.as_bytes());
    let continuations: HashSet<_> =
        variables.values().flat_map(|value| value.split('\n').skip(1)).map(bare).collect();
    let lines = text.lines().zip(1..).filter(|(line, _)| !continuations.contains(bare(line)));
    let doubts = lines.filter_map(|(line, number)| {
        let (cause, fix) = doubt(line.trim())?;
        Some(Problem::new(source.path(), cause, fix).on_line(Some(number)))
    });
    warnings.extend(doubts.take(MAX_WARNINGS));
    let allowed = variables.iter().filter(|(name, _)| !is_loader_variable(name));
    allowed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// A line of a quoted value, without the quote that may close it.
fn bare(line: &str) -> &str {
    line.split(['"', '\'', '`']).next().unwrap_or_default().trim()
}

/// The cause and the fix, if the line is no assignment, or one that Node and python-dotenv read differently.
fn doubt(line: &str) -> Option<(&'static str, &'static str)> {
    if line.is_empty() || line.starts_with('#') {
        return None;
    }
    let assigned = dotenv_compat::parse(line.as_bytes());
    let Some(value) = assigned.values().next() else {
        return Some(("this line cannot be read and is skipped", "write NAME=value"));
    };
    let written = line.split_once('=')?.1;
    if written.starts_with('#') || (!value.is_empty() && written.trim().starts_with(&format!("{value}#"))) {
        let fix = "put the value in single quotes, or a space before a comment";
        return Some(("this value ends at its `#`, as in Node, but python-dotenv would read on", fix));
    }
    let has_escape = written.trim().starts_with('"') && (value.contains("\\\"") || value.contains("\\\\"));
    has_escape.then_some((
        "this value keeps its backslashes, as in Node, but python-dotenv would drop some",
        "put the value in single quotes, with no escapes",
    ))
}
