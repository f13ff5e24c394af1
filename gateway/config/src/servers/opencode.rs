//! opencode's entries, which have a shape of their own.

use serde_json::Value;

use super::reader::{EntryError, EntryReader};
use super::written::WrittenEntry;

impl EntryReader<'_> {
    /// The entry in the keys that the other clients use.
    pub(super) fn opencode_entry(&self) -> Result<WrittenEntry, EntryError> {
        let mut keys: serde_json::Map<String, Value> = self.document.deserialize_at(&self.at)?;
        if keys.values().any(|value| value.to_string().contains("{file:")) {
            return Err(self.unusable("", "`{file:...}` is not supported", "write `{env:NAME}` instead"));
        }
        // The command or the URL says which it is.
        keys.retain(|key, value| key != "type" || (*value != "local" && *value != "remote"));
        let words: Option<Vec<Value>> = self.document.deserialize_at(&self.path("command"))?;
        if let Some([program, args @ ..]) = words.as_deref() {
            keys.extend([("command".into(), program.clone()), ("args".into(), args.into())]);
        }
        for (theirs, ours) in [("environment", "env"), ("timeout", "startup_timeout_ms")] {
            if let Some(value) = keys.remove(theirs) {
                keys.insert(ours.into(), value);
            }
        }
        // The parser's own message could quote a secret.
        let invalid =
            |_| self.problem("", "a value has the wrong type", "check it against opencode's schema");
        Ok(serde_json::from_value(keys.into()).map_err(invalid)?)
    }
}
