//! Hides the secrets of a parsed file that is about to be shown.
//!
//! An agent may have written the file, and must not be able to hide a command from the reviewer by calling it a
//! token. So a new secret is hidden only where it stands, and an argument that could be a shell command is shown.

use indexmap::IndexSet;
use serde_json::Value;

use crate::secrets::{secrets_in, secrets_in_arguments};

/// Equal secrets get equal numbers, so a diff shows which ones changed.
#[derive(Default)]
pub struct Masks {
    seen: IndexSet<String>,
    /// How many of `seen` came from trusted content, and so are hidden wherever they turn up.
    trusted: usize,
}

impl Masks {
    pub(crate) fn label(&mut self, secret: &str) -> String {
        format!("<hidden {}>", self.seen.insert_full(secret.to_owned()).0 + 1)
    }

    pub(crate) fn trust_those_seen(&mut self) {
        self.trusted = self.seen.len();
    }

    /// Hides the secrets in `value`, which stands under the key `name`.
    pub fn apply(&mut self, name: &str, value: &mut Value) {
        match value {
            Value::Object(map) => {
                for (key, value) in map {
                    self.apply(key, value);
                }
            }
            Value::Array(items) => {
                let mut previous = String::new();
                for item in items {
                    let Value::String(text) = item else {
                        self.apply("", item);
                        continue;
                    };
                    let pair = [std::mem::replace(&mut previous, text.clone()), text.clone()];
                    let mut secrets = secrets_in_arguments(&pair);
                    let of_previous = secrets_in_arguments(&pair[..1]);
                    secrets.retain(|secret| !of_previous.contains(secret) && !could_be_shell(secret));
                    self.hide(text, &secrets);
                }
            }
            Value::String(text) => self.hide(text, &secrets_in(name, text)),
            Value::Number(number) if !secrets_in(name, &number.to_string()).is_empty() => {
                *value = self.label(&number.to_string()).into();
            }
            _ => {}
        }
    }

    fn hide(&mut self, text: &mut String, secrets: &[String]) {
        let trusted: Vec<String> = self.seen.iter().take(self.trusted).cloned().collect();
        for secret in trusted.iter().chain(secrets).filter(|secret| !is_reference(secret)) {
            if text.contains(secret) {
                *text = text.replace(secret, &self.label(secret));
            }
        }
    }
}

fn could_be_shell(text: &str) -> bool {
    text.contains(|c: char| c.is_whitespace() || "`;|&<>()".contains(c))
}

/// `${TOKEN}` names a secret without being one, and the reviewer needs to see which.
fn is_reference(text: &str) -> bool {
    let bare = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    (text.starts_with("${") && text.ends_with('}') && !text.contains(":-"))
        || text.strip_prefix('$').is_some_and(bare)
}
