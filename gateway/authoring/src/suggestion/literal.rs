//! Conditions that match one logged text and nothing else. An agent chose that text.

use std::path::Path;

use ic_audit::is_redacted;
use ic_policy::{Host, Role};
use serde_json::{Value, json};
use url::Url;

/// Escaped, it still fits in a glob.
const MAX_BYTES: usize = 500;
const MAX_BRACES: usize = 32;

fn is_usable(text: &str) -> bool {
    text.len() <= MAX_BYTES && text.matches('{').count() <= MAX_BRACES && !is_redacted(text)
}

/// A glob without any wildcard.
pub(crate) fn glob(text: &str) -> Option<String> {
    let escape = |character| ["*?[]{}\\".contains(character).then_some('\\'), Some(character)];
    is_usable(text).then(|| text.chars().flat_map(escape).flatten().collect())
}

/// An entry of `lists`. There `@name` would stand for a whole list.
pub(crate) fn listed(role: Role, text: &str) -> Option<Value> {
    (is_usable(text) && !text.starts_with('@'))
        .then(|| json!({"roles": role, "allowed": text, "matchType": "identifiers"}))
}

/// The conditions for one path, and not for what lies below it.
pub(crate) fn path(role: Role, text: &str, workspace: &Path, home: &Path) -> Option<Value> {
    match Path::new(text).strip_prefix(workspace).ok().and_then(Path::to_str) {
        // An empty group matches only the empty rest.
        Some("") => Some(json!({"paths": {"roles": role, "glob": "$WORKSPACE/{}"}})),
        Some(rest) => Some(json!({"paths": {"roles": role, "glob": format!("$WORKSPACE/{}", glob(rest)?)}})),
        // `within` takes no `*`, and here it would open the user's whole home to the server's sandbox.
        None if text.contains('*') || !text.starts_with('/') || home.starts_with(text) => {
            Some(json!({"lists": [listed(role, text)?]}))
        }
        // Only `within` opens the sandbox, and only the list leaves out what is below.
        None => Some(json!({"paths": {"roles": role, "within": text}, "lists": [listed(role, text)?]})),
    }
}

/// The conditions for the host and port of a web address.
pub(crate) fn host(role: Role, text: &str) -> Option<Value> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    // This refuses `*`, `@` and `$`.
    Host::fold(url.host_str()?)?;
    let endpoint = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
    Some(json!({"domains": {"roles": role, "allowed": endpoint}}))
}
