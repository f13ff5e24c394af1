//! Asks an npm registry for a package's document, and for the versions that it has published.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::packument::Packument;
use crate::access::RegistryAccess;
use crate::answer::JSON;
use crate::cache::{KEPT, RECENT};
use crate::ecosystem::{is_version, is_word};
use crate::fetch::Lookup;
use crate::refused::{Outcome, Refused};

pub(super) const ABBREVIATED: &str = "application/vnd.npm.install-v1+json";
pub(super) const ACCEPT_ABBREVIATED: &str =
    "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";

pub(super) async fn packument(
    access: &RegistryAccess,
    name: &str,
    accept: &'static str,
    max_age: Duration,
) -> Outcome<Arc<Packument>> {
    let lookup = Lookup { url: access.source.url(&escaped(name))?, accept, package: Some(name), max_age };
    let packument = access.document(lookup, Packument::parse).await?;
    if packument.is_unpublished { Err(Refused::not_found()) } else { Ok(packument) }
}

/// Keeps those of `versions` that the registry has ever had. Any other could be data that the client is trying to
/// send out.
pub(super) async fn published(
    access: &RegistryAccess,
    name: &str,
    mut versions: BTreeSet<String>,
) -> Outcome<BTreeSet<String>> {
    let key = (access.source.index, access.source.url(&escaped(name))?.to_string(), JSON);
    // A download has often fetched the full document already. If not, the short one costs less.
    let first = if access.shared.cache.peek(&key).is_some() { JSON } else { ACCEPT_ABBREVIATED };
    let mut listed = packument(access, name, first, KEPT).await;
    if listed.as_ref().is_ok_and(|listed| !versions.iter().all(|version| listed.ever_had(version))) {
        listed = packument(access, name, JSON, RECENT).await;
    }
    match listed {
        Ok(listed) => versions.retain(|version| listed.ever_had(version)),
        Err(refused) if refused.is_withheld() => versions.clear(),
        Err(refused) => return Err(refused),
    }
    Ok(versions)
}

pub(super) fn escaped(name: &str) -> String {
    name.replace('/', "%2f")
}

pub(super) fn is_semver(text: &str) -> bool {
    is_version(text) && is_word(text, ".-+") && semver::Version::parse(text).is_ok()
}
