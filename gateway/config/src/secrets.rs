//! Recognises the secrets in a server's settings, so that logs and diffs can mask them.

use url::Url;

/// Masking a shorter value, such as the `true` of `USE_AUTH`, would garble ordinary text.
const MIN_SECRET_BYTES: usize = 6;

/// Whether a variable, header, flag or query parameter of this name usually holds a secret.
pub(crate) fn name_looks_secret(name: &str) -> bool {
    const ANYWHERE: [&str; 7] =
        ["token", "secret", "passw", "passphrase", "credential", "authorization", "cookie"];
    const WORDS: [&str; 6] = ["auth", "pat", "pass", "pwd", "dsn", "sig"];
    const NOT_THE_SECRET: [&str; 11] =
        ["file", "path", "dir", "url", "uri", "type", "mode", "method", "name", "env", "tokens"];
    let name = name.to_ascii_lowercase();
    let words = || name.split(['_', '-', '.']);
    !words().next_back().is_some_and(|last| NOT_THE_SECRET.contains(&last))
        && (ANYWHERE.iter().any(|part| name.contains(part))
            || words().any(|word| WORDS.contains(&word) || word.ends_with("key")))
}

/// The secrets in `value`: all of it if its name says so, and the password and keys of a URL.
pub(crate) fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let mut found = Vec::new();
    // A path, as in GOOGLE_APPLICATION_CREDENTIALS, says where a secret is kept and is not one.
    let is_path = value.starts_with('/') && std::path::Path::new(value).exists();
    if name_looks_secret(name) && !is_path {
        let scheme = value.split_once(' ').filter(|(scheme, _)| {
            ["bearer", "basic", "token"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
        });
        found.push(scheme.map_or(value, |(_, credential)| credential.trim()).to_owned());
    }
    if let Ok(url) = Url::parse(value) {
        found.extend(url.password().map(str::to_owned));
        found
            .extend(url.query_pairs().filter(|(key, _)| name_looks_secret(key)).map(|(_, v)| v.into_owned()));
    }
    found.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
    found
}

/// The secrets of `--api-key VALUE`, `--api-key=VALUE`, `TOKEN=VALUE`, `Authorization: VALUE` and URLs.
pub(crate) fn secrets_in_arguments(arguments: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    let mut flag = "";
    for argument in arguments {
        let is_flag = argument.starts_with('-');
        found.extend(secrets_in(if is_flag { "" } else { flag }, argument));
        let pair = argument.split_once(['=', ':']);
        found.extend(pair.into_iter().flat_map(|(name, value)| secrets_in(name, value.trim())));
        flag = if is_flag && pair.is_none() { argument } else { "" };
    }
    found
}
