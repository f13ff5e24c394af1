//! Shows a contained agent the workspace under its own name for it, except in what may be a file's content.
//!
//! A host path that is left alone still works in the agent's next call. One that is renamed inside content is
//! written back wrong, so in doubt it is left alone.

use std::collections::BTreeSet;
use std::ops::Range;

use ic_audit::{JsonText, edit_strings};
use ic_mcp::{Object, raw};

use ic_session::Location;

/// Which mentions of the workspace are renamed.
pub(crate) enum RenameScope<'a> {
    All,
    Uris,
    /// Those that are one of these paths.
    Paths(&'a BTreeSet<&'a str>),
    /// Those in a text of one line, and those that start a line, as in a listing.
    OutsideDocuments,
}

/// Whether the agent has its own name for the workspace, and `object` mentions the real one.
pub(crate) fn needs_renaming(location: &Location, object: &Object) -> bool {
    location.options.agent_workspace.is_some() && {
        let spelt = raw(&location.workspace.to_string_lossy());
        object.iter().any(|(_, value)| value.get().contains(spelt.get().trim_matches('"')))
    }
}

pub(crate) fn rename_workspace(location: &Location, object: &mut Object, scope: &RenameScope) {
    let Some(alias) = location.options.agent_workspace.as_ref().filter(|_| needs_renaming(location, object))
    else {
        return;
    };
    let (real, alias) = (location.workspace.to_string_lossy(), alias.to_string_lossy());
    let renamed = edit_strings(&raw(&*object), |string| {
        if !string.text.contains(&*real) {
            return Vec::new();
        }
        let mentions = mentions(string, &real, scope);
        mentions.into_iter().map(|range| (range, alias.trim_end_matches('/').to_owned())).collect()
    });
    if let Some(renamed) = renamed.as_deref().and_then(Object::parse) {
        *object = renamed.into_owned();
    }
}

/// Where `real` is a whole path or the start of one, and in scope.
fn mentions(string: &JsonText, real: &str, scope: &RenameScope) -> Vec<Range<usize>> {
    let text = string.text;
    let in_name = |c: char| c.is_alphanumeric() || "_-+~@%".contains(c);
    // A full stop ends the path only if it also ends the word.
    let ends = |after: &str| !after.trim_start_matches('.').starts_with(in_name);
    // Tools often return JSON as text, and there a line break is escaped.
    let is_one_line = !text.contains('\n') && !text.contains("\\n");
    let is_renamed = |at: &usize| {
        let (before, path) = text.split_at(*at);
        let starts_line = before.is_empty() || before.ends_with('\n');
        let after_escape = ["\\n", "\\r", "\\t"].iter().any(|escape| before.ends_with(escape));
        let starts = after_escape || !before.ends_with(|c| in_name(c) || c == '.' || c == '\\');
        let is_named =
            |named: &&str| path.strip_prefix(*named).is_some_and(|it| ends(it) && !it.starts_with('/'));
        let in_scope = || match scope {
            RenameScope::All => true,
            RenameScope::Uris => string.key == "uri",
            RenameScope::Paths(paths) => paths.iter().any(is_named),
            RenameScope::OutsideDocuments => is_one_line || starts_line,
        };
        starts && ends(&path[real.len()..]) && in_scope()
    };
    text.match_indices(real).map(|(at, _)| at).filter(is_renamed).map(|at| at..at + real.len()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renamed(text: &str, scope: &RenameScope) -> String {
        let mut renamed = text.to_owned();
        let found = mentions(&JsonText { text, is_key: false, key: "text" }, "/srv/app", scope);
        found.into_iter().rev().for_each(|range| renamed.replace_range(range, "/workspace"));
        renamed
    }

    #[test]
    fn the_workspace_is_renamed_only_at_path_boundaries() {
        let others = "/srv/apple /srv/app.old /srv/app-2 /mnt/srv/app";
        for (text, expected) in [
            ("/srv/app", "/workspace"),
            ("a\n/srv/app/x and file:///srv/app.", "a\n/workspace/x and file:///workspace."),
            (others, others),
        ] {
            assert_eq!(renamed(text, &RenameScope::All), expected);
        }
    }

    #[test]
    fn listings_are_renamed_and_the_lines_of_documents_are_not() {
        let (diff, json) = ("@@ -1 +1 @@\n-/srv/app\n+root = /srv/app\n", r#"{"content":"a\n/srv/app\n"}"#);
        for (text, expected) in [
            ("Cloned into /srv/app/x", "Cloned into /workspace/x"),
            (
                "Found:\n/srv/app/a\n/srv/app/b:3:root = /srv/app",
                "Found:\n/workspace/a\n/workspace/b:3:root = /srv/app",
            ),
            (diff, diff),
            (json, json),
        ] {
            assert_eq!(renamed(text, &RenameScope::OutsideDocuments), expected);
        }
    }
}
