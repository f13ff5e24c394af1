//! What a server may touch beyond the defaults: the `sandbox` key of its entry.

use std::path::{Path, PathBuf};

use ic_base::{Document, nearest};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::{Environment, Problem};

pub(crate) const PATH_KEYS: [&str; 4] = ["allowWrite", "allowRead", "denyRead", "denyWrite"];
pub(crate) const DOMAIN_KEYS: [&str; 2] = ["allowedDomains", "deniedDomains"];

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

pub(crate) struct SandboxReader<'a> {
    pub(crate) document: &'a Document,
    pub(crate) environment: &'a Environment,
    /// What relative paths start from.
    pub(crate) base: &'a Path,
    /// Fills in the variables of a path.
    pub(crate) expand: &'a mut dyn FnMut(&str) -> String,
}

impl SandboxReader<'_> {
    /// Reads the `sandbox` value at `at`. `None` is `sandbox: false`.
    pub(crate) fn read(&mut self, at: &[&str]) -> Result<Option<SandboxConfig>, Problem> {
        let document = self.document;
        let mut config = SandboxConfig::default();
        match document.value_at(at) {
            None | Some(Value::Null | Value::Bool(true)) => return Ok(Some(config)),
            Some(Value::Bool(false)) => return Ok(None),
            Some(_) => {}
        }
        let [filesystem, network] = [["filesystem"], ["network"]].map(|key| [at, &key].concat());
        check_keys(document, at, &[&PATH_KEYS[..], &["filesystem", "network", "sshAgent"]].concat())?;
        check_keys(document, &filesystem, &PATH_KEYS)?;
        self.read_paths(at, &mut config)?;
        self.read_paths(&filesystem, &mut config)?;
        match document.value_at(&network) {
            Some(Value::Bool(false)) => config.network = Network::Off,
            Some(Value::Bool(true)) => {
                let fix = r#"list the hosts, as in {"allowedDomains": ["*.example.com"]}"#;
                return Err(document.problem_at(&network, "`network` cannot be `true`", fix));
            }
            _ => {
                check_keys(document, &network, &DOMAIN_KEYS)?;
                self.read_domains(&network, &mut config)?;
            }
        }
        config.ssh_agent =
            document.deserialize_at::<Option<bool>>(&[at, &["sshAgent"]].concat())? == Some(true);
        Ok(Some(config))
    }

    pub(crate) fn read_paths(&mut self, at: &[&str], config: &mut SandboxConfig) -> Result<(), Problem> {
        let lists =
            [&mut config.allow_write, &mut config.allow_read, &mut config.deny_read, &mut config.deny_write];
        for (key, list) in PATH_KEYS.into_iter().zip(lists) {
            list.extend(read_list(self.document, &[at, &[key]].concat(), |written| {
                let expanded = (self.expand)(written);
                let path = expanded.strip_suffix("/**").unwrap_or(&expanded);
                // A path that names nothing would leave a `deny` silently without effect, and an
                // empty variable in front of a slash would turn an `allow` into the root.
                if path.contains(['*', '?']) {
                    Err("name the file or folder itself; patterns are not supported")
                } else if path.is_empty() || path.contains("${") || path.starts_with('$') {
                    Err("write the path out, or set the variable")
                } else {
                    Ok(self.environment.absolute(path, self.base))
                }
            })?);
        }
        Ok(())
    }

    pub(crate) fn read_domains(&self, at: &[&str], config: &mut SandboxConfig) -> Result<(), Problem> {
        let lists = [&mut config.allowed_domains, &mut config.denied_domains];
        for (key, list) in DOMAIN_KEYS.into_iter().zip(lists) {
            *list = read_list(self.document, &[at, &[key]].concat(), |written| {
                let written = written.trim();
                let (domain, repository) = written.split_at(written.find('/').unwrap_or(written.len()));
                let domain = domain.to_lowercase();
                let rest = domain.strip_prefix("*.").or(domain.strip_prefix("*:")).unwrap_or(&domain);
                let is_host =
                    !rest.is_empty() && rest.chars().all(|c| c.is_alphanumeric() || "-_.:[]".contains(c));
                let fix = "write a bare host, such as `api.example.com`, `*.example.com` or `127.0.0.1:8080`";
                let is_url = repository.starts_with("//");
                if (is_host || domain == "*") && !is_url { Ok(domain + repository) } else { Err(fix) }
            })?;
        }
        Ok(())
    }
}

/// Refuses a key of the map at `at` that is not in `valid`. A key that starts with `_` is a comment.
pub(crate) fn check_keys(document: &Document, at: &[&str], valid: &[&str]) -> Result<(), Problem> {
    let map: Option<Map<String, Value>> = document.deserialize_at(at)?;
    let mut keys = map.iter().flat_map(Map::keys).map(String::as_str);
    let Some(key) = keys.find(|key| !valid.contains(key) && !key.starts_with('_')) else { return Ok(()) };
    let fix = match nearest(key, valid.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use one of `{}`", valid.join("`, `")),
    };
    Err(document.problem_at(&[at, &[key]].concat(), format!("unknown key `{key}`"), fix))
}

/// What [`check_keys`] holds a map to, in a JSON Schema.
pub(crate) fn only_these_keys(schema: &mut Schema) {
    schema.insert("patternProperties".into(), json!({"^_": true}));
    schema.insert("additionalProperties".into(), false.into());
}

/// Each is `host`, `*.host` or `host:port`.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
#[expect(dead_code, reason = "it only describes the file")]
pub(crate) struct Domains {
    allowed_domains: Option<Vec<String>>,
    denied_domains: Option<Vec<String>>,
}

/// `convert` fails with the fix.
fn read_list<T>(
    document: &Document,
    at: &[&str],
    mut convert: impl FnMut(&str) -> Result<T, &'static str>,
) -> Result<Vec<T>, Problem> {
    let written: Option<Vec<&str>> = document.deserialize_at(at)?;
    let items = written.into_iter().flatten().enumerate().map(|(index, item)| {
        convert(item).map_err(|fix| {
            let cause = format!("`{item}` cannot be used in `{}`", at.join("."));
            document.problem_at(&[at, &[&index.to_string()]].concat(), cause, fix)
        })
    });
    items.collect()
}
