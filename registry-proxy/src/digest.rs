//! The digests that registries list for their files.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{Algorithm, Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA384, SHA512};

use crate::refused::{Outcome, Refused};

/// The strongest first.
const ALGORITHMS: [(&str, &Algorithm); 4] =
    [("sha512", &SHA512), ("sha384", &SHA384), ("sha256", &SHA256), ("sha1", &SHA1_FOR_LEGACY_USE_ONLY)];

pub(crate) struct Digest {
    pub(crate) name: &'static str,
    state: Context,
    expected: Vec<u8>,
}

impl Digest {
    /// The strongest of some algorithms' names with values in hex. `None` if no algorithm is known.
    pub(crate) fn from_hex<'a>(
        listed: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Outcome<Option<Self>> {
        Self::strongest(listed.into_iter().collect(), |value| hex::decode(value).ok())
    }

    /// From Subresource Integrity, such as `sha512-BASE64`.
    pub(crate) fn from_integrity(integrity: &str) -> Outcome<Option<Self>> {
        let listed: Option<Vec<_>> = integrity.split_whitespace().map(|one| one.split_once('-')).collect();
        Self::strongest(listed.ok_or_else(unreadable)?, |value| {
            BASE64_STANDARD.decode(value.split('?').next()?).ok()
        })
    }

    fn strongest(
        listed: Vec<(&str, &str)>,
        decode: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Outcome<Option<Self>> {
        for (name, algorithm) in ALGORITHMS {
            if let Some((_, value)) = listed.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)) {
                let expected =
                    decode(value).filter(|it| it.len() == algorithm.output_len()).ok_or_else(unreadable)?;
                return Ok(Some(Self { name, state: Context::new(algorithm), expected }));
            }
        }
        Ok(None)
    }

    pub(crate) fn update(&mut self, chunk: &[u8]) {
        self.state.update(chunk);
    }

    pub(crate) fn matches(self) -> bool {
        self.state.finish().as_ref() == self.expected
    }
}

fn unreadable() -> Refused {
    Refused::upstream("its metadata is broken: the file's digest cannot be read")
}
