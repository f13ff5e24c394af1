//! Finds a program by name: on PATH, then where installers put it, since a desktop client's PATH is minimal.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::places::PathTrust;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// In the user's home.
const USUAL_FOLDERS: [&str; 10] = [
    ".local/bin",
    ".cargo/bin",
    ".volta/bin",
    ".local/share/fnm/aliases/default/bin",
    ".fnm/aliases/default/bin",
    ".local/share/mise/shims",
    ".asdf/shims",
    ".pyenv/shims",
    ".bun/bin",
    ".deno/bin",
];
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/local/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/bin", "/bin"];

#[derive(Clone)]
pub struct Search {
    pub path: Vec<PathBuf>,
    fallback: Vec<PathBuf>,
}

impl Search {
    /// Relative entries of `path` are left out: they would lead into the workspace.
    pub fn new(path: Option<&str>, user_home: &Path) -> Self {
        let path = std::env::split_paths(path.unwrap_or(DEFAULT_PATH)).filter(|it| it.is_absolute());
        let usual = USUAL_FOLDERS.iter().map(|folder| user_home.join(folder));
        let fallback = usual.chain(nvm_default(user_home)).chain(SYSTEM_FOLDERS.map(PathBuf::from));
        Self { path: path.collect(), fallback: fallback.collect() }
    }

    /// Without the folders that a sandbox could change.
    pub fn trusted(mut self, places: &PathTrust) -> Self {
        self.path.retain(|folder| places.follow(folder).trusted);
        self.fallback.retain(|folder| places.follow(folder).trusted);
        self
    }

    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.path.iter().chain(&self.fallback)
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        self.folders().map(|folder| folder.join(name)).find(|path| is_program(path))
    }
}

pub fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// As the value of PATH.
pub(crate) fn join<'a>(folders: impl IntoIterator<Item = &'a PathBuf>) -> String {
    folders.into_iter().map(|folder| folder.to_string_lossy()).collect::<Vec<_>>().join(":")
}

/// The newest Node that nvm's `default` alias matches, else its newest of all.
fn nvm_default(user_home: &Path) -> Option<PathBuf> {
    let nvm = user_home.join(".nvm");
    let numbers = |text: &str| -> Option<Vec<u32>> {
        text.trim().trim_start_matches('v').split('.').map(|part| part.parse().ok()).collect()
    };
    // An alias may name another, as `default` names `lts/*`.
    let alias = |name: &String| std::fs::read_to_string(nvm.join("alias").join(name.trim())).ok();
    let wanted = std::iter::successors(Some("default".into()), alias).take(8).find_map(|it| numbers(&it));
    let installed = std::fs::read_dir(nvm.join("versions/node")).ok()?.flatten();
    let ranked = installed.filter_map(|entry| {
        let version = numbers(entry.file_name().to_str()?)?;
        Some((wanted.as_ref().is_some_and(|wanted| version.starts_with(wanted)), version, entry.path()))
    });
    ranked.max().map(|(_, _, folder)| folder.join("bin"))
}
