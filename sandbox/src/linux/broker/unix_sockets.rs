//! Lets the program reach the Unix sockets that it made or was granted, and no others.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use libc::AT_FDCWD;
use rustix::fs::{FileType, fchmod};
use rustix::io::Errno;
use rustix::net::{SocketAddrUnix, bind};

use super::call::SystemCall;
use super::files::FileBroker;
use super::guards::NotCarriedOut;
use super::handler::CallHandler;
use super::view::PinnedFile;
use crate::FileEvent;
use crate::messages::Notice;
use crate::os::{handle_path, pin, ruleset};

/// Past this, the socket that was made longest ago can no longer be connected to.
const MAX_OWN_SOCKETS: usize = 1024;
/// Libraries try these of their own accord and do without, so a refusal is not worth the user's attention.
const OPTIONAL_SERVICES: [&str; 5] =
    ["/run/dbus", "/run/nscd", "/run/systemd", "/var/lib/sss", "/var/run/nscd"];

impl CallHandler<'_> {
    pub(super) fn note_own_socket(&mut self, file: OwnedFd) {
        self.own_sockets.truncate(MAX_OWN_SOCKETS - 1);
        if let Ok(file) = PinnedFile::new(file) {
            self.own_sockets.push_front(file);
        }
    }

    /// Binds under the name that the program gave, since programs read that back.
    pub(super) fn bind_unix(
        &mut self,
        call: &SystemCall,
        socket: &OwnedFd,
        path: &Path,
    ) -> Result<(), NotCarriedOut> {
        let files = self.files.as_mut().ok_or(Errno::ACCESS)?;
        let entry = files.view.entry_of(call, AT_FDCWD, path.as_os_str().as_bytes())?;
        files.check_name(&entry.path)?;
        if files.guards.is_secret(&entry.path) || files.guards.leads_to_executed(&entry.path) {
            return Err(Errno::ACCESS.into());
        }
        // Whatever lies there afterwards counts as the program's own.
        if entry.kind().is_some() {
            return Err(Errno::ADDRINUSE.into());
        }
        // A link may lead elsewhere for the keeper than for the program.
        let means_the_same = entry.path == path;
        let name = if means_the_same { path.into() } else { handle_path(&entry.folder).join(&entry.name) };
        // The new file takes its mode from the socket.
        fchmod(socket, call.masked_mode(0o777)?)?;
        let is_container = self.is_container;
        let bind = || {
            // In a container the mounts limit where a swapped link can lead.
            if !is_container {
                ruleset::keep_sockets_in(&entry.folder)?;
            }
            io::Result::Ok(bind(socket, &SocketAddrUnix::new(name)?)?)
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, bind)?;
            thread.join().unwrap_or(Err(Errno::IO.into()))
        })?;
        if let Some(made) = entry.locate()? {
            self.note_own_socket(made.file);
        }
        Ok(())
    }

    /// The socket's file, if the program may connect to it.
    pub(super) fn find_socket(&mut self, call: &SystemCall, path: &Path) -> Result<OwnedFd, NotCarriedOut> {
        let found = match &self.files {
            Some(files) => files.view.existing(call, AT_FDCWD, path.as_os_str().as_bytes(), true),
            None => PinnedFile::new(pin(&fs::canonicalize(call.absolute(AT_FDCWD, path.as_os_str())?)?)?),
        };
        let found = found.inspect_err(|_| self.report_hidden_socket(call, path))?;
        self.check_socket(found)
    }

    pub(super) fn check_socket(&mut self, found: PinnedFile) -> Result<OwnedFd, NotCarriedOut> {
        if found.kind() != FileType::Socket {
            return Err(Errno::CONNREFUSED.into());
        }
        let is_own = self.own_sockets.iter().any(|own| own.identity() == found.identity());
        if is_own || self.plan.sockets.contains(&found.path) {
            return Ok(found.file);
        }
        let error = self.refuse_socket(&found.path);
        // A program that finds a socket left by its last run expects the first error, and then replaces it.
        Err(if self.plan.is_writable(&found.path) { Errno::CONNREFUSED.into() } else { error.into() })
    }

    /// A mount makes a hidden socket look missing, so the user is told that it was refused.
    pub(super) fn report_hidden_socket(&mut self, call: &SystemCall, path: &Path) {
        let is_seen =
            |it: &FileBroker| it.view.existing(call, AT_FDCWD, path.as_os_str().as_bytes(), true).is_ok();
        if path.is_absolute()
            && !self.files.as_ref().is_some_and(is_seen)
            && fs::metadata(path).is_ok_and(|it| it.file_type().is_socket())
        {
            self.refuse_socket(path);
        }
    }

    fn refuse_socket(&mut self, path: &Path) -> io::Error {
        if OPTIONAL_SERVICES.iter().any(|service| path.starts_with(service)) {
            return Errno::ACCESS.into();
        }
        if self.loopback.is_some() {
            let _ = self.control.try_send(&Notice::File(path.into(), FileEvent::NotWritable));
        }
        self.block(format!("connecting to the Unix socket {}", path.display()))
    }
}
