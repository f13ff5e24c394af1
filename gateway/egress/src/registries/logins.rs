//! Finds the user's login for a registry. Logins are read afresh each time, and never stored.

use base64::prelude::{BASE64_STANDARD, Engine};
use ic_config::Environment;
use ic_session::Location;
use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::Url;

use super::cargo;
use super::client::{ClientSettings, PackageClient, read_users};
use super::found::RegistryAddress;

/// Each of these functions returns a whole `Authorization` header.
pub(crate) fn find(
    location: &Location,
    inputs: &ClientSettings,
    address: &RegistryAddress,
) -> Option<SecretString> {
    let (environment, url) = (&location.environment, &address.url);
    let files = || inputs.files.iter().map(|file| file.text());
    let mut texts = inputs.variables.iter().map(|(_, value)| value.as_str()).chain(files());
    texts.find_map(|text| in_text(text, url)).or_else(|| match inputs.client {
        PackageClient::Npm | PackageClient::Yarn => files().find_map(|text| in_npmrc(text, url, environment)),
        PackageClient::Pip | PackageClient::Uv => {
            let netrc =
                environment.absolute(environment.get("NETRC").unwrap_or(".netrc"), &environment.user_home);
            in_netrc(read_users(location, &netrc)?.text(), url)
        }
        PackageClient::Cargo => {
            cargo::token(inputs, address).map(|token| of_token(PackageClient::Cargo, &token))
        }
        PackageClient::Apt => None,
    })
}

pub(crate) fn of_token(client: PackageClient, token: &str) -> SecretString {
    // Cargo sends a token with no scheme.
    if client == PackageClient::Cargo {
        token.trim().into()
    } else {
        format!("Bearer {}", token.trim()).into()
    }
}

pub(crate) fn of_url(url: &Url) -> Option<SecretString> {
    let decoded = |text| percent_decode_str(text).collect::<Vec<u8>>();
    let has_login = !url.username().is_empty() || url.password().is_some();
    has_login.then(|| basic(&decoded(url.username()), &decoded(url.password().unwrap_or_default())))
}

/// From the registry's own URL, where `text` has it. Clients mask a password when they print one.
pub(crate) fn in_text(text: &str, registry: &Url) -> Option<SecretString> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    let words = lines.flat_map(|line| line.split([' ', '\t', '"', '\'']));
    let urls = words.filter_map(|word| {
        Url::parse(&word[word.find("://").and_then(|at| word[..at].rfind("http"))?..]).ok()
    });
    let path = |url: &Url| url.path().trim_end_matches('/').to_owned();
    urls.filter(|url| url.origin() == registry.origin() && path(url) == path(registry))
        .find_map(|url| of_url(&url))
}

fn basic(user: &[u8], password: &[u8]) -> SecretString {
    format!("Basic {}", BASE64_STANDARD.encode([user, b":", password].concat())).into()
}

/// As npm does, takes the keys of the longest `//host/path/` that the URL begins with.
fn in_npmrc(text: &str, registry: &Url, environment: &Environment) -> Option<SecretString> {
    let place = registry[url::Position::BeforeHost..url::Position::AfterPath].trim_end_matches('/');
    let mut places = std::iter::successors(Some(place), |place| Some(place.rsplit_once('/')?.0));
    places.find_map(|place| {
        let get = |wanted: &str| {
            let mut pairs = text.lines().rev().filter_map(|line| line.split_once('='));
            let (_, value) = pairs.find(|(key, _)| {
                let key = key.trim().strip_prefix("//").and_then(|key| key.rsplit_once(':'));
                key.is_some_and(|(own, key)| own.trim_end_matches('/') == place && key == wanted)
            })?;
            let value = value.split([';', '#']).next().unwrap_or(value);
            expand(value.trim().trim_matches(['"', '\'']), environment).filter(|value| !value.is_empty())
        };
        let pair =
            || Some(basic(get("username")?.as_bytes(), &BASE64_STANDARD.decode(get("_password")?).ok()?));
        let token = get("_authToken").map(|token| of_token(PackageClient::Npm, &token));
        token.or_else(|| get("_auth").map(|pair| format!("Basic {pair}").into())).or_else(pair)
    })
}

/// Fills in each `${NAME}`. `None` if one is not set.
fn expand(value: &str, environment: &Environment) -> Option<String> {
    let mut parts = value.split("${");
    let start = parts.next()?.to_owned();
    parts.try_fold(start, |text, part| {
        let (name, rest) = part.split_once('}')?;
        Some(text + environment.get(name.trim_end_matches('?'))? + rest)
    })
}

/// A `default` entry is not used, since it was not written for a registry.
fn in_netrc(text: &str, registry: &Url) -> Option<SecretString> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches('"')).collect();
    let is_host = |word: &str| registry.host_str().is_some_and(|host| word.eq_ignore_ascii_case(host));
    let start = words.windows(2).position(|pair| pair[0] == "machine" && is_host(pair[1]))?;
    let pairs = words[start + 2..]
        .chunks_exact(2)
        .take_while(|pair| ["login", "password", "account"].contains(&pair[0]));
    let get = |key| pairs.clone().find(|pair| pair[0] == key).map(|pair| pair[1].as_bytes());
    Some(basic(get("login").unwrap_or_default(), get("password")?))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const ME: Option<&str> = Some("Basic bWU6cEBzcw==");

    fn check(table: &[(&str, Option<&str>)], read: impl Fn(&str, &Url) -> Option<SecretString>) {
        let registry = Url::parse("https://a.test:81/group/own/").unwrap();
        for (text, want) in table {
            assert_eq!(read(text, &registry).as_ref().map(ExposeSecret::expose_secret), *want, "{text}");
        }
    }

    #[test]
    fn npms_keys_count_only_for_their_own_host_and_path() {
        let variables = [("TOKEN".into(), "set".into())].into();
        let environment = Environment { variables, user_home: "/".into(), current_dir: "/".into() };
        let table = [
            (
                "//a.test:81/:_authToken=wide\r\n//a.test:81/group/:_authToken = \"own\" ; note",
                Some("Bearer own"),
            ),
            ("//a.test:81/group/own:_authToken=${TOKEN}", Some("Bearer set")),
            ("//a.test:81/:_authToken=${UNSET}", None),
            ("//a.test:81/:_auth=bWU6cEBzcw==", ME),
            ("//a.test:81/:username=me\n//a.test:81/:_password=cEBzcw==", ME),
            ("//a.test/:_authToken=x\n//a.test:81/gr/:_authToken=x\n;//a.test:81/:_authToken=x", None),
        ];
        check(&table, |text, url| in_npmrc(text, url, &environment));
    }

    #[test]
    fn a_login_in_a_url_or_netrc_counts_only_for_its_own_registry() {
        let urls = [
            ("index-url=https://me:p%40ss@a.test:81/group/own", ME),
            ("url = \"https://me:p%40ss@a.test:81/group/own/\"\r\n", ME),
            (
                "# https://me:old@a.test:81/group/own\nhttp://me:x@a.test:81/group/own https://me:x@a.test:81/",
                None,
            ),
        ];
        check(&urls, in_text);
        let netrc = [
            ("machine b.test login x password y\nmachine A.test\n  password p@ss\n  login me", ME),
            ("machine a.test login me\nmachine b.test password y\ndefault login x password y", None),
        ];
        check(&netrc, in_netrc);
    }
}
