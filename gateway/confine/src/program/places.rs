//! Which paths can be believed, and which folders are too wide to open on a guess.

use std::path::{Component, Path, PathBuf};

use ic_policy::Policy;
use ic_session::Location;

use crate::reach::real_path;

/// The kernel's own limit.
pub const MAX_LINKS: usize = 40;

/// Version managers' folders in the user's home. They hold published software and no secret, so even a
/// pointer that an agent could have planted may open one.
pub(super) const TOOLCHAINS: [&str; 12] = [
    ".nvm/versions",
    ".config/nvm/versions",
    ".fnm/node-versions",
    ".local/share/fnm/node-versions",
    ".volta/tools",
    ".asdf/installs",
    ".local/share/mise/installs",
    ".pyenv",
    ".rbenv",
    ".nodenv",
    ".local/share/uv/python",
    ".rustup/toolchains",
];

pub struct PathTrust {
    pub user_home: PathBuf,
    /// What some sandbox may write.
    writable: Vec<PathBuf>,
    /// The credential stores and the gateway's home.
    secrets: Vec<PathBuf>,
}

/// Where a path leads.
pub struct FollowedPath {
    pub real: PathBuf,
    pub(crate) links: Vec<PathBuf>,
    /// No step of it is one that a sandbox could have changed.
    pub trusted: bool,
}

impl PathTrust {
    pub fn new(location: &Location, policy: &Policy, granted: impl Iterator<Item = PathBuf>) -> Self {
        let mut secrets = policy.credential_stores().to_vec();
        secrets.push(real_path(location.home.root()));
        Self { secrets, ..Self::of_writers(location, granted) }
    }

    /// Enough to tell which paths can be believed.
    pub(crate) fn of_writers(location: &Location, granted: impl Iterator<Item = PathBuf>) -> Self {
        Self {
            user_home: real_path(&location.environment.user_home),
            writable: granted.map(|path| real_path(&path)).chain([location.workspace.clone()]).collect(),
            secrets: Vec::new(),
        }
    }

    /// Resolves an absolute path one step at a time.
    pub fn follow(&self, path: &Path) -> FollowedPath {
        let mut route = FollowedPath { real: PathBuf::new(), links: Vec::new(), trusted: true };
        let mut rest = path.to_owned();
        loop {
            let mut components = rest.components();
            match components.next() {
                None => return route,
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) => drop(route.real.pop()),
                Some(name) => route.real.push(name),
            }
            rest = components.as_path().to_owned();
            route.trusted &= !self.writable.iter().any(|folder| route.real.starts_with(folder));
            if let Ok(target) = std::fs::read_link(&route.real) {
                if route.links.len() == MAX_LINKS {
                    return FollowedPath { trusted: false, ..route };
                }
                route.links.push(route.real.clone());
                route.real.pop();
                rest = target.join(rest);
            }
        }
    }

    /// The user's home, or a folder such as `~/.config` that is shared by many programs.
    pub(crate) fn is_too_wide(&self, folder: &Path) -> bool {
        self.user_home.starts_with(folder) || self.secrets.iter().any(|secret| secret.starts_with(folder))
    }

    /// What the programs in `prefix/bin` are likely to need.
    pub(crate) fn parts_of_prefix(&self, prefix: &Path) -> Vec<PathBuf> {
        let whole = ["bin", "include", "lib", "lib64", "libexec", "share", "ssl", "pyvenv.cfg"];
        let parts = if self.is_too_wide(prefix) { &["lib"][..] } else { &whole };
        parts.iter().map(|part| prefix.join(part)).filter(|part| part.exists()).collect()
    }

    /// The version manager's folder that holds a resolved path.
    pub(crate) fn toolchain_of(&self, real: &Path) -> Option<PathBuf> {
        let folders = TOOLCHAINS.iter().map(|folder| self.user_home.join(folder));
        folders.into_iter().find(|folder| real.starts_with(folder))
    }
}

/// Where a path of the user's leads. `None` if a link in any workspace, past or present, leads out of that workspace.
pub fn follow_users_links(location: &Location, path: &Path) -> Option<PathBuf> {
    let FollowedPath { real, links, .. } = PathTrust::of_writers(location, std::iter::empty()).follow(path);
    let store = location.trust_store();
    let stays = |link: &PathBuf| store.workspaces_above(link).first().is_none_or(|it| real.starts_with(it));
    links.iter().all(stays).then_some(real)
}
