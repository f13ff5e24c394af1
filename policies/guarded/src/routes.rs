//! Finds the files that the host reaches by a link or a setting, whatever they are called.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::disk::{Disk, Resolved};
use crate::git_config::{self, Setting};
use crate::git_layout::{self, Kind, as_path, pointer};
use crate::git_settings::is_command;
use crate::is_env_file;
use crate::names::{self, folded};

/// In a longer folder, the names of interest are looked up one by one.
const MAX_LISTED: usize = 256;
/// How many entries of one hooks or client folder are searched for links.
const MAX_SEARCHED: usize = 2048;
/// How many files one repository's config may include, and how many scripts it may name.
const MAX_INCLUDED: usize = 64;
/// In the user's home these are often links into a repository of dotfiles.
const SHELL_FILES: [&str; 7] =
    [".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".vimrc"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    File(Kind),
    /// A link on the way to something else.
    Link,
    /// A file that is run, or a folder of which all may be.
    Tree,
    Hooks,
    /// A hooks folder that holds the project too, so only the hooks' own names count.
    HooksAmongOthers,
    ClientFolder,
    GitFolder,
    /// What a `.env` that is a link leads to.
    EnvTarget,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub path: PathBuf,
    pub folded: String,
    pub role: Role,
}

/// Whose settings apply to every repository.
#[derive(Debug)]
pub(crate) struct User {
    pub home: Option<PathBuf>,
    pub git_configs: Vec<PathBuf>,
}

pub(crate) struct Finder<'a> {
    disk: &'a Disk,
    user: &'a User,
    pub found: Vec<Route>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(disk: &'a Disk, user: &'a User) -> Self {
        Self { disk, user, found: Vec::new() }
    }

    /// What the user's own files lead to. The workspace may become a repository at any time.
    pub(crate) fn follow_user(&mut self) {
        let (disk, user) = (self.disk, self.user);
        let settings = self.settings(user.git_configs.clone());
        self.follow_settings(&settings, &disk.workspace);
        if let Some(home) = &user.home {
            self.follow_folder(home);
            for name in SHELL_FILES {
                self.follow_link(&home.join(name), Role::Tree);
            }
        }
    }

    /// What the host is led to when it is started in this folder.
    pub(crate) fn follow_folder(&mut self, folder: &Path) {
        let mut entries: Vec<_> = self.disk.list(folder).map(|(name, _)| name).take(MAX_LISTED + 1).collect();
        if entries.len() > MAX_LISTED {
            let known = names::FILES
                .iter()
                .chain(names::FOLDERS)
                .chain(names::PAIRS.iter().map(|(parent, _)| parent));
            let known = known.chain(&[".git", "HEAD", ".env", ".env.local"]).map(OsString::from);
            entries = known.filter(|name| self.disk.kind(&folder.join(name)).is_some()).collect();
        }
        for entry in entries {
            let (name, path) = (folded(&entry), || folder.join(&entry));
            if name == ".git" {
                self.follow_dot_git(&path(), folder);
            } else if name == "head"
                && ["objects", "commondir"].iter().any(|it| self.disk.kind(&folder.join(it)).is_some())
            {
                self.follow_repository(folder, folder);
            } else if is_env_file(&entry) {
                self.follow_env_link(&path());
            } else if names::is_client_file(&name) {
                self.follow_link(&path(), Role::Tree);
            } else if names::is_client_folder(&name) {
                let real = self.follow_link(&path(), Role::ClientFolder);
                self.follow_links_below(&real, names::is_below_client);
            }
            for (_, child) in names::PAIRS.iter().filter(|(parent, _)| *parent == name) {
                let real = self.follow_link(&path().join(child), Role::Tree);
                self.follow_links_below(&real, |_| true);
            }
        }
    }

    /// A link to a template or to a virtualenv hides nothing.
    fn follow_env_link(&mut self, link: &Path) {
        let Resolved { path, links } = self.disk.resolve(link);
        let is_template =
            path.file_name().is_some_and(|name| folded(name).starts_with(".env.") && !is_env_file(name));
        if !links.is_empty() && !is_template && self.disk.kind(&path).is_some_and(|kind| kind.is_file()) {
            self.found.push(Route { folded: folded(path.as_os_str()), path, role: Role::EnvTarget });
        }
    }

    fn follow_dot_git(&mut self, dot_git: &Path, work_tree: &Path) {
        let real = self.disk.resolve(dot_git).path;
        match self.disk.read(&real) {
            Some(content) => {
                self.follow_link(dot_git, Role::File(Kind::GitFile));
                if let Some(target) = pointer(&content, "gitdir: ") {
                    self.follow_repository(&work_tree.join(target), work_tree);
                }
            }
            None => self.follow_repository(dot_git, work_tree),
        }
    }

    pub(crate) fn follow_repository(&mut self, git_folder: &Path, work_tree: &Path) {
        let own = self.add(git_folder, Role::GitFolder);
        let common = self.disk.read(&self.disk.resolve(&own.join("commondir")).path);
        let common = common.as_deref().and_then(|content| pointer(content, ""));
        let common = common.map_or_else(|| own.clone(), |path| self.add(&own.join(path), Role::GitFolder));
        for (names, kind) in git_layout::FILES {
            self.follow_link(&own.join(names.join("/")), Role::File(kind));
        }
        let hooks = self.follow_link(&common.join("hooks"), Role::Hooks);
        self.follow_links_below(&hooks, names::is_below_hooks);
        let mut files = self.user.git_configs.clone();
        files.extend([common.join("config"), own.join("config.worktree")]);
        let settings = self.settings(files);
        self.follow_settings(&settings, work_tree);
    }

    /// The settings of these files and of all that they include. A condition may hold later, so each counts.
    fn settings(&mut self, files: Vec<PathBuf>) -> Vec<Setting> {
        let (mut files, mut settings) = (VecDeque::from(files), Vec::new());
        for _ in 0..MAX_INCLUDED {
            let Some(file) = files.pop_front() else { break };
            let real = self.add(&file, Role::File(Kind::GitConfig));
            for setting in self.disk.read(&real).and_then(|it| git_config::parse(&it)).unwrap_or_default() {
                match (setting.name(), &setting.value, file.parent()) {
                    (("include" | "includeif", "path"), Some(value), Some(folder)) => {
                        files.push_back(self.expand(value, folder));
                    }
                    _ => settings.push(setting),
                }
            }
        }
        settings
    }

    fn follow_settings(&mut self, settings: &[Setting], work_tree: &Path) {
        let hooks = settings.iter().filter(|setting| setting.name() == ("core", "hookspath"));
        for value in hooks.filter_map(|setting| setting.value.as_deref()).filter(|value| !value.is_empty()) {
            let path = self.expand(value, work_tree);
            if work_tree.starts_with(self.disk.resolve(&path).path) {
                let real = self.add(&path, Role::HooksAmongOthers);
                self.follow_links_below(&real, |parts| matches!(parts, [name] if names::is_git_hook(name)));
            } else {
                let real = self.add(&path, Role::Hooks);
                self.follow_links_below(&real, names::is_below_hooks);
            }
        }
        let commands =
            settings.iter().filter(|it| is_command(it)).filter_map(|setting| setting.value.as_deref());
        let words = commands.flat_map(|command| command.split(|byte| b" \t!\"';&|".contains(byte)));
        let is_path = |word: &&[u8]| word.iter().any(|byte| b"/.".contains(byte)) && !word.contains(&b'$');
        for word in words.filter(is_path).take(MAX_INCLUDED) {
            let path = self.expand(word, work_tree);
            if self.disk.kind(&path).is_some_and(|kind| !kind.is_dir()) {
                self.add(&path, Role::File(Kind::Code));
            }
        }
    }

    fn expand(&self, value: &[u8], base: &Path) -> PathBuf {
        match (as_path(value).strip_prefix("~"), &self.user.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(as_path(value)),
        }
    }

    /// Outside the workspace only the first level is searched: a client's folder in the home is large.
    fn follow_links_below(&mut self, top: &Path, is_run: fn(&[&str]) -> bool) {
        let (mut folders, mut left) =
            (VecDeque::from([(top.to_owned(), Vec::<String>::new())]), MAX_SEARCHED);
        while let Some((folder, above)) = folders.pop_front() {
            for (name, kind) in self.disk.list(&folder).take(left) {
                left -= 1;
                if kind.is_file() {
                    continue;
                }
                let below = [above.as_slice(), &[folded(&name)]].concat();
                let parts: Vec<_> = below.iter().map(String::as_str).collect();
                if !is_run(&parts) || parts.iter().any(|name| names::holds_packages(name)) {
                    continue;
                }
                let real = self.follow_link(&folder.join(name), Role::Tree);
                let workspace = &self.disk.workspace;
                if real.starts_with(workspace)
                    && real != *workspace
                    && self.disk.kind(&real).is_some_and(|it| it.is_dir())
                {
                    folders.push_back((real, below));
                }
            }
        }
    }

    /// Notes where the path ends if a link is on the way: otherwise its name says enough.
    fn follow_link(&mut self, path: &Path, role: Role) -> PathBuf {
        let resolved = self.disk.resolve(path);
        // A link to the whole project, as in `.devcontainer/src`, does not make all of it a script.
        let is_project = path.parent().is_some_and(|parent| parent.starts_with(&resolved.path));
        match role {
            _ if resolved.links.is_empty() => resolved.path,
            Role::Hooks if is_project => self.add(path, Role::HooksAmongOthers),
            Role::Tree if is_project => resolved.path,
            _ => self.add(path, role),
        }
    }

    fn add(&mut self, path: &Path, role: Role) -> PathBuf {
        let resolved = self.disk.resolve(path);
        let links = resolved.links.into_iter().map(|link| (link, Role::Link));
        for (path, role) in links.chain([(resolved.path.clone(), role)]) {
            self.found.push(Route { folded: folded(path.as_os_str()), path, role });
        }
        resolved.path
    }
}
