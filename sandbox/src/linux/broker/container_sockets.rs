//! Unix sockets in a container, where neither Landlock nor taking a descriptor can be counted on.
//!
//! The program gets one end of a closed pair, which can never connect. `connect` and `bind` replace that with a socket
//! that is connected or listening already. Every other call is left to the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, bind, connect, listen, socket_with, socketpair,
};

use super::address::Address;
use super::call::{Reply, SystemCall};
use super::guards::NotCarriedOut;
use super::handler::CallHandler;
use crate::os::handle_path;

pub(super) fn closed_socket(call: &SystemCall) -> io::Result<Reply> {
    let (file, _) = socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    ioctl_fionbio(&file, call.int(1) & libc::SOCK_NONBLOCK != 0)?;
    Ok(Reply::Descriptor { file, close_on_exec: call.int(1) & libc::SOCK_CLOEXEC != 0 })
}

/// It does not block, so that a full backlog cannot stall the keeper.
fn new_socket() -> rustix::io::Result<OwnedFd> {
    socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
}

impl CallHandler<'_> {
    pub(super) fn connect_in_container(
        &mut self,
        call: &SystemCall,
        address: Address,
    ) -> Result<Reply, NotCarriedOut> {
        let socket = new_socket()?;
        match address {
            Address::Path(path) => {
                let files = self.files.as_ref().ok_or(Errno::ACCESS)?;
                let found = files.view.existing(call, libc::AT_FDCWD, path.as_os_str().as_bytes(), true)?;
                // Only a folder of the host's can hold a socket that is not the container's own.
                let is_shared = files.guards.is_inside(&found.path) && !files.guards.is_revealed(&found.path);
                let file = if is_shared { self.check_socket(found)? } else { found.file };
                // A caller that blocks must wait for room in the backlog.
                let caller = call.clone();
                return self.in_thread(call, &socket, move |socket| {
                    ioctl_fionbio(socket, false)?;
                    connect(socket, &SocketAddrUnix::new(handle_path(&file))?)?;
                    caller.replace_socket(socket).map_err(|_| Errno::BADF)
                });
            }
            Address::Abstract(name) => connect(&socket, &SocketAddrUnix::new_abstract_name(&name)?)?,
            _ => return Ok(Reply::Continue),
        }
        Ok(call.replace_socket(&socket).map(|()| Reply::Done)?)
    }

    pub(super) fn bind_in_container(
        &mut self,
        call: &SystemCall,
        address: Address,
    ) -> Result<Reply, NotCarriedOut> {
        let socket = new_socket()?;
        match address {
            Address::Path(path) => self.bind_unix(call, &socket, &path)?,
            Address::Abstract(name) => bind(&socket, &SocketAddrUnix::new_abstract_name(&name)?)?,
            _ => return Ok(Reply::Continue),
        }
        listen(&socket, libc::SOMAXCONN)?;
        Ok(call.replace_socket(&socket).map(|()| Reply::Done)?)
    }
}
