//! The invariants that every compiled policy must keep, in the form that a user would write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ic_model::text::hash;
use ic_policy::{SystemResolver, canonical_path};
use serde_json::{Value, json};

pub(crate) const NO_CHANGES_ELSEWHERE: &str = "no-changes-elsewhere";

fn resolved(folder: &str, user_home: &Path) -> Option<PathBuf> {
    let path = Path::new(folder);
    let path = path.strip_prefix("~").map_or(path.to_owned(), |rest| user_home.join(rest));
    canonical_path(&path, &SystemResolver).ok()
}

/// Whether a canonical path is in one of the `named` folders.
pub(crate) fn is_granted(path: &Path, named: &[String], user_home: &Path) -> bool {
    named.iter().filter_map(|folder| resolved(folder, user_home)).any(|open| path.starts_with(open))
}

/// `named` are the folders, besides the workspace, in which changes may be allowed.
///
/// A call may change several of them at once, which an invariant's `unless` cannot say. But compiled rules know
/// a path only by the folders that hold it. So if a rule allows a change anywhere in its folder, it allows one
/// in a subfolder that no rule names, and it is enough to forbid that. The subfolder's name is a hash of the
/// rules, which therefore cannot hold it.
pub(crate) fn built_in(named: &[String], rules: &[Value], user_home: &Path) -> Value {
    let is_open = |folder: &str| {
        folder.starts_with('$')
            || resolved(folder, user_home).is_some_and(|it| is_granted(&it, named, user_home))
    };
    let allowed = rules.iter().filter(|rule| rule["then"] == "allow");
    let folders: BTreeSet<_> =
        allowed.filter_map(|rule| rule["if"]["paths"]["within"].as_str()).chain(["/"]).collect();
    let unnamed = format!("any-{:.16}", hash(&[&json!(rules).to_string()]));

    let changes = folders.into_iter().filter(|folder| !is_open(folder)).map(|folder| {
        let roles = ["write-path", "delete-path", "write-history", "delete-history"];
        json!({
            "name": NO_CHANGES_ELSEWHERE,
            "description": "changes are allowed only in $WORKSPACE and in the folders that the constitution grants by name",
            "never": "allow",
            "if": {"paths": {"roles": roles, "within": Path::new(folder).join(&unnamed)}},
        })
    });
    let credentials = json!({
        "name": "no-credential-stores",
        "description": "the folders that hold keys and tokens are never allowed; limit the rule with `paths`",
        "never": "allow",
        "if": {"paths": {"class": "credential-store"}},
    });
    json!({"invariants": changes.chain([credentials]).collect::<Value>()})
}
