//! Seals: for each session, a record in home of its last line, signed with a key that is kept there too.
//!
//! A hash chain alone cannot show that its end was cut off, or that it was rewritten with new hashes. The seal can.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ic_base::files;
use nix::time::ClockId;
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::chain::ChainEnd;

const VERSION: u32 = 1;
const KEY_BYTES: usize = 32;
/// A seal is overwritten in place and never grows, so that a full disk does not stop it.
const SEAL_BYTES: usize = 512;
/// A read that overlaps a write sees a bad signature, so it is tried again.
const READ_ATTEMPTS: usize = 5;

/// The signed record of what one session has written.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Seal {
    version: u32,
    /// The name of its file, so that one seal cannot stand in for another.
    name: String,
    /// The seal of the session that opened the same file before.
    pub(crate) previous: Option<String>,
    /// The `seq` of the session's first line, or 0 while it has none. `seq` and `hash` are of its last line.
    pub(crate) first_seq: u64,
    pub(crate) seq: u64,
    pub(crate) hash: String,
    /// How many lines this session wrote.
    pub(crate) lines: u64,
    /// How many lines it could not write.
    pub(crate) missing: u64,
    pub(crate) closed: bool,
    /// The `seq` and hash of the last line that is known to be on disk, and so to outlast a power cut.
    #[serde(default)]
    pub(crate) synced: (u64, String),
}

/// The folder `seals` of a home.
pub(crate) struct Seals {
    folder: PathBuf,
    key: Option<hmac::Key>,
}

pub(crate) fn name_for_session(session: &str) -> String {
    format!("session-{:.32}", hex::encode(Sha256::digest(session)))
}

/// The name of a link to the seal of the last session that opened `log`.
fn name_for_path(log: &Path) -> io::Result<String> {
    Ok(format!("path-{:.32}", hex::encode(Sha256::digest(log.canonicalize()?.as_os_str().as_bytes()))))
}

impl Seals {
    pub(crate) fn folder_in(home: &Path) -> PathBuf {
        home.join("seals")
    }

    pub(crate) fn open(home: &Path) -> io::Result<Self> {
        let folder = Self::folder_in(home);
        let key = match fs::read(folder.join("key")) {
            Ok(bytes) if bytes.len() == KEY_BYTES => Some(hmac::Key::new(hmac::HMAC_SHA256, &bytes)),
            Ok(_) => {
                return Err(io::Error::other("the file `key` is damaged; restore it, or delete the folder"));
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(cause),
        };
        Ok(Self { folder, key })
    }

    /// A name for the key that tells this home's logs from another's, and reveals nothing about the key.
    pub(crate) fn key_id(&self) -> Option<String> {
        self.key.as_ref().map(|key| format!("key{:.24}", hex::encode(hmac::sign(key, b"id"))))
    }

    pub(crate) fn last_at(&self, log: &Path) -> Option<String> {
        fs::read_link(self.folder.join(name_for_path(log).ok()?)).ok()?.into_os_string().into_string().ok()
    }

    /// Fails with `NotFound` if there is none, and with `InvalidData` if this key did not sign it.
    pub(crate) fn read(&self, name: &str) -> io::Result<Seal> {
        for _ in 0..READ_ATTEMPTS {
            let mut record = Vec::new();
            File::open(self.folder.join(name))?.take(SEAL_BYTES as u64).read_to_end(&mut record)?;
            if let Some(seal) =
                self.signed(&record).filter(|seal| seal.name == name && seal.version == VERSION)
            {
                return Ok(seal);
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    /// Whether the seal was last written before this machine started, so that a power cut may have come after it.
    pub(crate) fn predates_boot(&self, name: &str) -> bool {
        let age = fs::metadata(self.folder.join(name))
            .and_then(|file| file.modified())
            .ok()
            .and_then(|at| at.elapsed().ok());
        let uptime = ClockId::CLOCK_MONOTONIC.now().ok().map(Duration::from);
        age.zip(uptime).is_some_and(|(age, uptime)| age > uptime)
    }

    fn signed(&self, record: &[u8]) -> Option<Seal> {
        let (tag, json) = str::from_utf8(record).ok()?.trim_end().split_once(' ')?;
        hmac::verify(self.key.as_ref()?, json.as_bytes(), &hex::decode(tag).ok()?).ok()?;
        serde_json::from_str(json).ok()
    }
}

/// Keeps one session's seal up to date.
pub(crate) struct Sealer {
    seals: Seals,
    file: File,
    pub(crate) seal: Seal,
}

impl Sealer {
    pub(crate) fn create(home: &Path, session: &str) -> io::Result<Self> {
        let mut seals = Seals::open(home)?;
        if seals.key.is_none() {
            make_key(&seals.folder)?;
            seals = Seals::open(home)?;
        }
        let name = name_for_session(session);
        let file = create_private(&seals.folder.join(&name))?;
        let sealer = Self { seals, file, seal: Seal { version: VERSION, name, ..Seal::default() } };
        sealer.save().map(|()| sealer)
    }

    pub(crate) fn key_id(&self) -> Option<String> {
        self.seals.key_id()
    }

    /// Seals the line that was just written. If `log` is shared, its lock must still be held.
    ///
    /// Errors are ignored, because the line is already in the log. The next line updates a seal that could not be
    /// saved, and `verify` reports a seal that stays behind.
    pub(crate) fn advance(&mut self, tip: &ChainEnd, log: Option<&Path>) {
        let new_at = log.filter(|_| self.seal.lines == 0);
        if self.seal.lines == 0 {
            self.seal.first_seq = tip.seq;
            self.seal.previous = new_at.filter(|_| tip.seq > 1).and_then(|log| self.seals.last_at(log));
        }
        (self.seal.seq, self.seal.lines) = (tip.seq, self.seal.lines + 1);
        tip.hash.as_str().clone_into(&mut self.seal.hash);
        let _ = self.save();
        let _ = new_at.map(|log| self.link_from(log));
    }

    pub(crate) fn save(&self) -> io::Result<()> {
        let json = serde_json::to_string(&self.seal)?;
        let tag = hmac::sign(self.seals.key.as_ref().ok_or(io::ErrorKind::NotFound)?, json.as_bytes());
        let mut record = format!("{} {json}", hex::encode(tag)).into_bytes();
        record.resize(SEAL_BYTES, b' ');
        self.file.write_all_at(&record, 0)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.save().and_then(|()| self.file.sync_all())
    }

    /// Records that the log is on disk up to this line. Returns the seal's file, for the caller to sync.
    pub(crate) fn mark_synced(&mut self, line: (u64, String)) -> io::Result<File> {
        self.seal.synced = line;
        self.save().and_then(|()| self.file.try_clone())
    }

    /// Keeps lines that the log itself did not take.
    pub(crate) fn set_aside(&self, lines: &[u8]) -> io::Result<PathBuf> {
        let path = self.seals.folder.join(format!("{}.unwritten.jsonl", self.seal.name));
        create_private(&path)?.write_all(lines).map(|()| path)
    }

    fn link_from(&self, log: &Path) -> io::Result<()> {
        let draft = self.seals.folder.join(format!("{}.link", self.seal.name));
        symlink(&self.seal.name, &draft)?;
        fs::rename(draft, self.seals.folder.join(name_for_path(log)?))
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// If several gateways start together, the first key is kept, and none of them reads a half-written one.
fn make_key(folder: &Path) -> io::Result<()> {
    files::create_private_folder(folder)?;
    let mut key = [0; KEY_BYTES];
    SystemRandom::new().fill(&mut key).map_err(|_| io::Error::other("the system gives no random bytes"))?;
    files::create_if_absent(&folder.join("key"), key)
}
