//! The key by which a stored grant knows its server: a digest of how that server is started.

use std::path::Path;

use ic_config::{Network, ServerConfig, Transport};
use serde_json::json;
use sha2::{Digest, Sha256};

/// Users' grants hold this value, so the form below must not change. To bind grants to one more setting, add it
/// only when it differs from its default. Any other change needs a new version and a migration.
pub(crate) fn launch_key(server: &ServerConfig) -> String {
    // Secrets are left out, so that a grant outlives a rotated token.
    let secrets = server.secret_values();
    let launch = match &server.transport {
        Transport::Stdio { command, args, env, cwd } => {
            let env = env.iter().map(|(name, value)| (name, (!secrets.contains(value)).then_some(value)));
            let sandbox = server.sandbox.as_ref().map(|it| {
                let paths = [&it.allow_write, &it.allow_read, &it.deny_read, &it.deny_write];
                let paths =
                    paths.map(|paths| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())));
                json!([
                    paths,
                    it.network == Network::Off,
                    it.allowed_domains,
                    it.denied_domains,
                    it.ssh_agent
                ])
            });
            let cwd = cwd.as_deref().map(Path::to_string_lossy);
            json!(["local", command, args, Vec::from_iter(env), cwd, server.image, sandbox])
        }
        // A header can choose the account or project that a call acts on.
        Transport::Remote { url, headers, .. } => {
            let is_public = |value: &&String| !secrets.iter().any(|secret| value.contains(secret));
            let headers = headers.iter().map(|(name, value)| (name, Some(value).filter(is_public)));
            json!(["remote", url.as_str(), Vec::from_iter(headers)])
        }
        Transport::BuiltIn => json!(["built-in", server.name]),
    };
    format!("v2:{}", hex::encode(Sha256::digest(launch.to_string())))
}
