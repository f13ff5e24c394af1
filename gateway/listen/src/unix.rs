//! Unix sockets, which speak the stdio framing. The socket file's mode decides who may connect.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ic_mcp::client_edge::serve_stream;
use tokio::net::{UnixListener, UnixSocket, UnixStream};
use tokio::sync::Semaphore;

use crate::state::ListenerState;
use crate::tcp::BACKLOG;

/// Removes the socket's file on drop, unless another has taken its place.
pub struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Listens on a socket that only its owner can open, in place of one that nobody serves any more.
pub async fn bind_unix(path: &Path) -> io::Result<(UnixListener, SocketFile)> {
    remove_if_stale(path).await?;
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    let file = SocketFile { path: path.to_owned(), inode: fs::symlink_metadata(path)?.ino() };
    // Nobody can connect before `listen`, so the mode that the umask gave never counts.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok((socket.listen(BACKLOG)?, file))
}

pub(crate) async fn listen(shared: &Arc<ListenerState>, path: &Path, principal: String) -> io::Result<()> {
    let (listener, file) = bind_unix(path).await?;
    let share = Arc::new(Semaphore::new(shared.limits.connections.div_ceil(2)));
    let shared = shared.clone();
    shared.tasks.clone().spawn(async move {
        while let Some((stream, _)) = shared.accept(|| listener.accept()).await {
            let Ok(own) = share.clone().try_acquire_owned() else { continue };
            let Some(common) = shared.make_room().await else { continue };
            let connection = serve(shared.clone(), stream, principal.clone());
            shared.tasks.spawn(async move {
                connection.await;
                drop((own, common));
            });
        }
        drop(file);
    });
    Ok(())
}

async fn remove_if_stale(path: &Path) -> io::Result<()> {
    let Ok(existing) = fs::symlink_metadata(path) else { return Ok(()) };
    if !existing.file_type().is_socket() {
        return Err(io::Error::other("a file that is not a socket has that name"));
    }
    match UnixStream::connect(path).await {
        Ok(_) => Err(io::Error::other("another process is listening there")),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
    }
}

async fn serve(shared: Arc<ListenerState>, stream: UnixStream, principal: String) {
    let endpoint = shared.backend.endpoint(&principal);
    let (input, output) = stream.into_split();
    let (output, limit) = (shared.with_write_timeout(output), shared.limits.message_bytes);
    serve_stream(endpoint, input, output, limit, shared.draining.cancelled(), shared.overdue.cancelled())
        .await;
}
