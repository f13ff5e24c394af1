//! Keeps a sandbox from the files that hold a key which the gateway uses on its behalf.

use std::path::{Path, PathBuf};

use ic_audit::MIN_SECRET_BYTES;
use ic_base::files::read_plain;
use ic_guarded::is_env_file;
use ic_policy::Policy;
use ic_sandbox::Confinement;
use ic_session::{Location, SandboxPolicy};
use memchr::memmem;

use crate::reach::{Reach, real_path};
use crate::tracked::git_holds;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_DOTENVS: usize = 256;
/// Endings of a `.env` that holds placeholders, and that git usually tracks.
const TEMPLATES: [&str; 4] = [".dist", ".example", ".sample", ".template"];

const KEY_FILE_FIX: &str = "keep the key in your environment or the gateway's config.json, and out of that \
                            file, or accept this with --sandbox-policy warn";

const IN_GIT: &str = "holds a real key, and git has a copy that no sandbox hides";

#[derive(Debug, thiserror::Error)]
pub enum KeyFileError {
    #[error("{} has more than {MAX_DOTENVS} .env* files to search for keys; remove some, or accept this with --sandbox-policy warn", .0.display())]
    TooManyFiles(PathBuf),
    #[error("{} {IN_GIT}; {KEY_FILE_FIX}", .0.display())]
    InGit(PathBuf),
}

/// Hides each such file that has no stand-in. Unless the user chose `warn`, a copy in git stops the start.
pub fn hide_key_files(
    location: &Location,
    policy: &Policy,
    keys: &[String],
    confinement: &mut Confinement,
) -> Result<(), KeyFileError> {
    let keys: Vec<_> = keys.iter().filter(|key| key.len() >= MIN_SECRET_BYTES).collect();
    if keys.is_empty() {
        return Ok(());
    }
    let holds_a_key = |file: &PathBuf| {
        read_plain(file, MAX_FILE_BYTES)
            .is_ok_and(|text| keys.iter().any(|key| memmem::find(&text, key.as_bytes()).is_some()))
    };
    let known = policy.protected_paths().iter().chain(policy.credential_stores()).cloned();
    let enforce = location.options.sandbox.sandbox_policy == SandboxPolicy::Enforce;
    let mut beside = Vec::new();
    for folder in [&location.workspace, &location.environment.current_dir] {
        let found: Vec<_> = dotenvs(folder).take(MAX_DOTENVS + 1).collect();
        // An agent could otherwise crowd a file out of the next run's search.
        if enforce && found.len() > MAX_DOTENVS {
            return Err(KeyFileError::TooManyFiles(folder.clone()));
        }
        beside.extend(found.into_iter().take(MAX_DOTENVS));
    }
    let all = known
        .chain(beside)
        .chain([location.environment.anthropic_login(), location.environment.claude_login()]);
    let mut files: Vec<_> = all.map(|file| real_path(&file)).collect();
    files.sort_unstable();
    files.dedup();
    files.retain(holds_a_key);

    let is_in_git = |file: &mut PathBuf| {
        file.starts_with(&location.workspace)
            && read_plain(file, MAX_FILE_BYTES).is_ok_and(|content| git_holds(file, &content))
    };
    for file in files.extract_if(.., is_in_git) {
        if enforce {
            return Err(KeyFileError::InGit(file));
        }
        tracing::warn!("{} {IN_GIT}", file.display());
    }
    let reach = Reach::of(confinement);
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
