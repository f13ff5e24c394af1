//! Short names for requests and grants.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Crockford's base 32, which leaves out the letters that look like digits.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const LENGTH: usize = 8;

/// Eight letters and digits that name one request or grant. Letter case is ignored.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Id([u8; LENGTH]);

/// Grants take their names from the same series as requests.
pub type GrantId = Id;

#[derive(Debug, thiserror::Error)]
#[error("an id is 8 letters and digits, as `ic-gateway approvals list` prints it")]
pub struct IdError;

impl FromStr for Id {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let mut symbols: [u8; LENGTH] = text.as_bytes().try_into().map_err(|_| IdError)?;
        symbols.make_ascii_lowercase();
        symbols.iter().all(|symbol| ALPHABET.contains(symbol)).then_some(Self(symbols)).ok_or(IdError)
    }
}

impl TryFrom<String> for Id {
    type Error = IdError;

    fn try_from(text: String) -> Result<Self, IdError> {
        text.parse()
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.0.into_iter().map(char::from).collect()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from(*self))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Steps through all 2^40 ids by a random odd stride: none repeats, and a typo does not hit a neighbour.
pub(crate) struct IdSeries {
    last: u64,
    stride: u64,
}

impl IdSeries {
    pub(crate) fn new() -> Self {
        // The low 40 bits of a version 4 UUID are all random.
        let random = || Uuid::new_v4().as_u64_pair().1;
        Self { last: random(), stride: random() | 1 }
    }

    pub(crate) fn next(&mut self) -> Id {
        self.last = self.last.wrapping_add(self.stride);
        Id(std::array::from_fn(|place| ALPHABET[(self.last >> (5 * place)) as usize % ALPHABET.len()]))
    }
}
