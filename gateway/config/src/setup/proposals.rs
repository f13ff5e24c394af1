//! Suggests `secrets` and `allowedDomains` for servers whose hosts are known.
//!
//! They are not applied, because such a server may be set up for a host of the user's own.

use std::path::Path;

use serde_json::json;

use crate::{ServerConfig, Transport};

/// Part of a command line, the variable that holds its key, and the hosts that it calls.
const KNOWN: [(&str, &str, &[&str]); 9] = [
    ("server-github", "GITHUB_PERSONAL_ACCESS_TOKEN", &["api.github.com"]),
    ("github-mcp-server", "GITHUB_PERSONAL_ACCESS_TOKEN", &["api.github.com", "raw.githubusercontent.com"]),
    ("server-gitlab", "GITLAB_PERSONAL_ACCESS_TOKEN", &["gitlab.com"]),
    ("server-slack", "SLACK_BOT_TOKEN", &["slack.com"]),
    ("brave-search", "BRAVE_API_KEY", &["api.search.brave.com"]),
    ("server-google-maps", "GOOGLE_MAPS_API_KEY", &["maps.googleapis.com"]),
    ("notion-mcp-server", "NOTION_TOKEN", &["api.notion.com"]),
    ("figma-developer-mcp", "FIGMA_API_KEY", &["api.figma.com"]),
    ("firecrawl-mcp", "FIRECRAWL_API_KEY", &["api.firecrawl.dev"]),
];

pub(super) fn note(server: &ServerConfig, server_list: &Path) -> Option<String> {
    let Transport::Stdio { command, args, env, .. } = &server.transport else { return None };
    let is_untouched = server.secrets.is_empty() && server.sandbox.as_ref()?.allowed_domains.is_empty();
    let runs = |part: &str| args.iter().chain([command]).chain(&server.image).any(|word| word.contains(part));
    let is_contained = server.image.is_none() && Transport::container_client(command).is_some();
    let (_, key, hosts) = KNOWN.into_iter().find(|(part, ..)| is_untouched && !is_contained && runs(part))?;
    let mut addition = format!(r#""sandbox": {}"#, json!({"network": {"allowedDomains": hosts}}));
    let mut benefit = "to reach its service without asking";
    if env.contains_key(key) {
        addition = format!(r#""secrets": {}, {addition}"#, json!({key: hosts}));
        benefit = "to reach its service without asking, and never to hold the real key";
    }
    Some(format!(
        "for `{}` {benefit}, add to its entry in {}: {addition}",
        server.name,
        server_list.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_server_is_offered_its_hosts_and_never_shown_its_key() {
        let propose = |package: &str| {
            let (args, env) = (vec![package.into()], [("SLACK_BOT_TOKEN".into(), "real-key".into())].into());
            let transport = Transport::Stdio { command: "npx".into(), args, env, cwd: None };
            note(&ServerConfig::new("chat", transport), "servers.json".as_ref())
        };
        let note = propose("@modelcontextprotocol/server-slack").unwrap_or_default();
        assert!(
            note.contains(r#""secrets": {"SLACK_BOT_TOKEN":["slack.com"]}"#) && !note.contains("real-key"),
            "{note}"
        );
        assert_eq!(propose("another-server"), None);
    }
}
