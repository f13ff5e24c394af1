//! Keeps a sandbox from the files that hold a key which the gateway uses on its behalf.

use std::path::{Path, PathBuf};

use ic_audit::MIN_SECRET_BYTES;
use ic_guarded::is_env_file;
use ic_policy::Policy;
use ic_sandbox::Confinement;
use memchr::memmem;

use super::reach::real;
use super::tracked::git_holds;
use crate::options::SandboxPolicy;
use crate::plain_file;
use crate::site::Site;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_DOTENVS: usize = 256;
/// Endings of a `.env` that holds placeholders, and that git usually tracks.
const TEMPLATES: [&str; 4] = [".dist", ".example", ".sample", ".template"];
/// The one saved login that is inside a credential store, and is not itself one.
const LOGIN: &str = ".config/anthropic/credentials/default.json";

const KEY_FILE_FIX: &str = "keep the key in your environment or the gateway's config.json, and out of that \
                            file, or accept this with --sandbox-policy warn";

/// Hides each such file that has no stand-in. Unless the user chose `warn`, a copy in git stops the start.
pub(crate) fn hide_key_files(
    site: &Site,
    policy: &Policy,
    keys: &[String],
    confinement: &mut Confinement,
) -> Result<(), String> {
    let keys: Vec<_> = keys.iter().filter(|key| key.len() >= MIN_SECRET_BYTES).collect();
    if keys.is_empty() {
        return Ok(());
    }
    let holds_a_key = |file: &PathBuf| {
        plain_file::read(file, MAX_FILE_BYTES)
            .is_ok_and(|text| keys.iter().any(|key| memmem::find(&text, key.as_bytes()).is_some()))
    };
    let known = policy.protected_paths().iter().chain(policy.credential_stores()).cloned();
    let enforce = site.options.sandbox.sandbox_policy == SandboxPolicy::Enforce;
    let mut beside = Vec::new();
    for folder in [&site.workspace, &site.environment.current_dir] {
        let found: Vec<_> = dotenvs(folder).take(MAX_DOTENVS + 1).collect();
        // An agent could otherwise crowd a file out of the next run's search.
        if enforce && found.len() > MAX_DOTENVS {
            return Err(format!(
                "{} has more than {MAX_DOTENVS} .env* files to search for keys; remove some, \
                 or accept this with --sandbox-policy warn",
                folder.display()
            ));
        }
        beside.extend(found.into_iter().take(MAX_DOTENVS));
    }
    let all = known.chain(beside).chain([site.environment.user_home.join(LOGIN)]);
    let mut files: Vec<_> = all.map(|file| real(&file)).collect();
    files.sort_unstable();
    files.dedup();
    files.retain(holds_a_key);

    let is_in_git = |file: &mut PathBuf| {
        file.starts_with(&site.workspace)
            && plain_file::read(file, MAX_FILE_BYTES).is_ok_and(|content| git_holds(file, &content))
    };
    for file in files.extract_if(.., is_in_git) {
        let cause = format!("{} holds a real key, and git has a copy that no sandbox hides", file.display());
        if enforce {
            return Err(format!("{cause}; {KEY_FILE_FIX}"));
        }
        tracing::warn!("{cause}");
    }
    let reach = super::Reach::of(confinement);
    let guard = confinement.guard.as_ref();
    let has_stand_in = |file: &PathBuf| {
        guard.is_some_and(|guard| {
            guard.secrets.contains(file)
                || file.file_name().is_some_and(is_env_file) && guard.on_host(file).is_some()
        })
    };
    files.retain(|file| reach.can_read(file) && !has_stand_in(file));
    confinement.hidden.extend(files);
    Ok(())
}

/// Such as `.env.local` and `.envrc`.
fn dotenvs(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_dotenv = |name: &str| name.starts_with(".env") && !TEMPLATES.iter().any(|end| name.ends_with(end));
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let found = entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_dotenv));
    found.map(|entry| entry.path())
}
