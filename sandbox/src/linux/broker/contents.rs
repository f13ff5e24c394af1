//! Reads and replaces the whole of a guarded file.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, FileType, Gid, MemfdFlags, Mode, OFlags, Uid, fchmod, fchown, memfd_create, open, openat,
    readlinkat, renameat, unlinkat,
};
use rustix::io::Errno;

use super::call::FolderEntry;
use super::guards::NotCarriedOut;
use super::view::{PinnedFile, without_links};
use crate::os::handle_path;
use crate::{Content, MAX_GUARDED_BYTES};

/// Opens a pinned file for reading or writing. The kernel checks its mode and its mount, as for any open.
pub(super) fn reopen(file: impl AsFd, flags: OFlags) -> io::Result<File> {
    let flags = flags - (OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW);
    Ok(open(handle_path(&file), flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// A nameless file that holds `bytes`, open for reading.
pub(super) fn nameless(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("guarded", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    reopen(file, OFlags::RDONLY)
}

/// All that a regular file holds. `path` is for the refusal.
pub(super) fn read_all(file: impl Read, path: &Path) -> Result<Vec<u8>, NotCarriedOut> {
    let mut bytes = Vec::new();
    file.take(MAX_GUARDED_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_GUARDED_BYTES {
        let most = MAX_GUARDED_BYTES >> 20;
        return Err(NotCarriedOut::Refused(format!("{}, a guarded file of over {most} MiB", path.display())));
    }
    Ok(bytes)
}

impl PinnedFile {
    pub(super) fn bytes(&self) -> Result<Vec<u8>, NotCarriedOut> {
        read_all(reopen(&self.file, OFlags::RDONLY)?, &self.path)
    }

    pub(super) fn is_executable(&self) -> bool {
        self.status.st_mode & libc::S_IXUSR != 0
    }
}

impl FolderEntry {
    /// The file of this name itself, even if that is a link.
    pub(super) fn locate(&self) -> io::Result<Option<PinnedFile>> {
        match without_links(&self.folder, self.name.as_bytes(), OFlags::NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            found => PinnedFile::new(found?).map(Some),
        }
    }

    /// `None` for a missing name or a folder. A pipe could say something new each time, so it is refused.
    pub(super) fn content(&self) -> Result<Option<Content>, NotCarriedOut> {
        let Some(file) = self.locate()? else { return Ok(None) };
        Ok(match file.kind() {
            FileType::Directory => None,
            FileType::RegularFile => {
                Some(Content::File { bytes: file.bytes()?, executable: file.is_executable() })
            }
            FileType::Symlink => {
                let target = readlinkat(&file.file, "", Vec::new())?;
                Some(Content::Link(OsStr::from_bytes(target.as_bytes()).into()))
            }
            _ => {
                return Err(NotCarriedOut::Refused(format!(
                    "{}, which is no ordinary file",
                    self.path.display()
                )));
            }
        })
    }

    /// Atomically replaces the file with a new one, so that no descriptor or hard link of the program's leads to
    /// it. The new file has the owner of the old one, and its mode unless another is given.
    pub(super) fn replace(&self, mut content: impl Read, mode: Option<u32>) -> io::Result<()> {
        let old = self.locate()?.filter(|old| old.kind().is_file()).map(|old| old.status);
        let temporary = format!(".ic-gateway-{:x}.tmp", unguessable());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(&self.folder, &temporary, flags, Mode::empty())?);
        let mut fill = || {
            io::copy(&mut content, &mut file)?;
            if let Some(old) = old {
                // Only root can give a file away; for others it becomes their own, as in any editor.
                let _ = fchown(&file, Some(Uid::from_raw(old.st_uid)), Some(Gid::from_raw(old.st_gid)));
            }
            fchmod(&file, Mode::from(mode.or(old.map(|old| old.st_mode)).unwrap_or(0o600) & 0o777))?;
            io::Result::Ok(renameat(&self.folder, &temporary, &self.folder, &self.name)?)
        };
        fill().inspect_err(|_| _ = unlinkat(&self.folder, &temporary, AtFlags::empty()))
    }
}

fn unguessable() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}
