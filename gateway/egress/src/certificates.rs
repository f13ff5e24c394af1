//! Makes a sandbox's programs trust the gateway's CA, beside all that they trusted before.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use ic_base::files::replace_unsynced;
use ic_config::Environment;
use ic_confine::Variables;
use ic_mitm::{Authority, Dialer, DialerSettings, certificates_in, system_certificates};

pub(crate) const CA_BUNDLE: &str = "ca-bundle.pem";
/// The file that these name replaces a program's roots.
const BUNDLE_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    // A `cafile` in the system's or a project's npmrc would replace the extra roots below.
    "npm_config_cafile",
];
/// The file that these name adds to them.
const EXTRA_VARIABLES: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "DENO_CERT"];

/// The files of roots that the user named, for the gateway or in `own`.
fn users_own<'a>(environment: &'a Environment, own: &'a Variables) -> BTreeSet<&'a str> {
    let files = |name: &&str| environment.get(name).into_iter().chain(own.get(*name).map(String::as_str));
    let named = BUNDLE_VARIABLES.iter().chain(&EXTRA_VARIABLES).flat_map(files);
    named.filter(|file| Path::new(file).is_file()).collect()
}

/// When the gateway checks a certificate in a program's place, it must trust the roots that the program was given.
pub(crate) fn dialer_with_users_roots(environment: &Environment, own: &Variables) -> Dialer {
    Dialer::new(DialerSettings {
        more_roots: users_own(environment, own).into_iter().map(Into::into).collect(),
        ..DialerSettings::from_variables(|name| environment.get(name).map(str::to_owned))
    })
}

/// `own` are the variables of a server's entry, which may name roots too.
pub(crate) fn write_roots(
    authority: &Authority,
    environment: &Environment,
    own: &Variables,
    folder: &Path,
) -> io::Result<Variables> {
    let users_own = users_own(environment, own);
    let mut extra = authority.certificate_pem();
    extra.extend(users_own.iter().map(|file| certificates_in(file.as_ref())));
    let bundle =
        extra.clone() + &system_certificates(|file| users_own.iter().any(|own| file == Path::new(own)));
    let mut variables = Variables::new();
    for (name, pem, names) in
        [("ca-cert.pem", extra, &EXTRA_VARIABLES[..]), (CA_BUNDLE, bundle, &BUNDLE_VARIABLES)]
    {
        let path = folder.join(name);
        replace_unsynced(&path, &pem, 0o644)?;
        variables.extend(names.iter().map(|name| (name.to_string(), path.display().to_string())));
    }
    Ok(variables)
}
