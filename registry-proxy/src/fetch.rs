//! Requests to a registry. Each is built here from nothing, so no query, header or body of a client's leaves.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, ETAG, HeaderValue, IF_NONE_MATCH,
    LOCATION, USER_AGENT,
};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use ic_mitm::{Body, HostVerdict, Origin, Scheme, body};
use tokio::time::{Instant, timeout};
use url::{Position, Url};

use crate::access::{RegistryAccess, off_thread};
use crate::answer::JSON;
use crate::buffer::Buffer;
use crate::cache::CachedDocument;
use crate::raw::BadMetadata;
use crate::refused::{Outcome, Refused};
use crate::{Event, Rule, Step};

const MAX_REDIRECTS: usize = 5;
const METADATA_DEADLINE: Duration = Duration::from_secs(300);
/// How long a registry may take to send a response's head, or the next part of its body.
pub(crate) const SILENCE_DEADLINE: Duration = Duration::from_secs(60);
/// About how well metadata compresses.
const USUAL_RATIO: usize = 10;
const AGENT: &str = concat!("ic-gateway/", env!("CARGO_PKG_VERSION"));

/// A parsed answer of a registry.
pub(crate) trait Document: Send + Sync + 'static {
    /// The memory that it holds.
    fn bytes(&self) -> usize;

    /// Where the downloads that it lists are.
    fn links(&self) -> &[Origin] {
        &[]
    }
}

pub(crate) struct Lookup<'a> {
    pub(crate) url: Url,
    pub(crate) accept: &'static str,
    pub(crate) package: Option<&'a str>,
    pub(crate) max_age: Duration,
}

pub(crate) struct Fetched {
    /// Decoded, and with no byte-order mark.
    pub(crate) content: Bytes,
    pub(crate) kind: Option<HeaderValue>,
    /// After any redirects.
    pub(crate) url: Url,
}

pub(crate) struct Outgoing {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) content: Bytes,
}

impl Outgoing {
    pub(crate) fn for_file(method: Method, url: Url) -> Self {
        let headers = [(USER_AGENT, AGENT), (ACCEPT, "*/*"), (ACCEPT_ENCODING, "identity")];
        let headers =
            headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        Self { method, url, headers, content: Bytes::new() }
    }

    pub(crate) fn for_document(url: Url, accept: &'static str) -> Self {
        let mut outgoing = Self::for_file(Method::GET, url);
        outgoing.headers.insert(ACCEPT, HeaderValue::from_static(accept));
        outgoing.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        outgoing
    }

    pub(crate) fn with_json(url: Url, content: Bytes) -> Self {
        let mut outgoing = Self { method: Method::POST, content, ..Self::for_document(url, JSON) };
        outgoing.headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        outgoing
    }
}

impl RegistryAccess {
    /// Returns a parsed document, from the cache if the copy there is young enough.
    pub(crate) async fn document<T: Document>(
        &self,
        lookup: Lookup<'_>,
        parse: impl FnOnce(Fetched) -> Result<T, BadMetadata> + Send + 'static,
    ) -> Outcome<Arc<T>> {
        let Lookup { url, accept, package, max_age } = lookup;
        let key = (self.source.index, url.to_string(), accept);
        let fetch = async {
            let stale = self.shared.cache.peek(&key);
            let mut outgoing = Outgoing::for_document(url, accept);
            outgoing.headers.extend(stale.iter().filter_map(|it| Some((IF_NONE_MATCH, it.etag.clone()?))));
            let event = Event { reason: "metadata".into(), ..self.event(Step::Lookup, package) };
            let (url, response) = self.send(outgoing, &event).await?;
            if let Some(stale) = stale.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
                return Ok(CachedDocument { fetched: Instant::now(), ..stale });
            }
            let etag = response.headers().get(ETAG).and_then(detached);
            let fetched = self.read(url, response).await?;
            let document = off_thread(fetched.content.len(), move || parse(fetched)).await?;
            let document = document.and_then(|it| self.source.learn(it.links()).map(|()| it));
            let document =
                document.map_err(|fault| Refused::upstream(format!("its metadata is broken: {fault}")))?;
            Ok(CachedDocument {
                bytes: document.bytes(),
                document: Arc::new(document),
                etag,
                fetched: Instant::now(),
            })
        };
        let entry =
            self.shared.cache.get(key.clone(), max_age, fetch).await.map_err(|refused| match package {
                Some(package) if refused.rule == Rule::Upstream => Refused {
                    reason: format!("{package} cannot be installed: {}", refused.reason),
                    ..refused
                },
                _ => refused,
            })?;
        entry.document.downcast().map_err(|_| Refused::upstream("the registry has two documents at one URL"))
    }

    /// Records `event`, sends, and follows redirects. Only the registry's own origin gets the credential.
    pub(crate) async fn send(&self, outgoing: Outgoing, event: &Event) -> Outcome<(Url, Response<Body>)> {
        let Outgoing { method, mut url, headers, content } = outgoing;
        let invalid = || Refused::upstream("the registry links to a URL that is not valid");
        let mut previous = None::<Origin>;
        for _ in 0..=MAX_REDIRECTS {
            let origin = Origin::of_url(&url).ok_or_else(invalid)?;
            self.admit_hop(previous.as_ref(), &origin, event).await?;
            let mut request = Request::new(body::full(content.clone()));
            *request.method_mut() = method.clone();
            *request.headers_mut() = headers.clone();
            let target = format!("{origin}{}", &url[Position::BeforePath..Position::AfterQuery]);
            *request.uri_mut() = target.parse().map_err(|_| invalid())?;
            let credential = self.source.registry.authorization.clone();
            let credential = credential.filter(|_| origin == self.source.registry.origin);
            request.headers_mut().extend(credential.map(|value| (AUTHORIZATION, value)));

            let upstream = self.source.upstream(&origin).await;
            let response = timeout(SILENCE_DEADLINE, upstream.send(request)).await.map_err(|_| silent())?;
            let response = response.map_err(|error| match error.status {
                StatusCode::FORBIDDEN if self.source.adopted_under.is_none() => Refused::forbidden(
                    Rule::Upstream,
                    format!("the registry links to {origin}, which is not public"),
                ),
                status => Refused::new(status, Rule::Upstream, error.to_string()),
            })?;
            let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
            let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else {
                return Ok((url, response));
            };
            url = location.to_str().ok().and_then(|location| url.join(location).ok()).ok_or_else(invalid)?;
            previous = Some(origin);
        }
        Err(Refused::upstream(format!("the registry redirects more than {MAX_REDIRECTS} times")))
    }

    async fn admit_hop(&self, previous: Option<&Origin>, next: &Origin, event: &Event) -> Outcome<()> {
        if *next != self.source.registry.origin && self.sandbox.host.denies(&next.target) {
            let reason = format!("the registry links to {next}, which is in deniedDomains");
            return Err(Refused::forbidden(Rule::Denied, reason));
        }
        if let Some(rules) = &self.source.adopted_under
            && ![Some(&self.source.registry.origin), self.admitted.as_ref()].contains(&Some(next))
            && !matches!(rules.judge(&next.target), HostVerdict::Allowed { .. })
        {
            return Err(Refused::closed(self.ecosystem(), &format!("the registry leads to {next}")));
        }
        match previous {
            None => self.record(event).await,
            Some(previous) if previous == next => Ok(()),
            Some(previous) if previous.scheme == Scheme::Https && next.scheme == Scheme::Http => {
                Err(Refused::upstream(format!("the registry redirects from HTTPS to {next}")))
            }
            Some(_) => {
                self.record(&Event {
                    step: Step::Lookup,
                    reason: format!("redirected to {next}"),
                    ..event.clone()
                })
                .await
            }
        }
    }

    /// Reads and decompresses the whole of a metadata response.
    pub(crate) async fn read(&self, url: Url, response: Response<Body>) -> Outcome<Fetched> {
        let (head, mut body) = response.into_parts();
        if head.status == StatusCode::UNAUTHORIZED && self.source.adopted_under.is_some() {
            // The login is the client's own, and some send it only once they are asked.
            return Err(Refused::new(head.status, Rule::Upstream, "the registry wants a login").quiet());
        }
        if head.status != StatusCode::OK {
            return Err(Refused::of_status(head.status));
        }
        let expected = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut buffer = Buffer::new(&self.shared.room, expected)?;
        let reading = async {
            while let Some(chunk) = next_chunk(&mut body).await? {
                buffer.push(&chunk)?;
            }
            Outcome::Ok(())
        };
        let slow = format!("its metadata took over {} seconds to arrive", METADATA_DEADLINE.as_secs());
        timeout(METADATA_DEADLINE, reading).await.unwrap_or_else(|_| Err(Refused::upstream(slow)))?;
        let encoding = head.headers.get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase());
        let buffer = match encoding.as_deref() {
            None | Some(b"identity") => buffer,
            Some(b"gzip" | b"x-gzip") => {
                off_thread(buffer.as_ref().len() * USUAL_RATIO, move || buffer.inflate()).await??
            }
            Some(_) => return Err(Refused::upstream("its metadata has an encoding other than gzip")),
        };
        let content = buffer.freeze();
        let content =
            content.strip_prefix("\u{feff}".as_bytes()).map_or(content.clone(), |it| content.slice_ref(it));
        Ok(Fetched { content, kind: head.headers.get(CONTENT_TYPE).and_then(detached), url })
    }
}

/// A header's value is a slice of its connection's buffer, which the cache must not keep alive.
fn detached(value: &HeaderValue) -> Option<HeaderValue> {
    HeaderValue::from_bytes(value.as_bytes()).ok()
}

pub(crate) async fn next_chunk(body: &mut Body) -> Outcome<Option<Bytes>> {
    let frame = timeout(SILENCE_DEADLINE, body.frame()).await.map_err(|_| silent())?.transpose();
    let frame = frame.map_err(|_| Refused::upstream("the registry's answer was cut short"))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn silent() -> Refused {
    let reason = format!("the registry sent nothing for {} seconds", SILENCE_DEADLINE.as_secs());
    Refused::new(StatusCode::GATEWAY_TIMEOUT, Rule::Upstream, reason)
}
