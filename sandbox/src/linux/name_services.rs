//! Keeps a statically linked program from loading the machine's name service modules.

/// In a static build, makes glibc look names up with the code that is linked in: files, then DNS.
///
/// A module that `/etc/nsswitch.conf` names, such as `mdns4_minimal`, would load the machine's own glibc
/// beside ours, and two versions in one process can crash it. Call this before any thread starts.
pub fn use_built_in_name_services() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")] {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: the declaration is that of <nss.h>, and both strings are NUL-terminated and static.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
