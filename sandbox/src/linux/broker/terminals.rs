//! New pseudo-terminals for a sandbox that shares the host's `/dev/pts`.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FileType, OFlags, fstat};
use rustix::io::Errno;
use rustix::pty::ptsname;

use super::contents::reopen;
use super::view::PinnedFile;
use crate::os::pin;

const MULTIPLEXERS: [&str; 2] = ["/dev/ptmx", "/dev/pts/ptmx"];
/// The host has a few thousand in all.
const MAX_TERMINALS: usize = 256;

/// The terminals that the program has made. Each is held by its own file, because the number of one that has been
/// closed goes to the next terminal, which may be the user's.
#[derive(Default)]
pub(super) struct OwnTerminals(Vec<PinnedFile>);

impl OwnTerminals {
    /// `None` if the file is neither the multiplexer nor one of the program's terminals.
    pub(super) fn open(&mut self, file: &PinnedFile, flags: OFlags) -> io::Result<Option<File>> {
        if file.kind() != FileType::CharacterDevice {
            return Ok(None);
        }
        if !MULTIPLEXERS.iter().any(|name| file.path == Path::new(name)) {
            return self.find(file.status.st_rdev).map(|own| reopen(own, flags)).transpose();
        }
        self.0.retain(is_open);
        if self.0.len() >= MAX_TERMINALS {
            return Err(Errno::NOSPC.into());
        }
        let master = reopen(&file.file, flags)?;
        let name = ptsname(&master, Vec::new())?;

        self.0.push(PinnedFile::new(pin(Path::new(&*name.to_string_lossy()))?)?);
        Ok(Some(master))
    }

    pub(super) fn find(&self, device: u64) -> Option<&OwnedFd> {
        self.0.iter().find(|own| own.status.st_rdev == device && is_open(own)).map(|own| &own.file)
    }
}

fn is_open(terminal: &PinnedFile) -> bool {
    fstat(&terminal.file).is_ok_and(|status| status.st_nlink > 0)
}
