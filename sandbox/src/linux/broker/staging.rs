//! Temporary files beside an approved name. They have no name on disk until renamed to the approved one.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Stat, Uid, fchmod, fchown, fstat, linkat, open,
    openat, renameat_with, statat, unlinkat,
};
use rustix::io::Errno;

use super::call::FolderEntry;
use crate::os::handle_path;

const MAX_STAGED: usize = 64;

#[derive(Default)]
pub(super) struct Staging(BTreeMap<PathBuf, OwnedFd>);

impl Staging {
    /// Whether a program replacing `approved` might write to `path` first. Other names are refused at
    /// once, because a write that is staged but never renamed seems to succeed.
    pub(super) fn is_temporary_for(path: &Path, approved: &Path) -> bool {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (new, old) = (name(path), name(approved));
        let marked = ["tmp", "temp", ".lock", ".swp", ".part", "~"].iter().any(|mark| new.contains(mark));
        let random = new.starts_with(&format!(".{old}")) || new.starts_with("sed") && new.len() == 9;
        path != approved && path.parent() == approved.parent() && (marked || random)
    }

    pub(super) fn get(&self, path: &Path) -> Option<&OwnedFd> {
        self.0.get(path)
    }

    pub(super) fn holds(&self, file: &Stat) -> bool {
        self.0.values().flat_map(fstat).any(|held| (held.st_dev, held.st_ino) == (file.st_dev, file.st_ino))
    }

    pub(super) fn open(&mut self, entry: &FolderEntry, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
        let reopen = flags - (OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW);
        match self.0.get(&entry.path) {
            Some(_) if flags.contains(OFlags::CREATE | OFlags::EXCL) => Err(Errno::EXIST.into()),
            Some(file) => Ok(open(handle_path(file), reopen, Mode::empty())?),
            None if self.0.len() == MAX_STAGED => Err(Errno::NOSPC.into()),
            None => {
                let flags = OFlags::TMPFILE | OFlags::RDWR | (flags & OFlags::APPEND);
                let file = openat(&entry.folder, ".", flags, mode)?;
                self.0.insert(entry.path.clone(), file.try_clone()?);
                Ok(file)
            }
        }
    }

    pub(super) fn discard(&mut self, path: &Path) -> bool {
        self.0.remove(path).is_some()
    }

    /// Atomically replaces `target` with a staged file, which takes the mode and owner of the old one.
    pub(super) fn commit(
        &mut self,
        staged: &Path,
        target: &FolderEntry,
        flags: RenameFlags,
    ) -> io::Result<()> {
        let file = self.0.get(staged).ok_or(Errno::NOENT)?;
        if let Ok(old) = statat(&target.folder, &target.name, AtFlags::SYMLINK_NOFOLLOW)
            && FileType::from_raw_mode(old.st_mode).is_file()
        {
            // Only root can give a file away; for others it becomes their own, as in any editor.
            let _ = fchown(file, Some(Uid::from_raw(old.st_uid)), Some(Gid::from_raw(old.st_gid)));
            fchmod(file, Mode::from(old.st_mode & 0o777))?;
        }
        // A link cannot replace a name, so the file needs one of its own for a moment.
        let temporary = format!(".ic-gateway-{}.tmp", fstat(file)?.st_ino);
        linkat(CWD, handle_path(file), &target.folder, &temporary, AtFlags::SYMLINK_FOLLOW)?;
        if let Err(error) = renameat_with(&target.folder, &temporary, &target.folder, &target.name, flags) {
            unlinkat(&target.folder, &temporary, AtFlags::empty())?;
            return Err(error.into());
        }
        self.0.remove(staged);
        Ok(())
    }

    /// Drops the files that were never renamed, and returns the names they were written under.
    pub(super) fn abandon(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.0).into_keys().collect()
    }
}
