//! Opens, makes, removes and moves approved names, and moves files between writable folders.
//!
//! Any other call goes on to the guard or, without one, to the kernel, where Landlock and the mounts judge it.

use std::io;
use std::path::Path;

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, RenameFlags, fcntl_setfl, fstat, mkdirat, openat, renameat_with,
    unlinkat,
};
use rustix::io::Errno;

use super::call::{FolderEntry, Reply, SystemCall};
use super::guards::NotCarriedOut;
use super::handler::CallHandler;
use super::request::FileRequest;
use super::staging::Staging;
use crate::os::plan::Level;
use crate::{Access, Tier};

impl CallHandler<'_> {
    pub(super) fn change_names(&mut self, call: &SystemCall) -> Result<Reply, NotCarriedOut> {
        let entry = |(folder, argument)| call.entry(folder, argument).ok();
        let reply = match FileRequest::of(call) {
            Some(FileRequest::Open(name, flags, mode)) => {
                entry(name).map(|it| self.open(call, &it, flags, mode))
            }
            Some(FileRequest::MakeFolder(name, mode)) => {
                entry(name).map(|it| self.make_folder(call, &it, mode))
            }
            Some(FileRequest::Remove(name, flags)) => entry(name).map(|it| self.remove(&it, flags)),
            Some(FileRequest::Move(from, to, flags)) => match (entry(from), entry(to)) {
                (Some(from), Some(to)) => return self.rename(&from, &to, flags),
                _ => None,
            },
            _ => None,
        };
        Ok(reply.unwrap_or(Ok(Reply::Continue))?)
    }

    fn open(
        &mut self,
        call: &SystemCall,
        entry: &FolderEntry,
        flags: OFlags,
        mode: u32,
    ) -> io::Result<Reply> {
        let writes = flags.intersects(OFlags::RWMODE | OFlags::CREATE | OFlags::TRUNC);
        let rights = self.plan.rights(&entry.path);
        let approved = rights.write || rights.delete && !writes;
        let staged = self.staging.get(&entry.path).is_some();
        // A folder is never handed over: `..` would lead from it into the host's unmasked view.
        let not_a_file = flags.intersects(OFlags::PATH | OFlags::DIRECTORY);
        let is_secret = self.files.as_ref().is_some_and(|files| files.guards.is_secret(&entry.path));
        if !(writes || approved || staged) || not_a_file || is_secret || self.plan.is_replaceable(&entry.path)
        {
            return Ok(Reply::Continue);
        }
        let existing = entry.kind();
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

    fn make_folder(&mut self, call: &SystemCall, entry: &FolderEntry, mode: u32) -> io::Result<Reply> {
        if entry.kind().is_some() {
            return Ok(Reply::Continue);
        }
        let leads_to_approved = self.approved_writes().any(|approved| approved.starts_with(&entry.path));
        if !(leads_to_approved || self.plan.rights(&entry.path).write) {
            return self.leave_to_kernel("creating", &entry.path);
        }
        mkdirat(&entry.folder, &entry.name, call.masked_mode(mode)?)?;
        Ok(Reply::Done)
    }

    fn remove(&mut self, entry: &FolderEntry, flags: AtFlags) -> io::Result<Reply> {
        if self.plan.rights(&entry.path).delete {
            unlinkat(&entry.folder, &entry.name, flags)?;
        } else if !self.staging.discard(&entry.path) {
            return self.leave_to_kernel("deleting", &entry.path);
        }
        Ok(Reply::Done)
    }

    fn rename(
        &mut self,
        from: &FolderEntry,
        to: &FolderEntry,
        flags: RenameFlags,
    ) -> Result<Reply, NotCarriedOut> {
        let plan = &self.plan;
        let (from_granted, to_granted) = (plan.is_replaceable(&from.path), plan.is_replaceable(&to.path));
        let granted = from_granted && to_granted;
        // An exchange also moves the target to the source, which no approval covers.
        let allowed_flags =
            RenameFlags::NOREPLACE | if granted { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
        if granted && (self.files.is_some() || from.path.parent() == to.path.parent())
            || !allowed_flags.contains(flags)
            || [&from.path, &to.path]
                .iter()
                .any(|path| plan.holds_barrier(path) || plan.resembles_barrier(path))
        {
            return Ok(Reply::Continue);
        }
        if !(to_granted || plan.rights(&to.path).write) {
            return Ok(self.leave_to_kernel("writing", &to.path)?);
        }
        if self.staging.get(&from.path).is_some() {
            self.staging.commit(&from.path, to, flags)?;
        } else if from_granted || plan.rights(&from.path).delete {
            self.files.as_mut().map(|files| files.check_move(from, to)).transpose()?;
            renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)?;
        } else {
            return Ok(self.leave_to_kernel("moving", &from.path)?);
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
