//! OAuth towards a server. A person signs in once with [`Login`]; gateways then share and refresh the tokens.

mod callback;
mod fetch;
mod login;
mod store;
mod tokens;

use hyper::header::WWW_AUTHENTICATE;
pub use login::{Login, log_out};
pub(crate) use tokens::Tokens;
use url::Url;

use crate::link::Response;

const MAX_CHALLENGE_BYTES: usize = 8192;

/// What a refusal says about how to sign in.
fn challenge_in(response: &Response) -> Option<String> {
    let challenges =
        response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    Some(challenges.collect::<Vec<_>>().join(", "))
        .filter(|text| (1..=MAX_CHALLENGE_BYTES).contains(&text.len()))
}

/// The server's URL as an authorization server may see it. A query can hold a key.
fn without_query(url: &Url) -> Url {
    let mut url = url.clone();
    url.set_query(None);
    url.set_fragment(None);
    url
}
