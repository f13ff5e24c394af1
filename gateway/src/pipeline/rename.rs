//! Shows a contained agent the workspace under its own name for it, except in what may be a file's content.
//!
//! A host path that is left alone still works in the agent's next call. One that is renamed inside content is
//! written back wrong, so doubt leaves it alone.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use ic_audit::{JsonText, edit_strings};
use ic_mcp::{Object, raw};
use ic_policy::ResolvedValue;
use memchr::memmem;

use super::files;
use crate::servers::Server;

/// What is known of a message's text.
pub(super) enum Message<'a> {
    /// An error or a refusal.
    Failure,
    /// The result of `resources/read`.
    Resource,
    /// Anything else, with the values of its call.
    Other(&'a [ResolvedValue]),
}

/// Which mentions of the workspace are renamed.
enum Scope<'a> {
    All,
    Uris,
    /// Those that are one of these paths.
    Paths(BTreeSet<&'a str>),
    /// Those in a text of one line, and those that start a line, as in a listing.
    OutsideDocuments,
}

pub(super) fn workspace(server: &Server, message: &Message<'_>, object: &mut Object) {
    let site = &server.gateway().site;
    // A remote server is sent no real path, so one that it mentions is content.
    let Some(alias) = site.options.agent_workspace.as_ref().filter(|_| server.is_local()) else { return };
    let (real, alias) = (site.workspace.to_string_lossy(), alias.to_string_lossy());
    let spelt = raw(&real);
    if !object.iter().any(|(_, value)| value.get().contains(spelt.get().trim_matches('"'))) {
        return;
    }
    let mut scope = None;
    let renamed = edit_strings(&raw(&*object), |string| {
        if !string.text.contains(&*real) {
            return Vec::new();
        }
        let mentions = mentions(string, &real, scope.get_or_insert_with(|| Scope::of(message, &real)));
        mentions.into_iter().map(|range| (range, alias.trim_end_matches('/').to_owned())).collect()
    });
    if let Some(renamed) = renamed.as_deref().and_then(Object::parse) {
        *object = renamed.into_owned();
    }
}

impl<'a> Scope<'a> {
    fn of(message: &Message<'a>, real: &str) -> Self {
        let paths = match message {
            Message::Failure => return Self::All,
            Message::Resource => return Self::Uris,
            Message::Other(values) => files::paths(values),
        };
        let named: Vec<_> = paths.iter().copied().filter(|path| Path::new(path).is_file()).collect();
        let is_clear =
            |path: &&str| files::read(path).is_ok_and(|it| memmem::find(&it, real.as_bytes()).is_none());
        if named.is_empty() {
            Self::OutsideDocuments
        } else {
            Self::Paths(if named.iter().all(is_clear) { paths } else { BTreeSet::new() })
        }
    }
}

/// Where `real` is a whole path or the start of one, and in scope.
fn mentions(string: &JsonText, real: &str, scope: &Scope) -> Vec<Range<usize>> {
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
            Scope::All => true,
            Scope::Uris => string.key == "uri",
            Scope::Paths(paths) => paths.iter().any(is_named),
            Scope::OutsideDocuments => is_one_line || starts_line,
        };
        starts && ends(&path[real.len()..]) && in_scope()
    };
    text.match_indices(real).map(|(at, _)| at).filter(is_renamed).map(|at| at..at + real.len()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renamed(text: &str, scope: &Scope) -> String {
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
            assert_eq!(renamed(text, &Scope::All), expected);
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
            assert_eq!(renamed(text, &Scope::OutsideDocuments), expected);
        }
    }
}
