//! The short-lived instance in which an approved call reaches paths that its server may not.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ic_policy::{ResolvedValue, Role};
use ic_sandbox::{Access, Approved};

use super::{Instance, Server, roots};

/// The names that one call needs. The standing server gains none of them.
pub(crate) struct Widening(Vec<Approved>);

impl Widening {
    /// `None` if the standing instance can make the call. The error is why no approval could make it run.
    pub(crate) fn needed(
        server: &Server,
        standing: &Instance,
        values: &[ResolvedValue],
    ) -> Result<Option<Self>, String> {
        let names: Vec<_> =
            values.iter().filter(|value| value.role.is_path() && server.is_local()).map(approved).collect();
        let in_reach = |name: &Approved| {
            let granted = standing.sandbox().is_none_or(|sandbox| match name.access {
                Access::Read => sandbox.reach.can_read(&name.path),
                Access::Write | Access::Delete => sandbox.reach.can_write(&name.path),
            });
            granted && standing.roots.admit(&name.path)
        };
        if names.iter().all(in_reach) {
            return Ok(None);
        }
        if let Some(code) = standing.sandbox().and_then(|sandbox| sandbox.changeable_code.as_ref()) {
            return Err(format!(
                "An approval would give more reach to code that a server can change ({}). \
                 Install the server outside the workspace, or allow the path with a rule.",
                code.display()
            ));
        }
        let opened = match server.config.image {
            Some(_) => names.iter().map(mountable).collect(),
            None => names.clone(),
        };
        let policy = &server.offer().policy;
        let sealed = || policy.protected_paths().iter().chain(policy.credential_stores());
        let above_sealed = |name: &&Approved| sealed().any(|sealed| sealed.starts_with(&name.path));
        let outside =
            |name: &&Approved| name.access != Access::Read && !name.path.starts_with(policy.workspace());
        if let Some(name) = opened.iter().filter(outside).find(above_sealed) {
            return Err(format!(
                "{} holds a protected path, so it cannot be opened for writing.",
                name.path.display()
            ));
        }
        let denied = server.config.sandbox.iter().flat_map(|config| {
            let reading =
                config.deny_read.iter().filter(|path| **path != server.gateway().site.environment.user_home);
            reading.map(|path| (path, true)).chain(config.deny_write.iter().map(|path| (path, false)))
        });
        for (folder, even_reading) in denied {
            let folder = crate::confine::real(folder);
            if names
                .iter()
                .any(|name| name.path.starts_with(&folder) && (even_reading || name.access != Access::Read))
            {
                return Err(format!(
                    "The server's `sandbox` entry denies {}, and no approval overrides that.",
                    folder.display()
                ));
            }
        }
        Ok(Some(Self(opened)))
    }

    /// What the approver must know besides the call itself.
    pub(crate) fn notes(&self) -> Vec<String> {
        let whole_folders = self.0.iter().filter(|name| name.path.is_dir()).map(|name| {
            let verb = if name.access == Access::Read { "read" } else { "change" };
            format!("For this call the server may {verb} the whole folder {}.", name.path.display())
        });
        let mut notes: Vec<_> = whole_folders.collect();
        notes.dedup();
        notes
    }

    pub(crate) async fn start(
        self,
        server: &Arc<Server>,
        standing: &Instance,
    ) -> Result<Arc<Instance>, String> {
        let place =
            server.one_call_places.clone().acquire_owned().await.map_err(|error| error.to_string())?;
        let instance = Instance::start(server, Some(standing.greeting.revision), &self.0)
            .await
            .map_err(|error| error.to_string())?;
        let _ = instance.place.set(place);
        roots::wait_until_applied(&instance, &server.offer()).await;
        let paths: Vec<_> = self.0.iter().map(|name| name.path.to_string_lossy()).collect();
        server.record("one-call", serde_json::json!({"paths": paths, "sandbox": instance.enforced()}));
        Ok(instance)
    }
}

fn approved(value: &ResolvedValue) -> Approved {
    let access = match value.role {
        Role::ReadPath => Access::Read,
        Role::DeletePath => Access::Delete,
        _ => Access::Write,
    };
    Approved { path: value.value.clone().into(), access }
}

/// A container gains a name only as a mount, which can be neither made, replaced nor removed from inside.
fn mountable(name: &Approved) -> Approved {
    match name.access {
        Access::Read => name.clone(),
        Access::Write if name.path.is_dir() => name.clone(),
        Access::Write | Access::Delete => {
            let folder = name.path.parent().and_then(nearest_folder);
            Approved { path: folder.unwrap_or_else(|| name.path.clone()), access: Access::Write }
        }
    }
}

/// Servers take only existing folders as roots.
pub(super) fn nearest_folder(path: &Path) -> Option<PathBuf> {
    path.ancestors().find(|ancestor| ancestor.is_dir()).map(Path::to_owned)
}
