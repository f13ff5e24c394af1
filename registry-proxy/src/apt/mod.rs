//! Debian archives. The indexes are signed, so they pass unchanged, and packages are judged by their files' names.
//!
//! apt checks each file against the digest in those indexes itself.

mod listing;
mod paths;

use std::time::Duration;

use hyper::{Method, Response, StatusCode};
use ic_mitm::Body;

use self::listing::url;
pub(crate) use self::paths::Index;
use self::paths::{release, segments};
use crate::access::RegistryAccess;
use crate::refused::{Outcome, Refused};
use crate::requested::{Download, RequestedFile};
use crate::{Event, Rule, Step};

pub(crate) async fn serve(
    access: &RegistryAccess,
    index: &Index,
    method: &Method,
) -> Outcome<Response<Body>> {
    let suite = listing::suite_of_release(&index.0);
    if suite.is_none() && !listing::has_index(access, &index.0).await? {
        // apt takes a missing patch or hash as its cue to ask for the whole index.
        let reason = format!("'{}' is refused: no Release file of the archive lists it", index.0);
        return Err(Refused::new(StatusCode::NOT_FOUND, Rule::UnknownFile, reason));
    }
    let event =
        Event { file: Some(index.0.clone()), reason: "an index".into(), ..access.event(Step::Lookup, None) };
    let response = access.relay(method, url(access, &index.0)?, None, event).await?;
    suite.inspect(|suite| access.source.suites.remember(suite));
    Ok(response)
}

fn path<'a>(access: &RegistryAccess, wanted: &'a RequestedFile<'_>) -> Option<&'a str> {
    access.source.under(wanted.origin, &wanted.path).filter(|rest| segments(rest).is_some())
}

pub(crate) fn packages_at(access: &RegistryAccess, wanted: &RequestedFile<'_>) -> Vec<String> {
    path(access, wanted).and(release(wanted.file())).map(|(name, _)| name.into()).into_iter().collect()
}

pub(crate) async fn find(
    access: &RegistryAccess,
    package: &str,
    wanted: &RequestedFile<'_>,
    max_age: Duration,
) -> Outcome<Option<Download>> {
    let Some((path, (_, version))) = path(access, wanted).zip(release(wanted.file())) else {
        return Ok(None);
    };
    if !listing::has_folder(access, package, path, max_age).await? {
        return Ok(None);
    }
    let (version, file, unit) = (version.into(), wanted.file().into(), wanted.file().into());
    Ok(Some(Download { version, file, unit, url: url(access, path)?, published: None, digest: None }))
}
