//! One waiting system call: its arguments, the files they name, and its reply.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, open, openat2};
use rustix::io::Errno;

use crate::os::plan::handle_path;
use crate::os::sys::Listener;

/// No page is smaller, so a read that stays inside one such block cannot half fail.
const BLOCK: u64 = 4096;

pub(super) enum Reply {
    /// Run the call after all. Only for calls that stay confined whatever the caller has changed since.
    Continue,
    /// Report success without running it.
    Done,
    /// Return this as a new descriptor.
    Descriptor { file: OwnedFd, close_on_exec: bool },
}

/// A name in a folder that is held open, so that no swapped link can change which one is meant.
pub(super) struct Entry {
    pub(super) folder: OwnedFd,
    pub(super) name: OsString,
    pub(super) path: PathBuf,
}

pub(super) struct Call<'a> {
    listener: &'a Listener,
    raw: libc::seccomp_notif,
}

impl<'a> Call<'a> {
    pub(super) fn receive(listener: &'a Listener) -> io::Result<Self> {
        Ok(Self { listener, raw: listener.receive()? })
    }

    pub(super) fn number(&self) -> c_long {
        self.raw.data.nr.into()
    }

    /// The calling thread's id.
    pub(super) fn caller(&self) -> i32 {
        self.raw.pid.cast_signed()
    }

    pub(super) fn word(&self, argument: usize) -> u64 {
        self.raw.data.args[argument]
    }

    pub(super) fn int(&self, argument: usize) -> i32 {
        self.word(argument) as i32
    }

    /// Copies what an argument points to. Callers bound `length`.
    pub(super) fn bytes(&self, argument: usize, length: usize) -> io::Result<Vec<u8>> {
        self.read(self.word(argument), length)
    }

    fn read(&self, address: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let (pid, remote) =
            (nix::unistd::Pid::from_raw(self.caller()), RemoteIoVec { base: address as usize, len });
        match process_vm_readv(pid, &mut [IoSliceMut::new(&mut bytes)], &[remote]) {
            Ok(count) if count == len => {}
            Ok(_) => return Err(Errno::FAULT.into()),
            // Some Docker engines' own filter refuses that call. The file comes second because
            // it is closed to us if the caller has made itself undumpable.
            Err(nix::Error::EPERM) => fs::File::open(format!("/proc/{pid}/mem"))?
                .read_exact_at(&mut bytes, address)
                .map_err(|_| Errno::FAULT)?,
            Err(error) => return Err(error.into()),
        }
        self.listener.confirm(self.raw.id)?;
        Ok(bytes)
    }

    pub(super) fn text(&self, argument: usize) -> io::Result<OsString> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let address = self.word(argument).wrapping_add(text.len() as u64);
            text.extend(self.read(address, (BLOCK - address % BLOCK) as usize)?);
            if let Some(end) = text.iter().position(|&byte| byte == 0) {
                text.truncate(end);
                return Ok(OsString::from_vec(text));
            }
        }
        Err(Errno::NAMETOOLONG.into())
    }

    /// The path in `/proc` of one of the caller's descriptors.
    pub(super) fn descriptor_path(&self, descriptor: i32) -> PathBuf {
        match descriptor {
            AT_FDCWD => format!("/proc/{}/cwd", self.caller()).into(),
            _ => format!("/proc/{}/fd/{descriptor}", self.caller()).into(),
        }
    }

    /// Paths mean the same inside the sandbox as here, except that nothing here is masked.
    pub(super) fn absolute(&self, folder: i32, path: &OsStr) -> io::Result<PathBuf> {
        match Path::new(path) {
            path if path.is_absolute() => Ok(path.into()),
            _ if path.is_empty() => Err(Errno::NOENT.into()),
            path => Ok(fs::read_link(self.descriptor_path(folder))?.join(path)),
        }
    }

    /// The file that a descriptor stands for.
    pub(super) fn open_file(&self, descriptor: i32) -> io::Result<OwnedFd> {
        let file = open(self.descriptor_path(descriptor), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        self.listener.confirm(self.raw.id)?;
        Ok(file.map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })?)
    }

    /// The file that a path argument names, given the call's `AT_*` flags.
    pub(super) fn named_file(&self, folder: i32, argument: usize, flags: i32) -> io::Result<OwnedFd> {
        let path = self.text(argument)?;
        if path.is_empty() && flags & AT_EMPTY_PATH != 0 {
            return self.open_file(folder);
        }
        // The C library changes a file that it holds open through such a path.
        if let Some(Ok(descriptor)) =
            path.to_str().and_then(|path| path.strip_prefix("/proc/self/fd/")).map(str::parse)
        {
            return self.open_file(descriptor);
        }
        let follow = if flags & AT_SYMLINK_NOFOLLOW == 0 { OFlags::empty() } else { OFlags::NOFOLLOW };
        locate(&self.absolute(folder, &path)?, follow)
    }

    /// The folder entry that a path argument names. Its last part is not followed, and may be missing.
    pub(super) fn entry(&self, folder: i32, argument: usize) -> io::Result<Entry> {
        let path = self.absolute(folder, &self.text(argument)?)?;
        // `Path` drops a final dot, which the kernel does not.
        let ends_in_dot = path.as_os_str().as_bytes().ends_with(b"/.");
        let (Some(parent), Some(name), false) = (path.parent(), path.file_name(), ends_in_dot) else {
            return Err(Errno::INVAL.into());
        };
        let folder = locate(parent, OFlags::DIRECTORY)?;
        Ok(Entry { path: real_path(&folder)?.join(name), name: name.into(), folder })
    }

    /// The mode that a file created with this one gets.
    pub(super) fn masked_mode(&self, mode: u32) -> io::Result<Mode> {
        let status = fs::read(format!("/proc/{}/status", self.caller()))?;
        let status = String::from_utf8_lossy(&status);
        let mask =
            status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
        Ok(Mode::from(mode & 0o777 & !mask.ok_or(Errno::ACCESS)?))
    }

    /// Puts `file` in the place of one of the caller's descriptors.
    pub(super) fn replace_descriptor(&self, descriptor: i32, file: &OwnedFd) -> io::Result<()> {
        self.add_descriptor(file, libc::SECCOMP_ADDFD_FLAG_SETFD, descriptor, true)
    }

    fn add_descriptor(&self, file: &OwnedFd, flags: u64, number: i32, close_on_exec: bool) -> io::Result<()> {
        self.listener.add_descriptor(libc::seccomp_notif_addfd {
            id: self.raw.id,
            flags: flags as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: number.cast_unsigned(),
            newfd_flags: if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        })
    }

    pub(super) fn reply(self, reply: io::Result<Reply>) {
        let failure = |error: io::Error| (-error.raw_os_error().unwrap_or(libc::EACCES), 0);
        let (error, flags) = match reply {
            Ok(Reply::Continue) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Reply::Done) => (0, 0),
            Ok(Reply::Descriptor { file, close_on_exec }) => {
                match self.add_descriptor(&file, libc::SECCOMP_ADDFD_FLAG_SEND, 0, close_on_exec) {
                    Ok(()) => return,
                    Err(error) => failure(error),
                }
            }
            Err(error) => failure(error),
        };
        // This fails only when the caller no longer waits.
        let _ = self.listener.respond(libc::seccomp_notif_resp { id: self.raw.id, val: 0, error, flags });
    }
}

/// Links in `/proc` are refused, since here they would lead to the keeper's own files.
fn locate(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(openat2(
        CWD,
        path,
        flags | OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_MAGICLINKS,
    )?)
}

/// Where an open file is now.
pub(super) fn real_path(file: &OwnedFd) -> io::Result<PathBuf> {
    fs::read_link(handle_path(file))
}
