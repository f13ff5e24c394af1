//! The settings file of `srt` (Anthropic's sandbox-runtime), for `ic-gateway sandbox`.

use std::path::Path;

use ic_base::host::DomainPattern;
use ic_base::{Document, Format};
use serde_json::{Map, Value};

use crate::sandbox::{Domains, Paths, SandboxReader};
use crate::schema::{keys_of, unknown_key};
use crate::{Environment, Network, Problem, SandboxConfig, Source};

/// The keys of one section of srt's file, sorted by what happens if we ignore them.
struct Section {
    at: &'static [&'static str],
    /// Gives the keys that we read.
    supported: fn() -> Vec<String>,
    /// These concern srt's helper programs or other systems, and are ignored without a warning.
    silent: &'static [&'static str],
    /// These loosen srt's sandbox. Ignoring one is safe, but the command may then fail.
    loosening: &'static [&'static str],
    /// These protect something, so the command must not run without them.
    protecting: &'static [&'static str],
}

const SECTIONS: [Section; 3] = [
    Section {
        at: &[],
        supported: || vec!["network".into(), "filesystem".into()],
        silent: &[
            "$schema",
            "ignoreViolations",
            "enableWeakerNestedSandbox",
            "enableWeakerNetworkIsolation",
            "allowAppleEvents",
            "allowPty",
            "ripgrep",
            "mandatoryDenySearchDepth",
            "seccomp",
            "bwrapPath",
            "socatPath",
            "javaAgentJarPath",
            "windows",
        ],
        loosening: &["git", "allowNestedUserNamespaces"],
        protecting: &["credentials"],
    },
    Section {
        at: &["network"],
        supported: keys_of::<Domains>,
        silent: &["deniedDomainReasons", "strictAllowlist", "allowMachLookup"],
        loosening: &[
            "allowUnixSockets",
            "allowAllUnixSockets",
            "allowLocalBinding",
            "allowLocalPorts",
            "allowPlaintextHeaderSet",
        ],
        protecting: &[
            "deniedResolvedAddresses",
            "httpProxyPort",
            "socksProxyPort",
            "mitmProxy",
            "parentProxy",
            "tlsTerminate",
            "allowRead",
            "allowWrite",
            "askRead",
            "askWrite",
            "denyRead",
            "denyWrite",
            "filterRequest",
            "stripResponseHeaders",
            "refuseOpaqueTunnels",
            "requireHostMatch",
            "ambiguousRequestTarget",
        ],
    },
    Section {
        at: &["filesystem"],
        supported: keys_of::<Paths>,
        silent: &[],
        loosening: &["disabled", "allowGitConfig"],
        protecting: &[],
    },
];

/// The lists keep srt's meaning: everything is readable except `deny_read`, only `allow_write` is writable,
/// and a host that is not allowed is refused without asking. The default is no writes and no network.
#[derive(Debug, Clone)]
pub struct SrtSettings {
    pub sandbox: SandboxConfig,
    pub warnings: Vec<Problem>,
}

impl Default for SrtSettings {
    fn default() -> Self {
        Self {
            sandbox: SandboxConfig { network: Network::Off, ..SandboxConfig::default() },
            warnings: Vec::new(),
        }
    }
}

impl SrtSettings {
    /// Relative paths in the file start from the current folder, as they do for srt.
    pub fn load(path: &Path, environment: &Environment) -> Result<Self, Problem> {
        let base = &environment.current_dir;
        let document = Document::from_source(Source::read(environment.absolute(path, base))?, Format::Json)?;
        let mut settings = Self::default();
        for section in &SECTIONS {
            section.check(&document, &mut settings.warnings)?;
        }
        let mut reader = SandboxReader { document: &document, environment, base, expand: &mut str::to_owned };
        let paths: Option<Paths> = document.deserialize_at(&["filesystem"])?;
        reader.add_paths(paths.unwrap_or_default(), &["filesystem"], &mut settings.sandbox)?;
        let domains: Option<Domains> = document.deserialize_at(&["network"])?;
        domains.unwrap_or_default().add_to(
            &mut settings.sandbox,
            &document,
            &["network"],
            DomainPattern::parse_endpoint,
        )?;
        if !settings.sandbox.allowed_domains.is_empty() {
            settings.sandbox.network = Network::Ask;
        }
        Ok(settings)
    }
}

impl Section {
    fn check(&self, document: &Document, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
        let supported = (self.supported)();
        let mut valid: Vec<&str> = supported.iter().map(String::as_str).collect();
        valid.extend([self.silent, self.loosening, self.protecting].concat());
        let map: Option<Map<String, Value>> = document.deserialize_at(self.at)?;
        let mut keys = map.iter().flat_map(Map::keys).map(String::as_str);
        if let Some(key) = keys.find(|key| !valid.contains(key) && !key.starts_with('_')) {
            return Err(unknown_key(document, self.at, key, &valid));
        }
        let unsupported = |key: &&str, fix| {
            let at = [self.at, &[key]].concat();
            let is_on = document.value_at(&at).is_some_and(switches_on);
            is_on.then(|| document.problem_at(&at, format!("`{key}` is not supported"), fix))
        };
        warnings
            .extend(self.loosening.iter().filter_map(|key| unsupported(key, "remove it; it has no effect")));
        let fix = "remove it if the command may run without that protection";
        self.protecting.iter().find_map(|key| unsupported(key, fix)).map_or(Ok(()), Err)
    }
}

fn switches_on(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
        _ => true,
    }
}
