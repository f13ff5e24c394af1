//! Turns a fake secret into the real one, only on the way to that secret's hosts.

use std::pin::Pin;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};

use crate::{Answer, Body, Interceptor, Origin, Secrets, Upstream, fake_key, mask, refuse};

/// The fake of a shorter secret keeps no prefix, because that would give away too much of the secret.
const MIN_BYTES_TO_KEEP_PREFIX: usize = 24;
const MAX_PREFIX_LETTERS: usize = 6;
/// The shortest fake, not counting its prefix.
const MIN_FAKE_BYTES: usize = 30;

/// Swaps in headers, inside Basic authentication and in the query. Other tokens pass as they came.
pub struct SecretSwap {
    upstream: Upstream,
    swaps: Vec<Swap>,
    secrets: Secrets,
}

pub type Screened<'a> = Pin<Box<dyn Future<Output = Option<Response<Body>>> + Send + 'a>>;

/// Sees each request that has had its secrets swapped in, and may answer it in the server's place.
pub trait Screen: Sync {
    /// `None` leaves the request to the server.
    fn answer<'a>(&'a self, origin: &'a Origin, head: &'a Parts) -> Screened<'a>;
}

struct Swap {
    fake: String,
    real: SecretString,
    origins: Vec<Origin>,
}

impl SecretSwap {
    pub fn new(upstream: Upstream) -> Self {
        Self { upstream, swaps: Vec::new(), secrets: Secrets::default() }
    }

    /// Returns the fake, which keeps a prefix such as `ghp_` and the length, for programs that check them.
    pub fn add(&mut self, real: &str, origins: Vec<Origin>) -> String {
        let prefix = kind_of(real);
        let mut fake = fake_key(prefix);
        while fake.len() < real.len() {
            fake.push_str(&fake_key(""));
        }
        fake.truncate(real.len().max(prefix.len() + MIN_FAKE_BYTES));
        self.secrets.add(real);
        self.swaps.push(Swap { fake: fake.clone(), real: real.into(), origins });
        fake
    }

    /// Swaps the secrets in and sends the request, unless `screen` answers it. Either response is masked.
    pub fn handle_unless<'a>(
        &'a self,
        origin: &'a Origin,
        request: Request<Body>,
        screen: Option<&'a dyn Screen>,
    ) -> Answer<'a> {
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let mut secrets = self.secrets.clone();
            for swap in self.swaps.iter().filter(|swap| swap.origins.contains(origin)) {
                if swap.apply(&mut head, &mut secrets).is_none() {
                    return refuse(
                        StatusCode::BAD_REQUEST,
                        "the real secret does not fit where its fake was sent",
                    );
                }
            }
            Secrets::prepare(&mut head.headers);
            let screened = match screen {
                Some(screen) => screen.answer(origin, &head).await,
                None => None,
            };
            let sent = match screened {
                Some(response) => Ok(response),
                None => self.upstream.send(Request::from_parts(head, body)).await,
            };
            match sent {
                Ok(response) => mask(response, &secrets),
                Err(error) => error.into_response(),
            }
        })
    }
}

impl Interceptor for SecretSwap {
    fn origins(&self) -> Vec<Origin> {
        self.swaps.iter().flat_map(|swap| swap.origins.clone()).collect()
    }

    fn handle<'a>(&'a self, origin: &'a Origin, request: Request<Body>) -> Answer<'a> {
        self.handle_unless(origin, request, None)
    }

    /// No rule here reads the path, and APIs such as GitLab's put a project's path into one segment.
    fn allows_encoded_slash(&self) -> bool {
        true
    }
}

impl Swap {
    /// Puts the real secret in place of the fake. If that makes a new spelling of it, adds that to `secrets` for
    /// masking.
    fn apply(&self, head: &mut Parts, secrets: &mut Secrets) -> Option<()> {
        let real = self.real.expose_secret();
        for (name, value) in &mut head.headers {
            let Ok(text) = value.to_str() else { continue };
            let swapped = if text.contains(&self.fake) {
                text.replace(&self.fake, real)
            } else if name == AUTHORIZATION
                && let Some(login) = basic_login(text).filter(|login| login.contains(&self.fake))
            {
                let login = login.replace(&self.fake, real);
                secrets.add(&BASE64_STANDARD_NO_PAD.encode(&login));
                format!("Basic {}", BASE64_STANDARD.encode(login))
            } else {
                continue;
            };
            *value = HeaderValue::try_from(swapped).ok()?;
            value.set_sensitive(true);
        }
        if head.uri.query().is_some_and(|query| query.contains(&self.fake)) {
            let encoded: String = url::form_urlencoded::byte_serialize(real.as_bytes()).collect();
            let url = head.uri.to_string();
            let (before, query) = url.split_once('?')?;
            head.uri = format!("{before}?{}", query.replace(&self.fake, &encoded)).parse().ok()?;
        }
        Some(())
    }
}

/// Up to two words, as in `github_pat_`, that say what kind of token this is.
fn kind_of(real: &str) -> &str {
    let mut end = 0;
    for _ in 0..2 {
        let rest = &real[end..];
        let letters = rest.bytes().take_while(u8::is_ascii_lowercase).count();
        if rest.len() >= MIN_BYTES_TO_KEEP_PREFIX
            && letters <= MAX_PREFIX_LETTERS
            && rest[letters..].starts_with(['-', '_'])
        {
            end += letters + 1;
        }
    }
    &real[..end]
}

fn basic_login(authorization: &str) -> Option<String> {
    let (_, encoded) =
        authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()
}
