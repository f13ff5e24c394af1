//! Checks from inside that the engine made the container that it was asked for.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::getpid;
use rustix::thread::{capabilities, no_new_privs};

use crate::Expect;
use crate::os::Context;

pub(super) fn isolation(expected: &[(PathBuf, Expect)]) -> io::Result<()> {
    let interfaces = fs::read_to_string("/proc/net/dev").context("cannot list its interfaces")?;
    if let Some(name) = names_in(&interfaces).find(|name| *name != "lo" && !is_down(name)) {
        return Err(io::Error::other(format!("it has the network interface `{name}`")));
    }
    require(getpid().is_init(), "it shares its processes with something else")?;
    require(capabilities(None)?.permitted.is_empty(), "it has capabilities")?;
    require(no_new_privs()?, "it can gain privileges")?;
    expected.iter().try_for_each(|(path, expect)| check(path, *expect).context(path.display()))
}

fn names_in(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()))
}

/// Some kernels put idle tunnel devices in every namespace, and raising one takes a capability.
fn is_down(interface: &str) -> bool {
    let flags = fs::read_to_string(format!("/sys/class/net/{interface}/flags")).unwrap_or_default();
    i32::from_str_radix(flags.trim().trim_start_matches("0x"), 16)
        .is_ok_and(|flags| flags & libc::IFF_UP == 0)
}

fn check(path: &Path, expect: Expect) -> io::Result<()> {
    let is_read_only = || io::Result::Ok(statvfs(path)?.f_flag.contains(StatVfsMountFlags::RDONLY));
    match (expect, fs::metadata(path)) {
        (Expect::Answers, _) => UnixStream::connect(path).map(drop),
        (Expect::Masked | Expect::ReadOnly, Err(error)) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        (_, Err(error)) => Err(error),
        (Expect::Masked, Ok(file)) if file.is_dir() => {
            require(is_read_only()? && fs::read_dir(path)?.next().is_none(), "it is not masked")
        }
        (Expect::Masked, Ok(file)) => require(file.file_type().is_char_device(), "it is not masked"),
        (Expect::ReadOnly, Ok(_)) => require(is_read_only()?, "it is not read-only"),
        (Expect::Is { device, inode }, Ok(file)) => {
            require((file.dev(), file.ino()) == (device, inode), "it was replaced while it was being mounted")
        }
    }
}

fn require(holds: bool, otherwise: &str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(otherwise)) }
}
