//! System calls exactly as a hostile program would make them, with no library's checks in between.

use std::{fs, io};

use libc::c_long;
use rustix::process::{getegid, geteuid};

/// Makes a system call. Each address among the arguments comes from [`address`] or [`address_mut`].
pub(crate) fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> io::Result<usize> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    // SAFETY: the callers, all in this test, pass addresses of live values at least as large as the call
    // uses, and close no descriptor that a value owns.
    let result = unsafe { libc::syscall(number, all[0], all[1], all[2], all[3], all[4], all[5]) };
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

pub(crate) fn address<T: ?Sized>(value: &T) -> usize {
    std::ptr::from_ref(value).cast::<u8>().expose_provenance()
}

pub(crate) fn address_mut<T: ?Sized>(value: &mut T) -> usize {
    std::ptr::from_mut(value).cast::<u8>().expose_provenance()
}

/// Sends a signal through the 32-bit entry, whose call numbers a 64-bit filter would misread.
#[cfg(target_arch = "x86_64")]
pub(crate) fn kill_32_bit(pid: usize, signal: usize) -> io::Result<usize> {
    const KILL: i32 = 37;
    let result: i32;
    // SAFETY: `kill` touches no memory. `rbx` is reserved, so it is swapped in and back out.
    unsafe {
        std::arch::asm!("xchg {pid}, rbx", "int 0x80", "xchg {pid}, rbx", pid = inout(reg) pid => _,
            inout("eax") KILL => result, in("rcx") signal, out("r8") _, out("r9") _, out("r10") _, out("r11") _);
    }
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
}

/// For the `root` rows of a run that is not root: user 0, with every capability in a new namespace.
pub(crate) fn become_root_of_a_namespace() {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    call(libc::SYS_unshare, [libc::CLONE_NEWUSER as usize]).unwrap();
    fs::write("/proc/self/setgroups", "deny").unwrap();
    fs::write("/proc/self/uid_map", format!("0 {user} 1")).unwrap();
    fs::write("/proc/self/gid_map", format!("0 {group} 1")).unwrap();
}
