//! The process's own stdin and stdout, without a helper thread where the kernel can poll them.
//!
//! Clients start servers on pipes or, in Node's case, on socket pairs. Going through a blocking
//! thread instead costs most of the throughput.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

enum Stream {
    Pipe(File),
    Socket(UnixStream),
    Other,
}

fn inspect(stream: impl AsFd) -> io::Result<Stream> {
    let file = File::from(stream.as_fd().try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    Ok(if kind.is_fifo() {
        Stream::Pipe(file)
    } else if kind.is_socket() {
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true)?;
        Stream::Socket(UnixStream::from_std(socket)?)
    } else {
        Stream::Other
    })
}

pub(crate) fn input() -> io::Result<Box<dyn AsyncRead + Unpin + Send>> {
    Ok(match inspect(io::stdin())? {
        Stream::Pipe(file) => Box::new(pipe::Receiver::from_file(file)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdin()),
    })
}

pub(crate) fn output() -> io::Result<Box<dyn AsyncWrite + Unpin + Send>> {
    Ok(match inspect(io::stdout())? {
        Stream::Pipe(file) => Box::new(pipe::Sender::from_file(file)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdout()),
    })
}
