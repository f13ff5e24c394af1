//! Tells a server's failure that the sandbox caused from any other, and says how to allow the action.
//!
//! The kernel does not report what it refuses, so this reads the error that the server made of it.

use std::path::Path;

use ic_mcp::raw;
use ic_policy::ResolvedValue;

use super::reach::real;
use super::{Reach, Sandbox};
use crate::servers::Server;

const REFUSALS: [&str; 6] =
    ["eacces", "eperm", "erofs", "permission denied", "operation not permitted", "read-only file system"];
/// A masked folder looks empty.
const ABSENCES: [&str; 2] = ["enoent", "no such file"];
const MAX_READ_CHARS: usize = 4096;

/// `values` are those of the call that failed with `error`, and `since` is when it was sent.
pub(crate) fn explain(
    server: &Server,
    sandbox: &Sandbox,
    values: &[ResolvedValue],
    since: std::time::Instant,
    error: &str,
) -> Option<String> {
    let error = format!("{error:.MAX_READ_CHARS$}");
    let mentions = |signs: &[&str]| signs.iter().any(|sign| error.to_lowercase().contains(sign));
    let refused = mentions(&REFUSALS);
    let explanation = sandbox.egress.refusal_since(since).or_else(|| {
        if !refused && !mentions(&ABSENCES) {
            return None;
        }
        let judged = values
            .iter()
            .filter(|value| value.role.is_path())
            .map(|value| (&*value.value, !value.role.reads()));
        let words = error.split(|c: char| c.is_whitespace() || "'\"`,;:()[]".contains(c));
        let mut candidates =
            judged.chain(words.filter(|word| word.starts_with('/')).map(|word| (word, refused))).peekable();
        if candidates.peek().is_none() && refused {
            return Some(format!(
                "The server was refused something; `ic-gateway doctor` shows what it may touch. {}",
                allow(server, "allowWrite", "PATH".as_ref())
            ));
        }
        candidates.take(32).find_map(|(path, writing)| {
            about_path(server, &sandbox.reach, &real(path.as_ref()), writing && refused)
        })
    })?;
    Some(format!("[SANDBOX BLOCKED] {explanation}"))
}

fn about_path(server: &Server, reach: &Reach, path: &Path, writing: bool) -> Option<String> {
    let (name, shown) = (&server.config.name, path.display());
    let hidden = !reach.can_read(path);
    if !hidden && (!writing || reach.can_write(path)) {
        return None;
    }
    let (policy, workspace) = (&server.offer().policy, &server.gateway().site.workspace);
    let sealed = policy
        .protected_paths()
        .iter()
        .chain(policy.credential_stores())
        .any(|sealed| path.starts_with(sealed));
    let listed = |config: &ic_config::SandboxConfig| {
        let lists = [("denyRead", &config.deny_read), ("denyWrite", &config.deny_write)];
        lists
            .into_iter()
            .find(|(_, list)| list.iter().any(|denied| path.starts_with(real(denied))))
            .map(|(key, _)| key)
    };
    let action = match (hidden, writing) {
        (true, true) => "read or write",
        (true, false) => "read",
        (false, _) => "write",
    };
    let fix = if sealed && hidden {
        "It is a protected path, which no setting opens.".to_owned()
    } else if let Some(key) = server.config.sandbox.as_ref().and_then(listed) {
        format!("To allow it, take it out of `{key}` in that server's entry.")
    } else if path.starts_with(workspace) && policy.workspace_read_only() {
        "The policy makes the workspace read-only.".to_owned()
    } else {
        // A write makes or replaces a name in the folder.
        let folder = if writing && !path.is_dir() { path.parent().unwrap_or(path) } else { path };
        allow(server, if writing { "allowWrite" } else { "allowRead" }, folder)
    };
    Some(format!("The server `{name}` may not {action} {shown}. {fix}"))
}

fn allow(server: &Server, key: &str, path: &Path) -> String {
    let (name, path) = (&server.config.name, raw(&path.to_string_lossy()));
    format!(
        r#"To allow it, add to the entry of `{name}`: "sandbox": {{"filesystem": {{"{key}": [{path}]}}}}"#
    )
}
