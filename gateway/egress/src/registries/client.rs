//! The package clients, and the files and variables that decide where each one installs from.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ic_config::Source;
use ic_confine::real_path;
use ic_registry::Ecosystem;
use ic_session::Location;
use serde::Serialize;
use sha2::{Digest, Sha256};

/// apt's lists that hold the distribution's own archives. Any other is a vendor's, on a host with other uses.
pub(crate) const APT_LISTS: [&str; 3] =
    ["sources.list", "sources.list.d/debian.sources", "sources.list.d/ubuntu.sources"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PackageClient {
    Npm,
    Yarn,
    Pip,
    Uv,
    Cargo,
    Apt,
}

/// All that a client's answer depends on.
pub(crate) struct ClientSettings {
    pub(crate) client: PackageClient,
    /// Those that exist, the one that counts most first.
    pub(crate) files: Vec<Source>,
    pub(crate) variables: Vec<(String, String)>,
    /// Its path, size and time.
    program: String,
}

impl PackageClient {
    pub(crate) const ALL: [Self; 6] = [Self::Npm, Self::Yarn, Self::Pip, Self::Uv, Self::Cargo, Self::Apt];

    pub fn ecosystem(self) -> Ecosystem {
        match self {
            Self::Npm | Self::Yarn => Ecosystem::Npm,
            Self::Pip | Self::Uv => Ecosystem::Pypi,
            Self::Cargo => Ecosystem::Cargo,
            Self::Apt => Ecosystem::Apt,
        }
    }

    pub fn name(self) -> &'static str {
        self.programs()[0]
    }

    pub(crate) fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Npm => &["npm"],
            Self::Yarn => &["yarn"],
            Self::Pip => &["pip", "pip3"],
            Self::Uv => &["uv"],
            Self::Cargo => &["cargo"],
            Self::Apt => &["apt-get"],
        }
    }

    /// The value of the first of its variables for a default registry that is set.
    pub fn variable<'a>(self, lookup: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
        let names = match self {
            Self::Npm => &["npm_config_registry", "NPM_CONFIG_REGISTRY"][..],
            Self::Yarn => &["YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER"],
            Self::Pip => &["PIP_INDEX_URL"],
            Self::Uv => &["UV_DEFAULT_INDEX", "UV_INDEX_URL"],
            Self::Cargo | Self::Apt => &[],
        };
        names.iter().find_map(|name| lookup(name))
    }

    /// How its variables' names begin, and a word that each of its settings for a registry holds.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Npm => ("npm_config_", "registry"),
            Self::Yarn => ("yarn_", "registry"),
            Self::Pip => ("pip_", "index"),
            Self::Uv => ("uv_", "index"),
            Self::Cargo => ("cargo_", "registr"),
            Self::Apt => ("apt_", "config"),
        }
    }

    fn files(self, location: &Location, program: Option<&Path>) -> Vec<PathBuf> {
        let environment = &location.environment;
        let named = |name: &str| {
            let value = environment.get(name).or_else(|| environment.get(&name.to_lowercase()));
            value.map(|path| location.absolute(path.as_ref()))
        };
        let in_home = |name: &str| environment.user_home.join(name);
        let config = named("XDG_CONFIG_HOME").unwrap_or_else(|| in_home(".config"));
        let prefix = program.and_then(|program| Some(program.parent()?.parent()?.to_owned()));
        let in_prefix = |name: &str| prefix.as_ref().map(|prefix| prefix.join(name));
        let system = |path: &str| Some(PathBuf::from(path));
        let npmrc = named("NPM_CONFIG_USERCONFIG").or_else(|| Some(in_home(".npmrc")));
        let files = match self {
            Self::Npm => {
                vec![npmrc, named("NPM_CONFIG_GLOBALCONFIG"), in_prefix("etc/npmrc"), system("/etc/npmrc")]
            }
            Self::Yarn => vec![Some(in_home(".yarnrc")), npmrc],
            Self::Pip => vec![
                named("PIP_CONFIG_FILE"),
                in_prefix("pip.conf"),
                Some(config.join("pip/pip.conf")),
                Some(in_home(".pip/pip.conf")),
                system("/etc/pip.conf"),
                system("/etc/xdg/pip/pip.conf"),
            ],
            Self::Uv => vec![
                named("UV_CONFIG_FILE"),
                Some(config.join("uv/uv.toml")),
                system("/etc/xdg/uv/uv.toml"),
                system("/etc/uv/uv.toml"),
            ],
            Self::Cargo => {
                let home = named("CARGO_HOME").unwrap_or_else(|| in_home(".cargo"));
                ["credentials", "credentials.toml", "config", "config.toml"]
                    .map(|it| Some(home.join(it)))
                    .into()
            }
            Self::Apt => {
                let lists = APT_LISTS.map(|list| Some(Path::new("/etc/apt").join(list)));
                [named("APT_CONFIG")].into_iter().chain(lists).collect()
            }
        };
        files.into_iter().flatten().collect()
    }
}

impl ClientSettings {
    pub(crate) fn read(location: &Location, client: PackageClient, program: Option<&Path>) -> Self {
        let (prefix, word) = client.words();
        let variables = location.environment.variables.iter().filter(|(name, _)| {
            let name = name.to_lowercase();
            name.starts_with(prefix) && name.contains(word)
        });
        let status = program.and_then(|program| program.metadata().ok());
        Self {
            client,
            files: client
                .files(location, program)
                .iter()
                .filter_map(|path| read_users(location, path))
                .collect(),
            variables: variables.map(|(name, value)| (name.clone(), value.clone())).collect(),
            program: format!("{:?}", (program, status.map(|status| (status.len(), status.mtime())))),
        }
    }

    /// False if the client surely uses its built-in registry, or for apt the lists that a sandbox reads too.
    pub(crate) fn may_name_a_registry(&self) -> bool {
        let names_one = |file: &Source| file.text().to_lowercase().contains(self.client.words().1);
        !self.variables.is_empty() || (self.client != PackageClient::Apt && self.files.iter().any(names_one))
    }

    pub(crate) fn digest(&self) -> String {
        let files: Vec<_> = self.files.iter().map(|file| (file.path(), file.content())).collect();
        hex::encode(Sha256::digest(format!("{:?}", (&self.program, files, &self.variables))))
    }
}

/// An agent can write the workspace, so a file there names no registry and no login.
pub(crate) fn read_users(location: &Location, path: &Path) -> Option<Source> {
    let is_planted =
        path.starts_with(&location.workspace) || real_path(path).starts_with(&location.workspace);
    (!is_planted && path.is_file()).then(|| Source::read(path).ok())?
}
