//! Gives the private home the default versions that the user chose in asdf and mise.

use std::io;
use std::path::{Path, PathBuf};

use ic_base::files::{PRIVATE, read_start};
use ic_confine::follow_users_links;
use ic_session::Location;
use ic_undo::{Access, Folder};
use toml_edit::DocumentMut;

const MAX_BYTES: u64 = 256 << 10;
/// The rest of mise's file, such as `[env]`, may hold secrets.
const MISE_TABLES: [&str; 3] = ["tools", "alias", "tool_alias"];
const MISE_SETTINGS: [&str; 2] = ["idiomatic_version_file_enable_tools", "experimental"];

pub(crate) fn bring_default_versions(location: &Location, home: &Path) {
    let environment = &location.environment;
    let named = |variable| environment.get(variable).map(PathBuf::from);
    let config = named("XDG_CONFIG_HOME").unwrap_or_else(|| environment.user_home.join(".config"));
    let mise = named("MISE_GLOBAL_CONFIG_FILE")
        .unwrap_or_else(|| named("MISE_CONFIG_DIR").unwrap_or(config.join("mise")).join("config.toml"));
    let read = |path: PathBuf| {
        let real =
            follow_users_links(location, &path).filter(|real| !real.starts_with(&location.workspace))?;
        String::from_utf8(read_start(&real, MAX_BYTES).ok()?).ok()
    };
    let files = [
        (".tool-versions", read(environment.user_home.join(".tool-versions"))),
        (".asdfrc", read(environment.user_home.join(".asdfrc")).map(|text| version_file_setting(&text))),
        (".config/mise/config.toml", read(mise).and_then(|text| only_versions(&text))),
    ];
    for (name, text) in files {
        if let Some(Err(error)) = text.map(|text| write_in_home(home, name, &text)) {
            tracing::warn!(
                "your default tool versions are missing inside, as {name} cannot be written there: {error}"
            );
        }
    }
}

/// The agent can write its home, so no link there is followed.
pub(crate) fn write_in_home(home: &Path, name: &str, text: &str) -> io::Result<()> {
    let (folder, name) = name.rsplit_once('/').unwrap_or(("", name));
    Folder::open(home, Access::AsItIs)?.make_way(folder.as_ref())?.put_file(
        name,
        text.as_bytes(),
        PRIVATE,
        None,
    )
}

/// Whether asdf also reads `.nvmrc` and the like.
fn version_file_setting(asdfrc: &str) -> String {
    asdfrc.split_inclusive('\n').filter(|line| line.starts_with("legacy_version_file")).collect()
}

fn only_versions(mise: &str) -> Option<String> {
    let mut document: DocumentMut = mise.parse().ok()?;
    document.retain(|name, _| MISE_TABLES.contains(&name) || name == "settings");
    if let Some(settings) = document.get_mut("settings").and_then(|it| it.as_table_mut()) {
        settings.retain(|name, _| MISE_SETTINGS.contains(&name));
    } else {
        document.remove("settings");
    }
    // A comment may be a secret that was switched off.
    Some(
        document
            .to_string()
            .split_inclusive('\n')
            .filter(|line| !line.trim_start().starts_with('#'))
            .collect(),
    )
}
