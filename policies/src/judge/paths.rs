//! Turns one path argument into every place that a server may take it to mean.

use std::path::{Component, Path, PathBuf};

use super::resolve::{PathHandling, Resolution};
use crate::values::equivalent::equivalent_path;
use crate::values::path::{canonical_entry, lexical};
use crate::values::role_value::RoleValue;
use crate::verdict::quoted;
use crate::{PathError, Role, Verdict, canonical_path};

impl Resolution<'_> {
    /// Records the values for one path, and returns its canonical form.
    pub(super) fn add_path(&mut self, text: &str, handling: PathHandling) -> Result<PathBuf, Verdict> {
        let unresolvable = |error: PathError| {
            let reason = format!("The path {} cannot be resolved: {error}.", quoted(text));
            Verdict::deny("structural-unresolvable-path", reason)
        };
        let written = self.absolute(Path::new(text), handling);
        let has = |role| handling.roles.contains(&role);
        let deletes = has(Role::DeletePath) && !handling.is_repository;
        let target = canonical_path(&written, self.resolver).map_err(unresolvable);
        let path = if deletes && !has(Role::WritePath) {
            let entry = canonical_entry(&written, self.resolver).map_err(unresolvable)?;
            let is_link = !target.as_ref().is_ok_and(|target| *target == entry);
            if is_link && (self.follows_links || !handling.rewritten) {
                // The server may delete the link's target instead. It refuses a target outside its roots, so only
                // guards need to see one.
                let target = target?;
                let judged =
                    handling.judged && (!handling.rewritten || self.call.server.is_in_roots(&target));
                self.add_reading(&target, PathHandling { judged, ..handling }, deletes)?;
            }
            entry
        } else {
            target?
        };
        self.add_reading(&path, handling, deletes)?;
        if let Some(budget) = &self.spelling_budget
            && let Some(other) = equivalent_path(&path, self.resolver, budget).map_err(unresolvable)?
        {
            self.add_reading(&other, handling, deletes)?;
        }

        if path.as_os_str() != written.as_os_str() {
            let as_text = lexical(&written);
            if !handling.rewritten && written.components().any(|part| part == Component::ParentDir) {
                // Many servers remove `..` as text before the kernel sees the path.
                let other = canonical_path(&as_text, self.resolver).map_err(unresolvable)?;
                self.add_reading(&other, handling, deletes)?;
            }
            if as_text != path {
                // A guard on `.env` holds even if `.env` is a link to a file with a harmless name.
                self.add_reading(&as_text, PathHandling { judged: false, ..handling }, deletes)?;
            }
        }
        Ok(path)
    }

    fn absolute(&self, path: &Path, handling: PathHandling) -> PathBuf {
        let places = &self.call.server.policy.places;
        let alias = places.agent_workspace.as_ref().filter(|_| handling.rewritten);
        match alias.and_then(|alias| path.strip_prefix(alias).ok()) {
            // The real workspace may itself lie below the alias.
            Some(rest) if !path.starts_with(&places.workspace) => places.workspace.join(rest),
            _ => places.expand_home(path).unwrap_or_else(|| handling.base.join(path)),
        }
    }

    fn add_reading(&mut self, path: &Path, handling: PathHandling, tree: bool) -> Result<(), Verdict> {
        for &role in handling.roles.iter().filter(|role| role.is_path()) {
            let text = path.to_string_lossy().into_owned();
            self.add(RoleValue { tree, judged: handling.judged, ..RoleValue::new(role, text) })?;
        }
        Ok(())
    }
}
