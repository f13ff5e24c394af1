//! Tells whether a package client is at work in a sandbox. TLS hides who is speaking, and a flag leaves no file.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Its value tells one sandbox's processes from all others.
pub(super) const VARIABLE: &str = "IC_GATEWAY_SANDBOX_ID";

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
pub(super) fn is_installing(sandbox: &str, port: Option<u16>) -> bool {
    let runs_client = |process: &PathBuf| is_client(&text(&process.join("cmdline")));
    processes().filter(runs_client).any(|process| is_in(sandbox, &process) && has_connection(&process, port))
}

/// False for an agent on another machine, or in a container beside the gateway's.
pub(super) fn is_in_sight(sandbox: &str) -> bool {
    processes().any(|process| is_in(sandbox, &process))
}

fn processes() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter(|it| it.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit)).map(|it| it.path())
}

/// Empty if the process has ended, or is another user's.
fn text(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

fn is_in(sandbox: &str, process: &Path) -> bool {
    text(&process.join("environ")).contains(&format!("{VARIABLE}={sandbox}"))
}

fn has_connection(process: &Path, port: Option<u16>) -> bool {
    const LOCAL_COLUMN: usize = 1;
    const INODE_COLUMN: usize = 9;
    let open = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    let open: HashSet<_> = open.filter_map(|file| file.path().read_link().ok()).collect();
    let tables = text(&process.join("net/tcp")) + &text(&process.join("net/tcp6"));
    let ending = port.map(|port| format!(":{port:04X}")).unwrap_or_default();
    let rows = tables.lines().map(str::split_whitespace);
    let rows = rows.filter(|row| row.clone().nth(LOCAL_COLUMN).is_some_and(|local| local.ends_with(&ending)));
    let mut inodes = rows.filter_map(|mut row| row.nth(INODE_COLUMN));
    inodes.any(|inode| open.contains(Path::new(&format!("socket:[{inode}]"))))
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
    fn a_connection_is_found_by_its_own_port() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let holds = |port| has_connection("/proc/self".as_ref(), port);
        assert!(holds(None) && holds(Some(stream.local_addr().unwrap().port())));
        assert!(!holds(Some(1)));
    }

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
