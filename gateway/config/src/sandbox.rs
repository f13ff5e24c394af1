//! What a server may touch beyond the defaults: the `sandbox` key of its entry.

use std::path::{Path, PathBuf};

use ic_base::Document;
use ic_base::host::{DomainPattern, HostError};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::schema::{FlagOr, only_these_keys, read_checked};
use crate::{Environment, Problem};

/// Paths are absolute and need not exist. Hosts are in lower case; one may be followed by a repository's path.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SandboxConfig {
    pub allow_write: Vec<PathBuf>,
    pub allow_read: Vec<PathBuf>,
    pub deny_read: Vec<PathBuf>,
    pub deny_write: Vec<PathBuf>,
    pub network: Network,
    pub allowed_domains: Vec<String>,
    pub denied_domains: Vec<String>,
    pub ssh_agent: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Network {
    /// A host on neither list is an escalation.
    #[default]
    Ask,
    /// Every connection is refused.
    Off,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Sandbox", transform = only_these_keys)]
pub(crate) struct WrittenSandbox {
    #[serde(flatten)]
    paths: Paths,
    /// The same four keys, as IronCurtain and VS Code nest them.
    filesystem: Option<NestedPaths>,
    /// `false` refuses every connection. A host on neither list is an escalation.
    network: Option<FlagOr<Domains>>,
    /// Let it reach your SSH agent.
    ssh_agent: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(transform = only_these_keys)]
struct NestedPaths {
    #[serde(flatten)]
    paths: Paths,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Paths {
    allow_write: Option<Vec<String>>,
    allow_read: Option<Vec<String>>,
    deny_read: Option<Vec<String>>,
    deny_write: Option<Vec<String>>,
}

/// Each is `host`, `*.host` or `host:port`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
pub(crate) struct Domains {
    allowed_domains: Option<Vec<String>>,
    denied_domains: Option<Vec<String>>,
}

pub(crate) struct SandboxReader<'a> {
    pub(crate) document: &'a Document,
    pub(crate) environment: &'a Environment,
    /// The folder that relative paths start from.
    pub(crate) base: &'a Path,
    /// Fills in the variables of a path.
    pub(crate) expand: &'a mut dyn FnMut(&str) -> String,
}

impl SandboxReader<'_> {
    /// Reads the `sandbox` value at `at`. `None` is `sandbox: false`.
    pub(crate) fn read(&mut self, at: &[&str]) -> Result<Option<SandboxConfig>, Problem> {
        let mut config = SandboxConfig::default();
        let written: WrittenSandbox = match read_checked(self.document, at)? {
            None | Some(FlagOr::Flag(true)) => return Ok(Some(config)),
            Some(FlagOr::Flag(false)) => return Ok(None),
            Some(FlagOr::Keys(written)) => written,
        };
        self.add_paths(written.paths, at, &mut config)?;
        if let Some(nested) = written.filesystem {
            self.add_paths(nested.paths, &[at, &["filesystem"]].concat(), &mut config)?;
        }
        let network = [at, &["network"]].concat();
        match written.network {
            None => {}
            Some(FlagOr::Flag(false)) => config.network = Network::Off,
            Some(FlagOr::Flag(true)) => {
                let fix = r#"list the hosts, as in {"allowedDomains": ["*.example.com"]}"#;
                return Err(self.document.problem_at(&network, "`network` cannot be `true`", fix));
            }
            Some(FlagOr::Keys(domains)) => {
                domains.add_to(&mut config, self.document, &network, str::parse)?
            }
        }
        Ok(Some(SandboxConfig { ssh_agent: written.ssh_agent == Some(true), ..config }))
    }

    /// `at` is where `paths` stand in the file.
    pub(crate) fn add_paths(
        &mut self,
        paths: Paths,
        at: &[&str],
        config: &mut SandboxConfig,
    ) -> Result<(), Problem> {
        for (key, written, list) in [
            ("allowWrite", paths.allow_write, &mut config.allow_write),
            ("allowRead", paths.allow_read, &mut config.allow_read),
            ("denyRead", paths.deny_read, &mut config.deny_read),
            ("denyWrite", paths.deny_write, &mut config.deny_write),
        ] {
            list.extend(convert_list(self.document, &[at, &[key]].concat(), written, |written| {
                let expanded = (self.expand)(written);
                let path = expanded.strip_suffix("/**").unwrap_or(&expanded);
                // A path that names nothing would leave a `deny` silently without effect, and an
                // empty variable in front of a slash would turn an `allow` into the root.
                if path.contains(['*', '?']) {
                    Err(ItemFault::PathPattern)
                } else if path.is_empty() || path.contains("${") || path.starts_with('$') {
                    Err(ItemFault::UnsetVariable)
                } else {
                    Ok(self.environment.absolute(path, self.base))
                }
            })?);
        }
        Ok(())
    }
}

impl Domains {
    /// `at` is where these lists stand in `document`. `parse` says which entries are valid there.
    pub(crate) fn add_to(
        self,
        config: &mut SandboxConfig,
        document: &Document,
        at: &[&str],
        parse: fn(&str) -> Result<DomainPattern, HostError>,
    ) -> Result<(), Problem> {
        let with_lower_case_host = |written: &str| {
            let written = written.trim();
            parse(written).map_err(ItemFault::Host)?;
            let (host, repository) = written.split_at(written.find('/').unwrap_or(written.len()));
            Ok(host.to_lowercase() + repository)
        };
        let convert =
            |key, written| convert_list(document, &[at, &[key]].concat(), written, with_lower_case_host);
        config.allowed_domains = convert("allowedDomains", self.allowed_domains)?;
        config.denied_domains = convert("deniedDomains", self.denied_domains)?;
        Ok(())
    }
}

/// Why an item of a list cannot be used.
enum ItemFault {
    PathPattern,
    UnsetVariable,
    Host(HostError),
}

fn convert_list<T>(
    document: &Document,
    at: &[&str],
    written: Option<Vec<String>>,
    mut convert: impl FnMut(&str) -> Result<T, ItemFault>,
) -> Result<Vec<T>, Problem> {
    let items = written.iter().flatten().enumerate().map(|(index, item)| {
        convert(item).map_err(|fault| {
            let cause = format!("`{item}` cannot be used in `{}`", at.join("."));
            let (cause, fix) = match fault {
                ItemFault::PathPattern => {
                    (cause, "name the file or folder itself; patterns are not supported")
                }
                ItemFault::UnsetVariable => (cause, "write the path out, or set the variable"),
                ItemFault::Host(error) => (
                    format!("{cause}: {error}"),
                    "write a bare host, such as `api.example.com`, `*.example.com` or `127.0.0.1:8080`",
                ),
            };
            document.problem_at(&[at, &[&index.to_string()]].concat(), cause, fix)
        })
    });
    items.collect()
}
