//! Tells whether a package client is at work in a sandbox.
//!
//! A TLS connection does not show which program made it, and a registry that a flag names is in no file.

use ic_sandbox::HostProcess;

/// Its value tells one sandbox's processes from all others.
pub(crate) const VARIABLE: &str = "IC_GATEWAY_SANDBOX_ID";

const CLIENTS: [&str; 15] = [
    "npm", "npx", "pnpm", "pnpx", "yarn", "yarnpkg", "bunx", "pip", "pipx", "pipenv", "poetry", "pdm", "uv",
    "uvx", "cargo",
];
const INTERPRETERS: [&str; 3] = ["node", "nodejs", "python"];
/// With any other word, Bun runs a program.
const BUN_INSTALLS: [&str; 6] = ["install", "i", "add", "update", "ci", "x"];

/// Whether a package client holds the connection from `port`, or any connection if that is not known.
///
/// Programs that run beside it or under it are left alone, since they may pin a certificate or need a WebSocket.
pub(crate) fn is_installing(sandbox: &str, port: Option<u16>) -> bool {
    let mut clients = HostProcess::all().filter(|process| is_client(&process.command_line()));
    // The port is enough, so that a client whose environment was cleared is found too.
    clients.any(|process| {
        (port.is_some() || process.has_variable(VARIABLE, sandbox)) && process.has_connection(port)
    })
}

/// False for an agent on another machine, or in a container beside the gateway's.
pub(crate) fn is_in_sight(sandbox: &str) -> bool {
    HostProcess::all().any(|process| process.has_variable(VARIABLE, sandbox))
}

fn is_client(command_line: &str) -> bool {
    let mut words = command_line.split('\0').filter(|word| !word.starts_with('-')).map(stem);
    match words.next() {
        Some("bun") => words.next().is_some_and(|word| BUN_INSTALLS.contains(&word)),
        Some(first) if INTERPRETERS.contains(&first) => {
            words.next().is_some_and(|script| CLIENTS.contains(&script))
        }
        first => first.is_some_and(|program| CLIENTS.contains(&program)),
    }
}

/// `pip` for `/bin/pip3.12` or `__pip-runner__.py`. npm replaces its arguments with a title, such as `npm install @a/b`.
fn stem(word: &str) -> &str {
    let name = if word.starts_with("npm ") { word } else { word.rsplit('/').next().unwrap_or(word) };
    name.trim_start_matches('_').split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_known_however_it_was_started() {
        for (words, want) in [
            ("npm install @corp/own", true),
            ("node|--no-warnings|/p/.yarn/releases/yarn-4.1.0.cjs|install", true),
            ("/my env/bin/python3.12|-m|pip|install", true),
            ("python|/lib/pip/__pip-runner__.py|install", true),
            ("/bin/cargo|build", true),
            ("bun|add|x", true),
            ("bun|server.ts", false),
            ("node|server.js|npm", false),
            ("curl|https://a.test/pip", false),
            ("", false),
        ] {
            assert_eq!(is_client(&words.replace('|', "\0")), want, "{words}");
        }
    }
}
