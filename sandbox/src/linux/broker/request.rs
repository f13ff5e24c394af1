//! What a call that opens, makes, removes or moves a name asks for.

use libc::AT_FDCWD;
use rustix::fs::{AtFlags, OFlags, RenameFlags};

use super::call::SystemCall;
use crate::os::filter::calls::RENAMEAT;

/// The descriptor of the folder that a path starts from, and the position of the argument that holds the path.
pub(super) type PathArgument = (i32, usize);

pub(super) enum FileRequest {
    Open(PathArgument, OFlags, u32),
    MakeFolder(PathArgument, u32),
    MakeNode(PathArgument, u32),
    Remove(PathArgument, AtFlags),
    Move(PathArgument, PathArgument, RenameFlags),
    Link(PathArgument, PathArgument, AtFlags),
    /// Its target is the first argument.
    Symlink(PathArgument),
}

impl FileRequest {
    pub(super) fn of(call: &SystemCall) -> Option<Self> {
        let bits = |argument| call.word(argument) as u32;
        let at = |folder: usize| (call.int(folder), folder + 1);
        Some(match call.number() {
            libc::SYS_openat => Self::Open(at(0), OFlags::from_bits_retain(bits(2)), bits(3)),
            libc::SYS_mkdirat => Self::MakeFolder(at(0), bits(2)),
            libc::SYS_mknodat => Self::MakeNode(at(0), bits(2)),
            libc::SYS_unlinkat => Self::Remove(at(0), AtFlags::from_bits_retain(bits(2))),
            RENAMEAT => Self::Move(at(0), at(2), RenameFlags::empty()),
            libc::SYS_renameat2 => Self::Move(at(0), at(2), RenameFlags::from_bits_retain(bits(4))),
            libc::SYS_linkat => Self::Link(at(0), at(2), AtFlags::from_bits_retain(bits(4))),
            libc::SYS_symlinkat => Self::Symlink(at(1)),
            _ => return Self::of_older(call, [(AT_FDCWD, 0), (AT_FDCWD, 1)]),
        })
    }

    #[cfg(target_arch = "x86_64")]
    fn of_older(call: &SystemCall, [first, second]: [PathArgument; 2]) -> Option<Self> {
        let bits = |argument| call.word(argument) as u32;
        Some(match call.number() {
            libc::SYS_open => Self::Open(first, OFlags::from_bits_retain(bits(1)), bits(2)),
            libc::SYS_creat => Self::Open(first, OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC, bits(1)),
            libc::SYS_mkdir => Self::MakeFolder(first, bits(1)),
            libc::SYS_mknod => Self::MakeNode(first, bits(1)),
            libc::SYS_unlink => Self::Remove(first, AtFlags::empty()),
            libc::SYS_rmdir => Self::Remove(first, AtFlags::REMOVEDIR),
            libc::SYS_rename => Self::Move(first, second, RenameFlags::empty()),
            libc::SYS_link => Self::Link(first, second, AtFlags::empty()),
            libc::SYS_symlink => Self::Symlink(second),
            _ => return None,
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn of_older(_: &SystemCall, _: [PathArgument; 2]) -> Option<Self> {
        None
    }
}
