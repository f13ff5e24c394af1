//! Suggests `allowedDomains` for a server that has a well-known token.
//!
//! They are not applied, because opening a host is the user's decision.

use std::path::Path;

use ic_config::ServerConfig;
use serde_json::json;

pub(crate) fn note(server: &ServerConfig, server_list: &Path) -> Option<String> {
    let is_untouched = server.secrets.is_empty() && server.sandbox.as_ref()?.allowed_domains.is_empty();
    let (_, hosts) = server.swaps().next().filter(|_| is_untouched)?;
    Some(format!(
        r#"for `{}` to reach its service without asking, add to its entry in {}: "sandbox": {}"#,
        server.name,
        server_list.display(),
        json!({"network": {"allowedDomains": hosts}})
    ))
}
