//! Hands out a copy in place of a secret file, and makes `fstat` on it agree with `stat` on the name.
//!
//! `cp` and `tar` compare the two. Handing every `fstat` to the keeper would be slow, so a copy gets one of
//! a few high descriptors, and the filter hands over only the calls on those.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{OFlags, fstat};

use super::call::{Reply, SystemCall};
use super::contents::nameless;
use super::view::PinnedFile;
use crate::os::filter::STAND_IN_DESCRIPTORS;
use crate::os::sys;

/// The inode of each recent copy, and the file that it stands for.
#[derive(Default)]
pub(super) struct StandIns(VecDeque<((u64, u64), OwnedFd)>);

impl StandIns {
    pub(super) fn serve(
        &mut self,
        call: &SystemCall,
        real: PinnedFile,
        bytes: &[u8],
        flags: OFlags,
    ) -> io::Result<Reply> {
        let (file, close_on_exec) = (OwnedFd::from(nameless(bytes)?), flags.contains(OFlags::CLOEXEC));
        let status = fstat(&file)?;
        self.0.truncate(STAND_IN_DESCRIPTORS.len() - 1);
        self.0.push_front(((status.st_dev, status.st_ino), real.file));
        // From the top, which a program that has many files open reaches last.
        let free = STAND_IN_DESCRIPTORS.rev().find(|&number| !call.descriptor_path(number).is_symlink());
        Ok(match free.map(|number| call.add_descriptor(&file, Some(number), close_on_exec)) {
            Some(Ok(number)) => Reply::Value(number),
            _ => Reply::Descriptor { file, close_on_exec },
        })
    }

    /// Answers `fstat`, `newfstatat` and `statx` on a copy. On any other file they reveal nothing secret, and are
    /// left to the kernel.
    pub(super) fn describe(&self, call: &SystemCall) -> io::Result<Reply> {
        let Ok(status) = call.open_file(call.int(0)).and_then(|file| Ok(fstat(file)?)) else {
            return Ok(Reply::Continue);
        };
        let real = self.0.iter().find(|(copy, _)| *copy == (status.st_dev, status.st_ino));
        let Some((_, real)) = real else { return Ok(Reply::Continue) };
        let (buffer, mask) = match call.number() {
            libc::SYS_fstat => (1, None),
            _ if call.word(1) != 0 && !call.text(1)?.is_empty() => return Ok(Reply::Continue),
            libc::SYS_statx => (4, Some(call.word(3) as u32)),
            _ => (2, None),
        };
        call.write(buffer, &sys::raw_status(real.as_fd(), mask)?)?;
        Ok(Reply::Done)
    }
}
