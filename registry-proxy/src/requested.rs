//! The file that a client asks for, and the download that a registry lists under that URL.

use hyper::Uri;
use ic_mitm::Origin;
use jiff::Timestamp;
use url::Url;

use crate::access::RegistryAccess;
use crate::digest::Digest;
use crate::tokens::decoded;

/// The URL that a client asks for, decoded. Tokens in it are replaced by their stand-ins, and stand-ins are never
/// turned back into tokens: a client could otherwise have a token put where it is displayed, as in a package's name.
pub(crate) struct RequestedFile<'a> {
    pub(crate) origin: &'a Origin,
    pub(crate) path: String,
    pub(crate) query: Option<String>,
}

impl<'a> RequestedFile<'a> {
    pub(crate) fn new(origin: &'a Origin, uri: &Uri, accesses: &[RegistryAccess]) -> Self {
        let read = |text: &str| {
            accesses.iter().fold(decoded(text), |text, access| access.source.registry.tokens.hide(&text))
        };
        Self { origin, path: read(uri.path()), query: uri.query().map(read) }
    }

    pub(crate) fn file(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether this is the file at `url`. Queries are not compared, because only the registry's own query is sent on.
    pub(crate) fn is(&self, access: &RegistryAccess, url: &Url) -> bool {
        access.source.registry.tokens.hide(&decoded(url.path())) == self.path
            && Origin::of_url(url).as_ref() == Some(self.origin)
    }
}

/// A file that a registry lists.
pub(crate) struct Download {
    pub(crate) version: String,
    pub(crate) file: String,
    /// What an approval covers, as [`crate::filter::ListedItem::unit`] names it.
    pub(crate) unit: String,
    /// As the registry wrote it, or as the gate built it from validated parts.
    pub(crate) url: Url,
    pub(crate) published: Option<Timestamp>,
    pub(crate) digest: Option<Digest>,
}
