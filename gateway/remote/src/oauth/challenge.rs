//! The `WWW-Authenticate` header of a refusal, which says how to sign in.

use hyper::header::WWW_AUTHENTICATE;

use crate::http::Response;

const MAX_CHALLENGE_BYTES: usize = 8192;

pub(super) fn challenge_in(response: &Response) -> Option<String> {
    let challenges =
        response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    Some(challenges.collect::<Vec<_>>().join(", "))
        .filter(|text| (1..=MAX_CHALLENGE_BYTES).contains(&text.len()))
}
