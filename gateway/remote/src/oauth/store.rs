//! One private file per server URL, holding what one issuer granted.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use oauth2::TokenResponse;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use url::Url;

use crate::Error;

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Longer than the one request that a holder makes.
const LOCK_DEADLINE: Duration = Duration::from_secs(45);
const LOCK_POLL: Duration = Duration::from_millis(20);
/// A token is replaced this long before it expires, or halfway through a shorter life.
const EXPIRY_MARGIN_SECONDS: u64 = 30;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    /// The last `WWW-Authenticate` that no token satisfied. Some servers send one only for certain
    /// calls, which signing in must not make.
    pub(super) challenge: Option<String>,
    pub(super) grant: Option<Grant>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Grant {
    pub(super) issuer: String,
    /// As discovered at sign-in. A server that later names another issuer never diverts the refresh token.
    pub(super) token_endpoint: String,
    pub(super) resource: String,
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    pub(super) secret_in_body: bool,
    pub(super) scopes: Vec<String>,
    pub(super) tokens: Option<Issued>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issued {
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// In seconds since 1970.
    refresh_at: Option<u64>,
}

impl Issued {
    pub(super) fn new(response: &impl TokenResponse) -> Self {
        let useful_life = |life: Duration| life.as_secs() - EXPIRY_MARGIN_SECONDS.min(life.as_secs() / 2);
        Self {
            access_token: response.access_token().secret().clone(),
            refresh_token: response.refresh_token().map(|token| token.secret().clone()),
            refresh_at: response.expires_in().map(|life| now().saturating_add(useful_life(life))),
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.refresh_token.is_some() && self.refresh_at.is_some_and(|time| time <= now())
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub(super) struct Store {
    folder: PathBuf,
    file: PathBuf,
}

/// The sole right to change the file, among all gateways.
pub(super) struct Lock<'a> {
    store: &'a Store,
    _held: File,
}

impl Store {
    pub(super) fn new(folder: &Path, server: &Url) -> Self {
        let name = hex::encode(&Sha256::digest(server.as_str())[..16]);
        Self { folder: folder.to_owned(), file: folder.join(name).with_extension("json") }
    }

    pub(super) fn read(&self) -> Result<Record, Error> {
        let mut bytes = Vec::new();
        match File::open(&self.file).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Record::default()),
            outcome => outcome.map_err(|error| self.error(error))?,
        };
        // The parser's own message could quote a token.
        match serde_json::from_slice(&bytes) {
            Ok(Versioned { version: VERSION, content }) => Ok(content),
            _ => Err(self
                .error(format!("it is not a token file of version {VERSION}; `login --logout` removes it"))),
        }
    }

    pub(super) async fn lock(&self) -> Result<Lock<'_>, Error> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            File::options().append(true).create(true).mode(0o600).open(self.file.with_extension("lock"))
        };
        let file = open().map_err(|error| self.error(error))?;
        let deadline = Instant::now() + LOCK_DEADLINE;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Lock { store: self, _held: file }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(LOCK_POLL).await,
                Err(TryLockError::WouldBlock) => return Err(self.error("another gateway keeps it locked")),
                Err(TryLockError::Error(error)) => return Err(self.error(error)),
            }
        }
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error(format!("{}: {cause}", self.file.display()))
    }
}

impl Lock<'_> {
    /// Readers see the old file or the new one, never a part.
    pub(super) fn write(&self, record: &Record) -> Result<(), Error> {
        let write = || -> io::Result<()> {
            // Made with mode 0600.
            let mut file = tempfile::NamedTempFile::new_in(&self.store.folder)?;
            file.write_all(&serde_json::to_vec_pretty(&Versioned { version: VERSION, content: record })?)?;
            file.as_file().sync_all()?;
            file.persist(&self.store.file)?;
            Ok(())
        };
        write().map_err(|error| self.store.error(error))
    }

    pub(super) fn remove(&self) -> Result<(), Error> {
        match fs::remove_file(&self.store.file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.store.error(error)),
            _ => Ok(()),
        }
    }
}
