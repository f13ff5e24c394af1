//! Finds the files that the host reaches by a link or a setting, whatever they are called.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk::{Disk, Resolved};
use crate::git_config::{self, Setting};
use crate::git_layout::{self, FileKind, as_path, pointer};
use crate::git_settings::is_command;
use crate::is_env_file;
use crate::names::{self, folded};

/// In a longer folder, the names of interest are looked up one by one.
const MAX_LISTED: usize = 256;
/// Past any of the next four limits, a link or a setting that was not followed could lead to any file, so the
/// whole workspace counts as host-executed. The first is on the entries below one hooks or client folder.
const MAX_SEARCHED_ENTRIES: usize = 32_768;
/// How many of those entries may be folders or links, which take more work than plain files.
const MAX_SEARCHED_BRANCHES: usize = 2048;
/// How many config files one repository may have, counting the user's and all that are included.
const MAX_CONFIG_FILES: usize = 64;
/// How many different words that look like paths the commands in those files may have.
const MAX_COMMAND_PATHS: usize = 2048;
/// In the user's home these are often links into a repository of dotfiles.
const SHELL_FILES: [&str; 7] =
    [".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".vimrc"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RouteRole {
    File(FileKind),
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
    /// The workspace, after a search has passed a limit. Any file in it may be the one that was missed.
    Unsearched,
}

/// A path that a link or a setting leads the host to, and what the host does with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub path: PathBuf,
    pub folded: String,
    pub role: RouteRole,
}

/// The user's home and git configs, which apply to every repository.
#[derive(Debug)]
pub(crate) struct UserSettings {
    pub home: Option<PathBuf>,
    pub git_configs: Vec<PathBuf>,
    /// Settings from configs that this process cannot read.
    pub unseen: Vec<Setting>,
}

pub(crate) struct RouteFinder<'a> {
    disk: &'a Disk,
    user: &'a UserSettings,
    pub found: Vec<Route>,
}

impl<'a> RouteFinder<'a> {
    pub(crate) fn new(disk: &'a Disk, user: &'a UserSettings) -> Self {
        Self { disk, user, found: Vec::new() }
    }

    /// Follows the links and settings in the user's own files. They count even outside a repository, since the
    /// workspace may become one.
    pub(crate) fn follow_user(&mut self) {
        let (disk, user) = (self.disk, self.user);
        let settings = self.settings(user.git_configs.clone());
        self.follow_settings(&settings, &disk.workspace);
        if let Some(home) = &user.home {
            self.follow_folder(home);
            for name in SHELL_FILES {
                self.follow_link(&home.join(name), RouteRole::Tree);
            }
        }
    }

    /// Follows the links and settings that git, an editor or an agent would use if it were started in this folder.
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
                self.follow_link(&path(), RouteRole::Tree);
            } else if names::is_client_folder(&name) {
                let real = self.follow_link(&path(), RouteRole::ClientFolder);
                self.follow_links_below(&real, names::is_below_client);
            }
            for (_, child) in names::PAIRS.iter().filter(|(parent, _)| *parent == name) {
                let real = self.follow_link(&path().join(child), RouteRole::Tree);
                self.follow_links_below(&real, |_| true);
            }
        }
    }

    /// Notes the target of a `.env` that is a link, unless it is a template or a folder, which holds no secrets.
    fn follow_env_link(&mut self, link: &Path) {
        let Resolved { path, links } = self.disk.resolve(link);
        let is_template =
            path.file_name().is_some_and(|name| folded(name).starts_with(".env.") && !is_env_file(name));
        if !links.is_empty() && !is_template && self.disk.kind(&path).is_some_and(|kind| kind.is_file()) {
            self.found.push(Route { folded: folded(path.as_os_str()), path, role: RouteRole::EnvTarget });
        }
    }

    fn follow_dot_git(&mut self, dot_git: &Path, work_tree: &Path) {
        let real = self.disk.resolve(dot_git).path;
        match self.disk.read(&real) {
            Some(content) => {
                self.follow_link(dot_git, RouteRole::File(FileKind::GitFile));
                if let Some(target) = pointer(&content, "gitdir: ") {
                    self.follow_repository(&work_tree.join(target), work_tree);
                }
            }
            None => self.follow_repository(dot_git, work_tree),
        }
    }

    pub(crate) fn follow_repository(&mut self, git_folder: &Path, work_tree: &Path) {
        let own = self.add(git_folder, RouteRole::GitFolder);
        let common = self.disk.read(&self.disk.resolve(&own.join("commondir")).path);
        let common = common.as_deref().and_then(|content| pointer(content, ""));
        let common =
            common.map_or_else(|| own.clone(), |path| self.add(&own.join(path), RouteRole::GitFolder));
        for (names, kind) in git_layout::FILES {
            self.follow_link(&own.join(names.join("/")), RouteRole::File(kind));
        }
        let hooks = self.follow_link(&common.join("hooks"), RouteRole::Hooks);
        self.follow_links_below(&hooks, names::is_below_hooks);
        let mut files = self.user.git_configs.clone();
        files.extend([common.join("config"), own.join("config.worktree")]);
        let settings = self.settings(files);
        self.follow_settings(&settings, work_tree);
    }

    /// The settings of these files and of all that they include. A condition may hold later, so each counts.
    pub(crate) fn settings(&mut self, files: Vec<PathBuf>) -> Vec<Setting> {
        let (mut files, mut settings) = (VecDeque::from(files), self.user.unseen.clone());
        let (mut seen, mut count) = (HashSet::new(), 0);
        while let Some(file) = files.pop_front() {
            // Includes are relative to the folder, so a link to the same file from another folder is read again.
            let folder = self.disk.resolve(file.parent().unwrap_or(&file)).path;
            let is_new = seen.insert(folder.join(file.file_name().unwrap_or_default()));
            count += 1;
            if count > MAX_CONFIG_FILES {
                self.give_up();
                break;
            }
            let real = self.add(&file, RouteRole::File(FileKind::GitConfig));
            let content = is_new.then(|| self.disk.read(&real)).flatten();
            for setting in content.and_then(|it| git_config::parse(&it)).unwrap_or_default() {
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
                let real = self.add(&path, RouteRole::HooksAmongOthers);
                self.follow_links_below(&real, |parts| matches!(parts, [name] if names::is_git_hook(name)));
            } else {
                let real = self.add(&path, RouteRole::Hooks);
                self.follow_links_below(&real, names::is_below_hooks);
            }
        }
        let commands =
            settings.iter().filter(|it| is_command(it)).filter_map(|setting| setting.value.as_deref());
        let words = commands.flat_map(|command| command.split(|byte| b" \t!\"';&|".contains(byte)));
        let is_path = |word: &&[u8]| word.iter().any(|byte| b"/.".contains(byte)) && !word.contains(&b'$');
        let mut seen = HashSet::new();
        for (count, word) in words.filter(is_path).filter(|word| seen.insert(*word)).enumerate() {
            if count == MAX_COMMAND_PATHS {
                return self.give_up();
            }
            let path = self.expand(word, work_tree);
            if self.disk.kind(&path).is_some_and(|kind| !kind.is_dir()) {
                self.add(&path, RouteRole::File(FileKind::Code));
            }
        }
    }

    fn give_up(&mut self) {
        let path = self.disk.workspace.clone();
        self.found.push(Route { folded: folded(path.as_os_str()), path, role: RouteRole::Unsearched });
    }

    fn expand(&self, value: &[u8], base: &Path) -> PathBuf {
        match (as_path(value).strip_prefix("~"), &self.user.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(as_path(value)),
        }
    }

    /// Outside the workspace only the first level is searched: a client's folder in the home is large.
    fn follow_links_below(&mut self, top: &Path, is_run: fn(&[&str]) -> bool) {
        let mut folders = VecDeque::from([(top.to_owned(), Vec::<String>::new())]);
        let (mut entries, mut branches) = (0, 0);
        while let Some((folder, above)) = folders.pop_front() {
            for (name, kind) in self.disk.list(&folder) {
                entries += 1;
                branches += usize::from(!kind.is_file());
                if entries > MAX_SEARCHED_ENTRIES || branches > MAX_SEARCHED_BRANCHES {
                    return self.give_up();
                }
                if kind.is_file() {
                    continue;
                }
                let below = [above.as_slice(), &[folded(&name)]].concat();
                let parts: Vec<_> = below.iter().map(String::as_str).collect();
                if !is_run(&parts) || parts.iter().any(|name| names::holds_packages(name)) {
                    continue;
                }
                let real = self.follow_link(&folder.join(name), RouteRole::Tree);
                let workspace = &self.disk.workspace;
                let is_loop = folder.starts_with(&real) || real == *workspace;
                if real.starts_with(workspace)
                    && !is_loop
                    && self.disk.kind(&real).is_some_and(|it| it.is_dir())
                {
                    folders.push_back((real, below));
                }
            }
        }
    }

    /// Resolves the path, and notes it as a route if a link is on the way. Without a link, its name already shows
    /// what it is.
    fn follow_link(&mut self, path: &Path, role: RouteRole) -> PathBuf {
        let resolved = self.disk.resolve(path);
        // A link to the whole project, as in `.devcontainer/src`, does not make all of it a script.
        let is_project = path.parent().is_some_and(|parent| parent.starts_with(&resolved.path));
        match role {
            _ if resolved.links.is_empty() => resolved.path,
            RouteRole::Hooks if is_project => self.add(path, RouteRole::HooksAmongOthers),
            RouteRole::Tree if is_project => resolved.path,
            _ => self.add(path, role),
        }
    }

    fn add(&mut self, path: &Path, role: RouteRole) -> PathBuf {
        let resolved = self.disk.resolve(path);
        let links = resolved.links.into_iter().map(|link| (link, RouteRole::Link));
        for (path, role) in links.chain([(resolved.path.clone(), role)]) {
            self.found.push(Route { folded: folded(path.as_os_str()), path, role });
        }
        resolved.path
    }
}
