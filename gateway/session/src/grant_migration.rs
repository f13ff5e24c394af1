//! Rewrites the stored grants that know their server by a key of version 1.
//!
//! That key was a digest of Rust's debug text for the entry. All that is needed to compute it again is frozen here.

use std::path::Path;

use ic_config::{Network, ServerConfig, Transport};
use sha2::{Digest, Sha256};

use crate::launch_key::launch_key;
use crate::location::Location;

/// The grants of a server that is not in `servers` stay as they are, until a gateway loads that server.
pub(crate) fn migrate_grants(location: &Location, servers: &[ServerConfig]) {
    let proxy = ServerConfig::built_in("proxy");
    let new_key = |old: &str| {
        // The old key is tried with today's secrets, and with only those that are known by their names.
        let had_key = |server: &&ServerConfig| {
            [server.secret_values(), Vec::new()].into_iter().any(|more| first_key(server, more) == old)
        };
        servers.iter().chain([&proxy]).find(had_key).map(launch_key)
    };
    if let Err(error) = ic_approvals::rebind_grants(location.home.root(), new_key) {
        tracing::warn!("{error}");
    }
}

fn first_key(server: &ServerConfig, mut secrets: Vec<String>) -> String {
    let sandbox = server.sandbox.as_ref().map_or("None".into(), |it| {
        let network = if it.network == Network::Off { "Off" } else { "Ask" };
        format!(
            "Some(SandboxConfig {{ allow_write: {:?}, allow_read: {:?}, deny_read: {:?}, deny_write: {:?}, \
             network: {network}, allowed_domains: {:?}, denied_domains: {:?}, ssh_agent: {} }})",
            it.allow_write,
            it.allow_read,
            it.deny_read,
            it.deny_write,
            it.allowed_domains,
            it.denied_domains,
            it.ssh_agent
        )
    });
    let text = match &server.transport {
        Transport::Stdio { command, args, env, cwd } => {
            secrets.extend(env.iter().filter_map(secret_by_name));
            let env = Vec::from_iter(
                env.iter().map(|(name, value)| (name, (!secrets.contains(value)).then_some(value))),
            );
            let image = server.image.as_deref().unwrap_or_default();
            format!("({command:?}, {args:?}, {env:?}, {cwd:?}, {sandbox}){image}")
        }
        Transport::Remote { url, headers, .. } => {
            secrets.extend(headers.iter().filter_map(secret_by_name));
            let is_public = |value: &&String| !secrets.iter().any(|secret| value.contains(secret));
            let headers = headers.iter().map(|(name, value)| (name, Some(value).filter(is_public)));
            format!("{:?}", (url.as_str(), Vec::from_iter(headers)))
        }
        Transport::BuiltIn => format!("({:?}, [], [], None, {sandbox})", server.name),
    };
    hex::encode(Sha256::digest(text))
}

/// The secret that version 1 saw in a variable or a header.
fn secret_by_name((name, value): (&String, &String)) -> Option<String> {
    let name = name.to_ascii_lowercase();
    let words = || name.split(['_', '-', '.']);
    let is_among = |word: &str, list: &str| list.split(' ').any(|listed| word.eq_ignore_ascii_case(listed));
    let looks_secret =
        !is_among(words().next_back()?, "file path dir url uri type mode method name env tokens")
            && ("token secret passw passphrase credential authorization cookie"
                .split(' ')
                .any(|it| name.contains(it))
                || words().any(|word| is_among(word, "auth pat pass pwd dsn sig") || word.ends_with("key")));
    let scheme = value.split_once(' ').filter(|(scheme, _)| is_among(scheme, "bearer basic token"));
    let secret = scheme.map_or(value.as_str(), |(_, credential)| credential.trim());
    let is_path = value.starts_with('/') && Path::new(value).exists();
    let is_stock = ["postgres", "password", "changeme"].contains(&secret);
    (looks_secret && !is_path && !is_stock && secret.len() >= 6).then(|| secret.to_owned())
}
