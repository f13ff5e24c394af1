//! Reads the files that a call would change, and keeps a digest of all that it found.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ic_audit::Redactor;
use ic_base::files::read_plain;
use sha2::{Digest, Sha256};

/// Past this, a file is known by its inode, size and time of change, which no program can set.
const MAX_READ_BYTES: u64 = 32 << 20;
pub(crate) const MAX_FOLDER_ENTRIES: usize = 100_000;

pub(crate) enum Content {
    Missing,
    Folder,
    /// With placeholders for its secrets, as the arguments of a write have.
    File(Vec<u8>),
    /// A file of this size that is too large to read, or cannot be read.
    Unread(u64),
    Link(PathBuf),
    /// A device, a pipe or a socket, or a name that cannot be examined.
    Other,
}

pub(crate) struct Disk {
    redactor: Redactor,
    digest: Sha256,
    bytes_read: u64,
    entries_listed: usize,
    /// Some folder could not be listed to its end.
    pub(crate) is_partial: bool,
}

impl Disk {
    pub(crate) fn new(redactor: &Redactor) -> Self {
        Self {
            redactor: redactor.clone(),
            digest: Sha256::new(),
            bytes_read: 0,
            entries_listed: 0,
            is_partial: false,
        }
    }

    pub(crate) fn read(&mut self, path: &Path) -> Content {
        self.note(path.as_os_str().as_bytes());
        let found = match fs::symlink_metadata(path) {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Content::Missing,
            Err(_) => return Content::Other,
        };
        self.note(&found.mode().to_le_bytes());
        if found.is_dir() {
            Content::Folder
        } else if let Ok(target) = fs::read_link(path) {
            self.note(target.as_os_str().as_bytes());
            Content::Link(target)
        } else if !found.is_file() {
            Content::Other
        } else if let Ok(bytes) = read_plain(path, MAX_READ_BYTES - self.bytes_read) {
            self.bytes_read += bytes.len() as u64;
            self.note(&bytes);
            Content::File(self.redactor.mask_content(&bytes))
        } else {
            self.note(
                format!("{:?}", (found.ino(), found.len(), found.ctime(), found.ctime_nsec())).as_bytes(),
            );
            Content::Unread(found.len())
        }
    }

    /// Reads `root`, and all beneath it if it is a folder. `visit` gets each path and what it holds.
    pub(crate) fn walk(&mut self, root: &Path, mut visit: impl FnMut(&mut Self, &Path, Content)) {
        let mut waiting = vec![root.to_owned()];
        while let Some(path) = waiting.pop() {
            let content = self.read(&path);
            if matches!(content, Content::Folder) {
                waiting.extend(self.list(&path).into_iter().rev());
            }
            visit(self, &path, content);
        }
    }

    pub(crate) fn digest(self) -> String {
        hex::encode(self.digest.chain_update([u8::from(self.is_partial)]).finalize())
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        let room = MAX_FOLDER_ENTRIES - self.entries_listed;
        let listed: io::Result<Vec<_>> = fs::read_dir(folder)
            .and_then(|entries| entries.take(room + 1).map(|it| Ok(it?.path())).collect());
        let Some(mut entries) = listed.ok().filter(|entries| entries.len() <= room) else {
            self.is_partial = true;
            return Vec::new();
        };
        self.entries_listed += entries.len();
        entries.sort();
        entries
    }

    fn note(&mut self, bytes: &[u8]) {
        self.digest.update(bytes.len().to_le_bytes());
        self.digest.update(bytes);
    }
}
