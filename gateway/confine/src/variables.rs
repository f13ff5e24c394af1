//! The environment that a confined program starts with.

use std::path::PathBuf;

use ic_session::Location;
use indexmap::IndexMap;

/// The only variables that a server takes from the gateway. None of them holds a credential.
const INHERITED: [&str; 16] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "LANG",
    "LC_ALL",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

pub type Variables = IndexMap<String, String>;

pub fn inherited_variables(location: &Location) -> Variables {
    users_variables(location, &INHERITED)
}

pub fn users_variables(location: &Location, names: &[&str]) -> Variables {
    names.iter().filter_map(|&name| Some((name.into(), location.environment.get(name)?.into()))).collect()
}

pub fn to_env(variables: Variables) -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// The root certificates that these variables name. A company's own are often kept in the user's home.
pub fn certificate_files(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    let named = INHERITED.iter().filter(|name| name.contains("_CA") || name.contains("_CERT"));
    named.filter_map(|name| variables.get(*name)).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Keeps clients from using the proxy for loopback, which is the sandbox's own.
pub fn no_proxy_for_loopback() -> [(String, String); 2] {
    ["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost,127.0.0.1,::1".into()))
}
