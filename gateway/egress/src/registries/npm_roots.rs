//! Keeps the whole CA bundle from npm where it can do without.
//!
//! Node parses a `cafile` anew for each connection, and npm opens fifteen. Its own and its extra roots are parsed once.

use std::path::Path;

use ic_config::Source;
use ic_confine::{UsersPrograms, Variables};
use ic_session::Location;

use super::client::{ClientSettings, PackageClient};

const CAFILE: &str = "npm_config_cafile";

/// For a command that runs in `cwd` on this machine, where the settings that its npm reads are in sight.
pub fn trim_npm_roots(location: &Location, cwd: &Path, variables: &mut Variables) {
    // Under the user's own variable, npm trusted nothing but what the extra roots now hold.
    if location.environment.get(CAFILE).is_some_and(|file| Path::new(file).is_file()) {
        return give_npm_extra_roots_only(variables);
    }
    let npm = UsersPrograms::of_user(location, Vec::new()).find("npm");
    let folders = cwd.ancestors().take_while(|folder| folder.starts_with(&location.workspace));
    let projects =
        folders.flat_map(|folder| [".npmrc", ".yarnrc"].map(|name| Source::read(folder.join(name))));
    let mut files = ClientSettings::read(location, PackageClient::Npm, npm.as_deref())
        .files
        .into_iter()
        .chain(projects.flatten());
    if !files.any(|file| replaces_roots(file.text())) {
        variables.shift_remove(CAFILE);
    }
}

/// Enough for a sandbox that reaches only intercepted hosts.
pub fn give_npm_extra_roots_only(variables: &mut Variables) {
    if let Some(extra) = variables.get("NODE_EXTRA_CA_CERTS").cloned() {
        variables.insert(CAFILE.into(), extra);
    }
}

fn replaces_roots(settings: &str) -> bool {
    let mut keys = settings.lines().filter_map(|line| line.trim_start().split(['=', '[', ' ', '\t']).next());
    keys.any(|key| matches!(key.trim_matches(['"', '\'']), "ca" | "cafile"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settings_that_name_roots_need_the_bundle() {
        for (settings, want) in [
            ("registry=https://a.test\r\n cafile = /corp.pem\r\n", true),
            ("ca[]=\"-----BEGIN\"", true),
            ("\"cafile\" \"/corp.pem\"", true),
            ("; cafile=/corp.pem\ncache=/tmp/ca", false),
        ] {
            assert_eq!(replaces_roots(settings), want, "{settings}");
        }
    }
}
