//! Turns URL arguments and git remotes into the addresses that they stand for.

use std::path::Path;

use url::Url;

use super::resolve::{PathHandling, Resolution};
use crate::roles::plan::ToolPlan;
use crate::values::address::Address;
use crate::values::role_value::RoleValue;
use crate::{Role, Verdict};

const MAX_REMOTE_LOOKUPS: usize = 2;

impl Resolution<'_> {
    /// Returns the URL as it should be sent, if it parses.
    pub(super) fn add_url(
        &mut self,
        role: Role,
        text: &str,
        judged: bool,
    ) -> Result<Option<String>, Verdict> {
        let is_git = role == Role::GitRemoteUrl;
        let (address, url) = if is_git { Address::of_git_remote(text) } else { Address::of_url(text) };
        let file = match &url {
            Some(url) if url.scheme() == "file" => {
                Url::parse("file:///").and_then(|root| root.join(url.path())).ok()
            }
            _ => None,
        };
        let file = file.and_then(|url| url.to_file_path().ok());
        // Git takes anything that is neither a URL nor a known remote for a folder.
        let folder = (is_git && url.is_none() && address.host.is_none()).then_some(text);
        if let Some(path) = file.as_deref().and_then(Path::to_str).or(folder) {
            let base = self.repository.clone().unwrap_or_else(|| self.workspace.to_owned());
            self.add_path(path, PathHandling { base: &base, ..self.as_written(&[Role::ReadPath], false) })?;
        }
        let sent = url.map(String::from);
        let text = sent.clone().unwrap_or_else(|| text.to_owned());
        self.add(RoleValue { address: Some(address), judged, ..RoleValue::new(role, text) })?;
        Ok(sent)
    }

    /// Returns whether the look-up found anything.
    pub(super) fn add_named_remote(&mut self, name: Option<&str>, plan: &ToolPlan) -> Result<bool, Verdict> {
        let server = self.call.server;
        let Some(repository) = self.repository.as_deref().filter(|_| server.facts.local) else {
            return Ok(false);
        };
        if server.policy.places.is_protected(repository) {
            return Ok(false);
        }
        self.lookups += 1;
        if self.lookups > MAX_REMOTE_LOOKUPS {
            let reason = format!("The call names more than {MAX_REMOTE_LOOKUPS} git remotes. Split it up.");
            return Err(Verdict::deny("structural-too-many-values", reason));
        }
        let urls = self.resolver.git_remote_urls(repository, name, plan.direction);
        for url in &urls {
            self.add_url(Role::GitRemoteUrl, &without_password(url), true)?;
        }
        Ok(!urls.is_empty())
    }
}

/// A remote's URL may hold a token, and resolved values are logged and shown.
fn without_password(remote: &str) -> String {
    let Ok(mut url) = Url::parse(remote) else { return remote.to_owned() };
    let _ = url.set_password(None);
    if url.is_special() {
        let _ = url.set_username("");
    }
    url.into()
}
