//! The two changes made to what a server says: known secrets are masked, and a contained agent is shown
//! the workspace under its own name for it.

use ic_mcp::{Object, raw};
use serde_json::value::RawValue;

use super::stop::{Outcome, Stop};
use crate::gateway::Gateway;

pub(super) fn outcome(gateway: &Gateway, mut outcome: Outcome) -> Outcome {
    match &mut outcome {
        Ok(result) => object(gateway, result),
        Err(Stop::Protocol(error)) => object(gateway, error.as_object_mut()),
        Err(Stop::Failed(text)) => *text = gateway.sanitise(text),
        Err(Stop::Refused { .. } | Stop::Unknown { .. }) => {}
    }
    outcome
}

/// A refusal quotes resolved paths, which a contained agent knows under another name.
pub(super) fn refusal(gateway: &Gateway, mut stop: Stop) -> Stop {
    if let Stop::Refused { text, .. } = &mut stop {
        let mut wrapped = Object::new().with("text", text);
        object(gateway, &mut wrapped);
        *text = wrapped.string("text").unwrap_or_default();
    }
    stop
}

pub(super) fn object(gateway: &Gateway, object: &mut Object) {
    object.replace_values(|value| gateway.audit.redactor().mask_known(value));
    if let Some(alias) = &gateway.site.options.agent_workspace {
        let (real, alias) = (gateway.site.workspace.to_string_lossy(), alias.to_string_lossy());
        object.replace_values(|value| rename_folder(value, &real, alias.trim_end_matches('/')));
    }
}

/// Replaces `real` wherever it is a whole path or the start of one.
fn rename_folder(json: &RawValue, real: &str, alias: &str) -> Option<Box<RawValue>> {
    let spell = |path| raw(path).get().strip_prefix('"')?.strip_suffix('"').map(str::to_owned);
    let (text, real, alias) = (json.get(), spell(real)?, spell(alias)?);
    let in_name = |c: char| c.is_alphanumeric() || "_-+~@%".contains(c);
    let (mut renamed, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(&real) {
        let (before, after) = (&text[..at], &text[at + real.len()..]);
        let after_line_break = ["\\n", "\\r", "\\t"].iter().any(|escape| before.ends_with(escape));
        let starts = after_line_break || !before.ends_with(|c| in_name(c) || c == '.' || c == '\\');
        // A full stop ends the path only if it also ends the word.
        let ends = !after.trim_start_matches('.').starts_with(in_name);
        if starts && ends {
            renamed.extend([&text[copied..at], &alias]);
            copied = at + real.len();
        }
    }
    (copied > 0).then(|| RawValue::from_string(renamed + &text[copied..]).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workspace_is_renamed_only_at_path_boundaries() {
        for (text, expected) in [
            ("/srv/app", "/workspace"),
            ("a\n/srv/app/x and file:///srv/app.", "a\n/workspace/x and file:///workspace."),
            (
                "/srv/apple /srv/app.old /srv/app-2 /mnt/srv/app",
                "/srv/apple /srv/app.old /srv/app-2 /mnt/srv/app",
            ),
        ] {
            let json = raw(text);
            assert_eq!(
                rename_folder(&json, "/srv/app", "/workspace").unwrap_or(json).get(),
                raw(expected).get()
            );
        }
    }
}
