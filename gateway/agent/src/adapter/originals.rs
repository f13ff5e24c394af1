//! Reads the user's own files for an agent.
//!
//! They are often links into a dotfiles repository, and an agent may have worked in that repository. So a link that
//! lies in any workspace, past or present, is followed only if it stays there.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use ic_config::trust::TrustStore;
use ic_confine::real_path;
use ic_guarded::is_env_file;
use ic_session::{Configuration, Location};

use super::folder::Folder;

const MAX_FILE_BYTES: u64 = 8 << 20;
/// Linux's own limit.
const MAX_LINKS: usize = 40;
/// A shorter secret, found in a text, is more likely a coincidence than a copy.
const MIN_SECRET_BYTES: usize = 12;

/// Why a file of the user's stays outside.
#[derive(Debug, thiserror::Error)]
pub(super) enum Withheld {
    #[error("it leads out of {}, where an agent or a clone could have put the link; put a copy in its place", .0.display())]
    Planted(PathBuf),
    #[error("credentials are kept there")]
    Sealed,
    #[error("it holds one of your keys; take the key out")]
    HoldsSecret,
    #[error("it is over {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("its links go round in a circle")]
    Circle,
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

impl Withheld {
    /// A file that is not there is not missed.
    pub(super) fn report(&self, path: &Path) {
        if !matches!(self, Self::Unreadable(error) if error.kind() == io::ErrorKind::NotFound) {
            tracing::warn!("the agent does not get {}: {self}", path.display());
        }
    }
}

pub(super) struct Originals {
    trust: TrustStore,
    user_home: PathBuf,
    sealed: Vec<PathBuf>,
    secrets: Vec<String>,
}

impl Originals {
    pub(super) fn new(location: &Location, configuration: &Configuration) -> Self {
        let policy = &configuration.policy;
        let sealed = policy.credential_stores().iter().chain(policy.protected_paths());
        let mut secrets = configuration.secret_values();
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        Self {
            trust: location.trust_store(),
            user_home: real_path(&location.environment.user_home),
            sealed: sealed.map(|path| real_path(path)).collect(),
            secrets,
        }
    }

    /// The real path of `rest` below the folder `real`.
    pub(super) fn locate(&self, real: &Path, rest: &Path) -> Result<PathBuf, Withheld> {
        let real = self.follow(real.to_owned(), rest, &mut 0)?;
        let is_sealed = self.sealed.iter().any(|sealed| real.starts_with(sealed))
            || self.user_home.starts_with(&real)
            || real.file_name().is_some_and(is_env_file);
        if is_sealed { Err(Withheld::Sealed) } else { Ok(real) }
    }

    fn follow(&self, mut real: PathBuf, rest: &Path, links: &mut usize) -> Result<PathBuf, Withheld> {
        for part in rest.components() {
            match part {
                Component::CurDir => continue,
                Component::ParentDir => _ = real.pop(),
                _ => real.push(part),
            }
            if real.symlink_metadata()?.is_symlink() {
                *links += 1;
                let folder = real.parent().filter(|_| *links <= MAX_LINKS).ok_or(Withheld::Circle)?;
                let target = self.follow(folder.to_owned(), &real.read_link()?, links)?;
                self.check_lead(&real, &target)?;
                real = target;
            }
        }
        Ok(real)
    }

    /// Whether the link or file at `from` may lead to `to`.
    pub(super) fn check_lead(&self, from: &Path, to: &Path) -> Result<(), Withheld> {
        match self.trust.workspaces_above(from).first() {
            Some(workspace) if !to.starts_with(workspace) => Err(Withheld::Planted(workspace.into())),
            _ => Ok(()),
        }
    }

    /// `real` is from [`Originals::locate`]. An agent may have put a link on its way since.
    pub(super) fn read(&self, real: &Path) -> Result<Vec<u8>, Withheld> {
        let above = self.trust.workspaces_above(real).pop().or(real.parent()).unwrap_or(real);
        let file: File = Folder::open(above)?.file(real.strip_prefix(above).unwrap_or(real))?;
        let mut content = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)?;
        if content.len() as u64 > MAX_FILE_BYTES { Err(Withheld::TooLarge) } else { Ok(content) }
    }

    /// Like [`Originals::read`], for a file that the agent gets whole.
    pub(super) fn read_whole(&self, real: &Path) -> Result<Vec<u8>, Withheld> {
        let content = self.read(real)?;
        if self.holds_secret(&String::from_utf8_lossy(&content)) {
            Err(Withheld::HoldsSecret)
        } else {
            Ok(content)
        }
    }

    pub(super) fn holds_secret(&self, text: &str) -> bool {
        self.secrets.iter().any(|secret| text.contains(secret))
    }
}
