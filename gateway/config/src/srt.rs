//! The settings file of `srt` (Anthropic's sandbox-runtime), for `ic-gateway sandbox`.

use std::path::Path;

use ic_base::{Document, Format};
use serde_json::Value;

use crate::sandbox::{DOMAIN_KEYS, PATH_KEYS, SandboxReader, check_keys};
use crate::{Environment, Network, Problem, SandboxConfig, Source};

/// srt's other keys, by what it means to go without them.
struct Section {
    at: &'static [&'static str],
    /// Read here, or about srt's helper programs and other systems.
    silent: &'static [&'static str],
    /// These loosen srt's sandbox. Ignoring one is safe, but the command may then fail.
    loosening: &'static [&'static str],
    /// These protect something, so the command must not run without them.
    protecting: &'static [&'static str],
}

const SECTIONS: [Section; 3] = [
    Section {
        at: &[],
        silent: &[
            "$schema",
            "network",
            "filesystem",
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
        silent: &[
            DOMAIN_KEYS[0],
            DOMAIN_KEYS[1],
            "deniedDomainReasons",
            "strictAllowlist",
            "allowMachLookup",
        ],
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
        silent: &PATH_KEYS,
        loosening: &["disabled", "allowGitConfig"],
        protecting: &[],
    },
];

/// In srt's meaning: all is readable but `deny_read`, only `allow_write` is writable, and a host that
/// is not allowed is refused without asking. The default is srt's own: no writes and no network.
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
        reader.read_paths(&["filesystem"], &mut settings.sandbox)?;
        reader.read_domains(&["network"], &mut settings.sandbox)?;
        if !settings.sandbox.allowed_domains.is_empty() {
            settings.sandbox.network = Network::Ask;
        }
        Ok(settings)
    }
}

impl Section {
    fn check(&self, document: &Document, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
        check_keys(document, self.at, &[self.silent, self.loosening, self.protecting].concat())?;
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
