//! Names for merged tools and prompts that every client accepts.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

/// Clients add a prefix of their own, and some then refuse more than 60 characters.
const MAX_CHARS: usize = 50;
const HASH_CHARS: usize = 8;

/// Hands out distinct names. Calls are routed by looking the whole name up, so it never has to be parsed.
#[derive(Default)]
pub struct NameTable {
    taken: HashSet<String>,
}

impl NameTable {
    /// `prefix` and `name` joined, if that is short, plain and free. Otherwise a plain form of it that
    /// ends in a hash of `server` and `name`, and so is the same at every start.
    pub fn assign(&mut self, server: &str, prefix: &str, name: &str) -> String {
        let joined = format!("{prefix}{name}");
        let plain: String =
            joined.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
        let mut candidate = plain.clone();
        let mut attempt = 0_u32;
        while candidate.is_empty() || candidate.len() > MAX_CHARS || !self.taken.insert(candidate.clone()) {
            let hash = hex::encode(Sha256::digest(format!("{server}\0{name}\0{attempt}")));
            candidate = format!("{plain:.0$}_{hash:.HASH_CHARS$}", MAX_CHARS - HASH_CHARS - 1);
            attempt += 1;
        }
        candidate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain_short_distinct_and_stable() {
        let long = "x".repeat(80);
        let assign_all = || {
            let mut table = NameTable::default();
            ["read", "a.b", "a:b", "ünï", &format!("{long}1"), &format!("{long}2")]
                .map(|name| table.assign("my fs", "my fs__", name))
        };
        let names = assign_all();
        assert_eq!(names[..2], ["my_fs__read", "my_fs__a_b"]);
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len());
        for name in &names {
            assert!(name.len() <= MAX_CHARS, "{name}");
            assert!(name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)), "{name}");
        }
        assert_eq!(names, assign_all());
    }
}
