//! Keeps out web pages, and callers without a token.

use std::net::IpAddr;
use std::sync::Arc;

use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode, Uri};

use super::Refusal;
use crate::clients::Client;
use crate::state::ListenerState;

/// The names that one listener answers to. A page can point a name of its own at our address, but it
/// cannot do that with `localhost`, an IP address or a name that the operator chose.
pub(crate) struct HostNames {
    known: Vec<String>,
    /// A public listener has names that we cannot know, and always asks for a token.
    answers_to_any: bool,
}

impl HostNames {
    pub(crate) fn new(bound: &str, allowed: &[String], is_loopback: bool) -> Self {
        let known = allowed.iter().cloned().chain([bound, "localhost"].map(str::to_owned)).collect();
        Self { known, answers_to_any: !is_loopback && allowed.is_empty() }
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host =
            host.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "Host is missing or malformed"))?;
        let name = host.host();
        let is_known = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.known.iter().any(|known| known.eq_ignore_ascii_case(name));
        if !is_known && !self.answers_to_any {
            let cause = "Host is not a name of this gateway; --allow-host adds one";
            return Err(Refusal::new(StatusCode::FORBIDDEN, cause));
        }
        for origin in headers.get_all(ORIGIN) {
            let origin = Uri::try_from(origin.as_bytes()).ok().filter(|origin| origin.scheme().is_some());
            if !(is_known && origin.is_some_and(|origin| origin.authority() == Some(&host))) {
                return Err(Refusal::new(StatusCode::FORBIDDEN, "Origin is not this gateway"));
            }
        }
        Ok(())
    }
}

pub(super) fn authenticate(shared: &ListenerState, headers: &HeaderMap) -> Result<Arc<Client>, Refusal> {
    if let Some(anonymous) = &shared.anonymous {
        return Ok(anonymous.clone());
    }
    let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(Refusal::unauthorized(
            "send `Authorization: Bearer TOKEN`",
            r#"Bearer realm="ic-gateway""#,
        ));
    };
    shared.tokens.owner(token.trim().as_bytes()).ok_or_else(|| {
        Refusal::unauthorized("the token is not valid", r#"Bearer realm="ic-gateway", error="invalid_token""#)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_listener_takes_any_host_until_names_are_given_and_never_a_foreign_page() {
        for (allowed, host, origin, admitted) in [
            (None, "gateway.test", None, true),
            (None, "gateway.test", Some("http://gateway.test"), false),
            (Some("gateway.test"), "Gateway.test:8", Some("https://gateway.test:8"), true),
            (Some("gateway.test"), "other.test", None, false),
            (Some("gateway.test"), "[::1]:8", None, true),
        ] {
            let mut headers = HeaderMap::from_iter([(HOST, host.parse().unwrap())]);
            headers.extend(origin.map(|origin| (ORIGIN, origin.parse().unwrap())));
            let names = HostNames::new("0.0.0.0", &Vec::from_iter(allowed.map(str::to_owned)), false);
            assert_eq!(names.check(&headers).is_ok(), admitted, "{allowed:?} {host} {origin:?}");
        }
    }
}
