//! All that a proposed policy permits beyond the current one, for which a person must say yes.

use std::sync::Arc;

use ic_policy::analysis::{self, Change, Diff, Scope, Unknown};
use ic_policy::{Grant, Policy, SystemResolver};

use crate::verify::with_hints;

/// As `policy diff`, with what the servers' hints and sandboxes add.
pub fn difference(old: &Arc<Policy>, new: &Arc<Policy>, scope: &Scope) -> Diff {
    let mut diff = analysis::diff(old, new, scope, &SystemResolver);
    if diff.is_safe() {
        let hinted = analysis::diff(old, new, &with_hints(scope), &SystemResolver);
        let supposed = |change: Change| Unknown {
            server: Some(change.call.server.clone()),
            tool: Some(change.call.name.clone()),
            reason: "it widens if the tool declares readOnlyHint".into(),
            example: Some(change),
        };
        diff.unknown.extend(hinted.widened.into_iter().map(supposed).chain(hinted.unknown));
    }
    for server in scope.servers.iter().filter(|server| server.facts.local) {
        let [before, after] = [old, new].map(|it| it.bind(&server.facts, server.tools.as_deref()).grants());
        let was_open = |grant: &Grant| {
            grant.path.starts_with(new.workspace())
                || before.iter().any(|it| grant.path.starts_with(&it.path) && (it.write || !grant.write))
        };
        for grant in after.iter().filter(|grant| !was_open(grant)) {
            let (name, access) = (&server.facts.name, if grant.write { "write" } else { "read" });
            let reason = format!("the sandbox now lets `{name}` itself {access} {}", grant.path.display());
            diff.unknown.push(Unknown { server: Some(name.clone()), reason, ..Unknown::default() });
        }
    }
    diff
}
