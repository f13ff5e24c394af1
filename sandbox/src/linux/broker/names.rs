//! Opens, makes, removes and moves approved names, and moves files between writable folders.
//!
//! Any other call goes on to the kernel, where Landlock and the mounts judge it.

use std::io;
use std::path::Path;

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, RenameFlags, fcntl_setfl, fstat, mkdirat, openat, renameat_with, statat,
    unlinkat,
};
use rustix::io::Errno;

use super::Desk;
use super::call::{Call, Entry, Reply};
use super::staging::Staging;
use crate::os::filter::calls::RENAMEAT;
use crate::os::plan::Level;
use crate::{Access, Tier};

enum Request {
    Open(Entry, OFlags, u32),
    MakeFolder(Entry, u32),
    Remove(Entry, AtFlags),
    Move(Entry, Entry, RenameFlags),
}

fn decode(call: &Call) -> io::Result<Request> {
    let bits = |argument| call.word(argument) as u32;
    let at = |folder: usize| call.entry(call.int(folder), folder + 1);
    #[cfg(target_arch = "x86_64")]
    let path = |argument| call.entry(libc::AT_FDCWD, argument);
    Ok(match call.number() {
        libc::SYS_openat => Request::Open(at(0)?, OFlags::from_bits_retain(bits(2)), bits(3)),
        libc::SYS_mkdirat => Request::MakeFolder(at(0)?, bits(2)),
        libc::SYS_unlinkat => Request::Remove(at(0)?, AtFlags::from_bits_retain(bits(2))),
        RENAMEAT => Request::Move(at(0)?, at(2)?, RenameFlags::empty()),
        libc::SYS_renameat2 => Request::Move(at(0)?, at(2)?, RenameFlags::from_bits_retain(bits(4))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => Request::Open(path(0)?, OFlags::from_bits_retain(bits(1)), bits(2)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_creat => Request::Open(path(0)?, OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC, bits(1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mkdir => Request::MakeFolder(path(0)?, bits(1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink => Request::Remove(path(0)?, AtFlags::empty()),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rmdir => Request::Remove(path(0)?, AtFlags::REMOVEDIR),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => Request::Move(path(0)?, path(1)?, RenameFlags::empty()),
        _ => return Err(Errno::NOSYS.into()),
    })
}

fn file_type(entry: &Entry) -> Option<FileType> {
    let status = statat(&entry.folder, &entry.name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    Some(FileType::from_raw_mode(status.st_mode))
}

impl Desk<'_> {
    pub(super) fn change_names(&mut self, call: &Call) -> io::Result<Reply> {
        match decode(call) {
            Ok(Request::Open(entry, flags, mode)) => self.open(call, &entry, flags, mode),
            Ok(Request::MakeFolder(entry, mode)) => self.make_folder(call, &entry, mode),
            Ok(Request::Remove(entry, flags)) => self.remove(&entry, flags),
            Ok(Request::Move(from, to, flags)) => self.rename(&from, &to, flags),
            Err(_) => Ok(Reply::Continue),
        }
    }

    fn open(&mut self, call: &Call, entry: &Entry, flags: OFlags, mode: u32) -> io::Result<Reply> {
        let writes = flags.intersects(OFlags::RWMODE | OFlags::CREATE | OFlags::TRUNC);
        let rights = self.plan.rights(&entry.path);
        let approved = rights.write || rights.delete && !writes;
        let staged = self.staging.get(&entry.path).is_some();
        // A folder is never handed over: `..` would lead from it into the host's unmasked view.
        let not_a_file = flags.intersects(OFlags::PATH | OFlags::DIRECTORY);
        if !(writes || approved || staged) || not_a_file || self.plan.is_replaceable(&entry.path) {
            return Ok(Reply::Continue);
        }
        let existing = file_type(entry);
        if existing.is_some_and(|existing| !existing.is_file()) {
            return Ok(Reply::Continue);
        }
        let mode = if flags.contains(OFlags::CREATE) { call.masked_mode(mode)? } else { Mode::empty() };
        let is_temporary =
            || self.approved_writes().any(|approved| Staging::is_temporary_for(&entry.path, approved));
        let file = if approved {
            // The name may have become a pipe since we looked, and must not stall the keeper.
            let file = openat(
                &entry.folder,
                &entry.name,
                flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY,
                mode,
            )?;
            if !FileType::from_raw_mode(fstat(&file)?.st_mode).is_file() {
                return Err(Errno::ACCESS.into());
            }
            fcntl_setfl(&file, flags)?;
            file
        } else if staged || existing.is_none() && flags.contains(OFlags::CREATE) && is_temporary() {
            self.staging.open(entry, flags, mode)?
        } else {
            return self.leave_to_kernel("writing", &entry.path);
        };
        Ok(Reply::Descriptor { file, close_on_exec: flags.contains(OFlags::CLOEXEC) })
    }

    fn make_folder(&mut self, call: &Call, entry: &Entry, mode: u32) -> io::Result<Reply> {
        if file_type(entry).is_some() {
            return Ok(Reply::Continue);
        }
        let leads_to_approved = self.approved_writes().any(|approved| approved.starts_with(&entry.path));
        if !(leads_to_approved || self.plan.rights(&entry.path).write) {
            return self.leave_to_kernel("creating", &entry.path);
        }
        mkdirat(&entry.folder, &entry.name, call.masked_mode(mode)?)?;
        Ok(Reply::Done)
    }

    fn remove(&mut self, entry: &Entry, flags: AtFlags) -> io::Result<Reply> {
        if self.plan.rights(&entry.path).delete {
            unlinkat(&entry.folder, &entry.name, flags)?;
        } else if !self.staging.discard(&entry.path) {
            return self.leave_to_kernel("deleting", &entry.path);
        }
        Ok(Reply::Done)
    }

    fn rename(&mut self, from: &Entry, to: &Entry, flags: RenameFlags) -> io::Result<Reply> {
        let plan = &self.plan;
        let (from_granted, to_granted) = (plan.is_replaceable(&from.path), plan.is_replaceable(&to.path));
        let granted = from_granted && to_granted;
        // An exchange also moves the other way, which no approval covers.
        let allowed_flags =
            RenameFlags::NOREPLACE | if granted { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
        if granted && from.path.parent() == to.path.parent()
            || !allowed_flags.contains(flags)
            || [&from.path, &to.path]
                .iter()
                .any(|path| plan.holds_barrier(path) || plan.resembles_barrier(path))
        {
            return Ok(Reply::Continue);
        }
        if !(to_granted || plan.rights(&to.path).write) {
            return self.leave_to_kernel("writing", &to.path);
        }
        if self.staging.get(&from.path).is_some() {
            self.staging.commit(&from.path, to, flags)?;
        } else if from_granted || plan.rights(&from.path).delete {
            renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)?;
        } else {
            return self.leave_to_kernel("moving", &from.path);
        }
        Ok(Reply::Done)
    }

    fn approved_writes(&self) -> impl Iterator<Item = &Path> {
        let writes = self.plan.approved.iter().filter(|approved| approved.access == Access::Write);
        writes.map(|approved| approved.path.as_path())
    }

    /// Reports the call if the kernel is going to refuse it.
    fn leave_to_kernel(&mut self, action: &str, path: &Path) -> io::Result<Reply> {
        let private = self.tier == Tier::Namespaces && path.starts_with("/dev/shm");
        if self.plan.state(path).landlock != Level::Write && !private {
            self.block(format!("{action} {}", path.display()));
        }
        Ok(Reply::Continue)
    }
}
