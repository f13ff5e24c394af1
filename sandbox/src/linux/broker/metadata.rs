//! Changes modes, owners, times, attributes and sizes, on files that the sandbox may write.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{
    AtFlags, CWD, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, Uid, XattrFlags, chmod, chownat,
    ftruncate, open, removexattr, setxattr, utimensat,
};
use rustix::io::Errno;

use super::call::{Reply, SystemCall};
use super::files::FileBroker;
use super::guards::NotCarriedOut;
use super::handler::CallHandler;
use super::view::PinnedFile;
use crate::os::filter::calls::FCHMODAT2;
use crate::os::handle_path;
use crate::os::plan::Level;
use crate::{Change, Content, Tier};

/// The kernel's limit on an attribute's value.
const MAX_ATTRIBUTE: u64 = 65_536;

enum MetadataChange {
    Mode(Mode),
    Owner(Option<Uid>, Option<Gid>),
    Times(Timestamps),
    SetAttribute(OsString, Vec<u8>, XattrFlags),
    RemoveAttribute(OsString),
    Size(u64),
}

impl CallHandler<'_> {
    pub(super) fn change_metadata(&mut self, call: &SystemCall) -> Result<Reply, NotCarriedOut> {
        let (file, change) = self.decode(call)?;
        let located = PinnedFile::new(file)?;
        let (file, path, file_type) = (&located.file, &located.path, located.kind());
        let granted = self.plan.is_writable(path)
            || self.plan.rights(path).write
            || self.staging.holds(&located.status)
            || self
                .files
                .as_ref()
                .is_some_and(|it| it.level(path) == Level::Write || it.is_nameless(&located));
        // A device may be used but not changed, since it belongs to the machine. The exception is a terminal of
        // the sandbox's own.
        let is_device = file_type.is_char_device() || file_type.is_block_device();
        if !granted || is_device && !(self.tier == Tier::Namespaces && path.starts_with("/dev/pts")) {
            self.block(format!("changing {}", path.display()));
            return Err(Errno::PERM.into());
        }
        if let Some(files) = self.files.as_mut().filter(|_| file_type.is_file()) {
            check_guards(files, &located, &change)?;
        }
        let handle = handle_path(file);
        match change {
            MetadataChange::Mode(mode) => chmod(handle, mode),
            MetadataChange::Owner(user, group) => chownat(file, "", user, group, AtFlags::EMPTY_PATH),
            MetadataChange::Times(times) => utimensat(CWD, handle, &times, AtFlags::empty()),
            MetadataChange::SetAttribute(name, value, flags) => setxattr(handle, name, &value, flags),
            MetadataChange::RemoveAttribute(name) => removexattr(handle, name),
            MetadataChange::Size(_) if !file_type.is_file() => Err(Errno::INVAL),
            MetadataChange::Size(size) => {
                ftruncate(open(handle, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?, size)
            }
        }?;
        Ok(Reply::Done)
    }

    fn decode(&self, call: &SystemCall) -> io::Result<(OwnedFd, MetadataChange)> {
        // A staged temporary file has no name on disk, so it is looked up in the staging table.
        let named = |folder, argument, flags| {
            // An approved name may be hidden in the program's mounts, so with approvals the keeper's own view is
            // used.
            let found = match self.files.as_ref().filter(|_| self.plan.approved.is_empty()) {
                Some(files) => files.named(call, (folder, argument), flags).map(|found| found.file),
                None => call.named_file(folder, argument, flags),
            };
            found.or_else(|error| {
                let staged =
                    call.entry(folder, argument).ok().and_then(|entry| self.staging.get(&entry.path));
                staged.map_or(Err(error), OwnedFd::try_clone)
            })
        };
        let path = || named(AT_FDCWD, 0, 0);
        let link = || named(AT_FDCWD, 0, AT_SYMLINK_NOFOLLOW);
        let at = |flags| named(call.int(0), 1, flags);
        let descriptor = || call.open_file(call.int(0));
        let at_or_descriptor = |flags| if call.word(1) == 0 { descriptor() } else { at(flags) };
        let mode = |argument| MetadataChange::Mode(Mode::from(call.word(argument) as u32 & 0o7777));
        let id = |argument| Some(call.word(argument) as u32).filter(|&id| id != u32::MAX);
        let owner = |first: usize| {
            MetadataChange::Owner(id(first).map(Uid::from_raw), id(first + 1).map(Gid::from_raw))
        };

        Ok(match call.number() {
            libc::SYS_fchmod => (descriptor()?, mode(1)),
            libc::SYS_fchmodat => (at(0)?, mode(2)),
            FCHMODAT2 => (at(call.int(3))?, mode(2)),
            libc::SYS_fchown => (descriptor()?, owner(1)),
            libc::SYS_fchownat => (at(call.int(4))?, owner(2)),
            libc::SYS_utimensat => (at_or_descriptor(call.int(3))?, times(call, 2, Some(1))?),
            libc::SYS_setxattr => (path()?, set_attribute(call)?),
            libc::SYS_lsetxattr => (link()?, set_attribute(call)?),
            libc::SYS_fsetxattr => (descriptor()?, set_attribute(call)?),
            libc::SYS_removexattr => (path()?, MetadataChange::RemoveAttribute(call.text(1)?)),
            libc::SYS_lremovexattr => (link()?, MetadataChange::RemoveAttribute(call.text(1)?)),
            libc::SYS_fremovexattr => (descriptor()?, MetadataChange::RemoveAttribute(call.text(1)?)),
            libc::SYS_truncate => (path()?, MetadataChange::Size(call.word(1))),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (path()?, mode(1)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (path()?, owner(1)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => (link()?, owner(1)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utime => (path()?, times(call, 1, None)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utimes => (path()?, times(call, 1, Some(1000))?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_futimesat => (at_or_descriptor(0)?, times(call, 2, Some(1000))?),
            _ => return Err(Errno::NOSYS.into()),
        })
    }
}

/// A guarded file keeps its content and, unless a person agrees, whether it is executable.
fn check_guards(
    files: &mut FileBroker,
    file: &PinnedFile,
    change: &MetadataChange,
) -> Result<(), NotCarriedOut> {
    let path = &file.path;
    if matches!(change, MetadataChange::Size(_)) && files.is_shared_by_link(file) {
        return Err(NotCarriedOut::Refused(format!(
            "truncating {}, which has other hard links",
            path.display()
        )));
    }
    let (is_secret, is_executed) = (files.guards.is_secret(path), files.guards.is_executed(path));
    if !is_secret && !is_executed || files.drafts.holds_place(file) {
        return Ok(());
    }
    let (bytes, executable) = (file.bytes()?, file.is_executable());
    let before = Some(Content::File { bytes: bytes.clone(), executable });
    if is_secret {
        files.guards.check_no_secret(path, before.as_ref())?;
    }
    match change {
        MetadataChange::Mode(mode) if is_executed => {
            let after = Some(Content::File { bytes, executable: mode.contains(Mode::XUSR) });
            files.guards.check_change(Change { path: path.clone(), before, after })
        }
        MetadataChange::Size(_) if is_executed => {
            Err(NotCarriedOut::Refused(format!("truncating {}", path.display())))
        }
        MetadataChange::SetAttribute(..) if is_executed => Err(Errno::OPNOTSUPP.into()),
        _ => Ok(()),
    }
}

/// Reads two times. Each is seconds, then a fraction in units of so many nanoseconds, if it has one.
fn times(call: &SystemCall, argument: usize, fraction_unit: Option<i64>) -> io::Result<MetadataChange> {
    let mut both = [Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }; 2];
    if call.word(argument) != 0 {
        let bytes = call.bytes(argument, if fraction_unit.is_some() { 32 } else { 16 })?;
        let mut numbers = bytes.as_chunks().0.iter().map(|&chunk| i64::from_ne_bytes(chunk));
        for time in &mut both {
            time.tv_sec = numbers.next().unwrap_or_default();
            time.tv_nsec =
                fraction_unit.and_then(|unit| Some(numbers.next()?.saturating_mul(unit))).unwrap_or(0);
        }
    }
    Ok(MetadataChange::Times(Timestamps { last_access: both[0], last_modification: both[1] }))
}

fn set_attribute(call: &SystemCall) -> io::Result<MetadataChange> {
    if call.word(3) > MAX_ATTRIBUTE {
        return Err(Errno::TOOBIG.into());
    }
    let flags = XattrFlags::from_bits_retain(call.word(4) as u32);
    Ok(MetadataChange::SetAttribute(call.text(1)?, call.bytes(2, call.word(3) as usize)?, flags))
}
