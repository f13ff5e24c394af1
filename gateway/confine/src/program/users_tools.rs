//! The tools that the user installed in their home, which an agent may run as it would outside.
//!
//! Nobody named these, so less is opened than for a program on a command line: never the project around one.

use std::fs;
use std::path::{Path, PathBuf};

use ic_session::Location;

use super::places::{FollowedPath, PathTrust, TOOLCHAINS};
use super::pointers::{MAX_INTERPRETERS, base_python, interpreter_of};
use super::search::{Search, is_program};
use crate::reach::real_path;
use crate::system::is_system;
use crate::variables::{Variables, users_variables};

/// In one folder on PATH.
const MAX_PROGRAMS: usize = 2048;
/// Each costs a mount, and a little on every file that the agent opens.
const MAX_OPENED: usize = 512;

/// A tool that finds its files below `HOME`, which is another folder inside.
struct ToolHome {
    /// Tells the tool where they are.
    variable: &'static str,
    /// The default, in the user's home.
    usual: Option<&'static str>,
    /// What is opened there. With none, all of it.
    parts: &'static [&'static str],
}

const TOOL_HOMES: [ToolHome; 11] = [
    ToolHome { variable: "RUSTUP_HOME", usual: Some(".rustup"), parts: &[] },
    ToolHome { variable: "PYENV_ROOT", usual: Some(".pyenv"), parts: &[] },
    ToolHome { variable: "RBENV_ROOT", usual: Some(".rbenv"), parts: &[] },
    ToolHome { variable: "VOLTA_HOME", usual: Some(".volta"), parts: &[] },
    ToolHome { variable: "ASDF_DATA_DIR", usual: Some(".asdf"), parts: &[] },
    ToolHome { variable: "MISE_DATA_DIR", usual: Some(".local/share/mise"), parts: &[] },
    ToolHome { variable: "UV_PYTHON_INSTALL_DIR", usual: Some(".local/share/uv/python"), parts: &[] },
    ToolHome {
        variable: "NVM_DIR",
        usual: Some(".nvm"),
        parts: &["versions", "alias", "nvm.sh", "nvm-exec"],
    },
    ToolHome { variable: "JAVA_HOME", usual: None, parts: &[] },
    ToolHome { variable: "GOROOT", usual: None, parts: &[] },
    ToolHome { variable: "ASDF_DIR", usual: None, parts: &[] },
];
/// They say which version or environment is active.
const CHOICES: [&str; 9] = [
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "NODENV_VERSION",
    "NVM_BIN",
    "MISE_ENV",
];
/// Managers look for these in every folder above the current one.
const VERSION_FILES: [&str; 7] = [
    ".node-version",
    ".nvmrc",
    ".python-version",
    ".ruby-version",
    ".tool-versions",
    "rust-toolchain",
    "rust-toolchain.toml",
];
/// A prefix that has one of these is a virtualenv, a Go or a JDK, and is needed whole.
const WHOLE_PREFIX_MARKERS: [&str; 3] = ["pyvenv.cfg", "pkg/tool", "lib/modules"];

pub struct UsersTools {
    pub(super) readable: Vec<PathBuf>,
    pub(super) variables: Variables,
}

impl UsersTools {
    pub fn find(location: &Location, places: &PathTrust, search: &Search) -> Self {
        let variables = users_variables(location, &CHOICES);
        let mut finder =
            Finder { places, tools: Self { readable: Vec::new(), variables }, opened: Vec::new() };
        TOOL_HOMES.iter().for_each(|home| finder.add_tool_home(location, home));
        // A virtualenv in the workspace may lead to any of these.
        TOOLCHAINS.iter().for_each(|folder| finder.open(&places.user_home.join(folder)));
        finder.add_version_choices(location);
        for folder in &search.path {
            finder.add_path_entry(folder);
        }
        if let Some(virtualenv) = location.environment.get("VIRTUAL_ENV").filter(|it| it.starts_with('/')) {
            finder.add_program(&Path::new(virtualenv).join("bin/python"), 0);
        }
        if finder.opened.len() == MAX_OPENED {
            tracing::warn!(
                "only {MAX_OPENED} places that your tools need are open; pass --allow-read for more"
            );
        }
        finder.tools
    }

    pub fn opens(&self, path: &Path) -> bool {
        let real = real_path(path);
        self.readable.iter().any(|open| real.starts_with(real_path(open)))
    }
}

struct Finder<'a> {
    places: &'a PathTrust,
    tools: UsersTools,
    /// Where the readable paths lead.
    opened: Vec<PathBuf>,
}

impl Finder<'_> {
    fn add_tool_home(&mut self, location: &Location, ToolHome { variable, usual, parts }: &ToolHome) {
        let environment = &location.environment;
        let usual = usual.map(|usual| {
            match (usual.strip_prefix(".local/share/"), environment.get("XDG_DATA_HOME")) {
                (Some(name), Some(data)) => Path::new(data).join(name),
                _ => environment.user_home.join(usual),
            }
        });
        let folder = environment.get(variable).map(PathBuf::from).or(usual);
        let Some(folder) = folder.filter(|folder| folder.is_absolute() && folder.is_dir()) else { return };
        self.tools.variables.insert((*variable).into(), folder.display().to_string());
        if parts.is_empty() {
            self.open(&folder);
        }
        parts.iter().for_each(|part| self.open(&folder.join(part)));
        // `rustup toolchain link` makes links that lead out of its home.
        entries(&folder.join("toolchains")).for_each(|toolchain| self.open(&toolchain));
    }

    fn add_version_choices(&mut self, location: &Location) {
        for folder in location.workspace.ancestors().skip(1) {
            // A link here came with a clone, and could lead anywhere.
            let files = VERSION_FILES.iter().map(|name| folder.join(name));
            files
                .filter(|file| file.symlink_metadata().is_ok_and(|it| it.is_file()))
                .for_each(|file| self.open(&file));
        }
        let is_choice = |name: &str| {
            (name.starts_with("ASDF_") || name.starts_with("MISE_")) && name.ends_with("_VERSION")
        };
        let chosen = location.environment.variables.iter().filter(|(name, _)| is_choice(name));
        self.tools.variables.extend(chosen.map(|(name, value)| (name.clone(), value.clone())));
        if self.tools.variables.contains_key("MISE_DATA_DIR") {
            // What mise runs for the project is confined here. The user's own file is hidden, and has a stand-in.
            let ignored = self.places.user_home.join(".config/mise");
            let settings =
                [("MISE_TRUSTED_CONFIG_PATHS", &location.workspace), ("MISE_IGNORED_CONFIG_PATHS", &ignored)];
            self.tools
                .variables
                .extend(settings.map(|(name, path)| (name.into(), path.display().to_string())));
        }
    }

    fn add_path_entry(&mut self, folder: &Path) {
        let route = self.places.follow(folder);
        let is_in_home = [folder, &route.real].iter().any(|it| it.starts_with(&self.places.user_home));
        if !route.trusted || !is_in_home {
            return;
        }
        let is_managed = self.covers(&route.real);
        self.open(folder);
        self.add_surroundings(&route.real, 0);
        if self.places.user_home.join(".local/bin") == route.real {
            self.add_user_site();
        }
        // A manager's folder is open whole, and has hundreds of shims that all need the same.
        let programs = entries(folder).filter(|it| !is_managed || it.is_symlink());
        programs.for_each(|program| self.add_program(&program, 0));
    }

    /// Python looks for what `pip install --user` added under HOME.
    fn add_user_site(&mut self) {
        let prefix = self.places.user_home.join(".local");
        let is_pythons = |it: PathBuf| it.join("site-packages").is_dir();
        if entries(&prefix.join("lib")).any(is_pythons) {
            self.tools.variables.insert("PYTHONUSERBASE".into(), prefix.display().to_string());
        }
    }

    /// Opens a program, where its links lead, and its interpreter.
    fn add_program(&mut self, path: &Path, depth: usize) {
        let FollowedPath { real, links, trusted } = self.places.follow(path);
        if !trusted || depth == MAX_INTERPRETERS || !is_program(&real) {
            return;
        }
        // A virtualenv's Python is a link that leads out of it, so each stop on the way counts.
        for folder in links.iter().chain([&real]).filter(|it| it.is_file()).filter_map(|it| it.parent()) {
            self.add_surroundings(folder, depth);
        }
        self.open(path);
        if let Some(interpreter) = interpreter_of(&real).filter(|name| name.starts_with('/')) {
            self.add_program(interpreter.as_ref(), depth + 1);
        }
    }

    /// Opens what was installed together with the programs in `folder`.
    fn add_surroundings(&mut self, folder: &Path, depth: usize) {
        if is_system(folder) {
            return;
        }
        if let Some(modules) = folder.ancestors().filter(|it| it.ends_with("node_modules")).last() {
            self.open(modules);
        }
        let prefix =
            folder.parent().filter(|prefix| folder.ends_with("bin") && *prefix != self.places.user_home);
        let Some(prefix) = prefix.filter(|prefix| !self.covers(prefix)) else { return };
        if WHOLE_PREFIX_MARKERS.iter().any(|marker| prefix.join(marker).exists()) {
            self.open(prefix);
        }
        self.places.parts_of_prefix(prefix).iter().for_each(|part| self.open(part));
        if let Some(python) = base_python(prefix).filter(|_| self.covers(prefix)) {
            self.add_program(&python, depth + 1);
        }
    }

    fn open(&mut self, path: &Path) {
        let FollowedPath { real, links, trusted } = self.places.follow(path);
        // A link is in sight only if it is in an open folder, or a granted path passes through it.
        let is_open = links.iter().chain([&real]).all(|step| self.covers(step));
        if trusted
            && !is_open
            && real.exists()
            && !self.places.is_too_wide(&real)
            && self.opened.len() < MAX_OPENED
        {
            self.tools.readable.push(path.to_owned());
            self.opened.push(real);
        }
    }

    fn covers(&self, real: &Path) -> bool {
        is_system(real) || self.opened.iter().any(|open| real.starts_with(open))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_PROGRAMS).map(|entry| entry.path())
}
