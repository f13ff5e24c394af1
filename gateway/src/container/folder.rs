//! A container's folder in the gateway's home. A lock on it tells other gateways that its owner lives.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ic_config::Home;
use ic_docker::Mount;
use nix::sys::socket::{AddressFamily, Backlog, SockFlag, SockType, UnixAddr, bind, listen, socket};
use nix::unistd::geteuid;
use tempfile::TempDir;
use tokio::net::UnixListener;

pub(super) const USER: &str = "agent";
const FILES: &str = "files";
const HOSTS: &str = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n";
const RESOLVER: &str = "nameserver 127.0.0.1\n";

pub(super) struct Folder {
    folder: TempDir,
    lock: File,
}

impl Folder {
    pub(super) fn create(home: &Home) -> io::Result<Self> {
        let create = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        let all = home.root().join("containers");
        create(&all)?;
        let folder = tempfile::Builder::new().prefix("").rand_bytes(12).tempdir_in(all.canonicalize()?)?;
        let lock = File::open(folder.path())?;
        // Where this fails for want of locks, so does the sweep.
        let _ = lock.try_lock();
        create(&folder.path().join(FILES))?;
        Ok(Self { folder, lock })
    }

    pub(super) fn name(&self) -> String {
        self.folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The label by which [`is_abandoned`] finds this folder.
    pub(super) fn owner(&self) -> String {
        format!("{}:{}", geteuid(), self.folder.path().display())
    }

    pub(super) fn files(&self) -> PathBuf {
        self.folder.path().join(FILES)
    }

    /// A path to one of the files that fits a socket's address, however long the folder's own is.
    pub(super) fn short_path(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{FILES}/{name}", self.lock.as_raw_fd()).into()
    }

    /// Listens for packets, as a keeper sends them.
    pub(super) fn listen(&self, name: &str) -> io::Result<UnixListener> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket(AddressFamily::Unix, SockType::SeqPacket, flags, None)?;
        bind(socket.as_raw_fd(), &UnixAddr::new(&self.short_path(name))?)?;
        listen(&socket, Backlog::new(1)?)?;
        UnixListener::from_std(socket.into())
    }

    /// No image knows the user's ids, and git, ssh and Node fail for an id that has no name. The name server
    /// is the bridge.
    pub(super) fn write_etc(&self, (uid, gid): (u32, u32), home: &str) -> io::Result<Vec<Mount>> {
        let passwd = format!(
            "{USER}:x:{uid}:{gid}::{home}:/bin/sh\nroot:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
        );
        let group = format!("{USER}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n");
        let write = |(name, text)| {
            let path = self.folder.path().join(name);
            fs::write(&path, text).map(|()| Mount::read_only(path, Path::new("/etc").join(name)))
        };
        let files = [("passwd", &*passwd), ("group", &*group), ("hosts", HOSTS), ("resolv.conf", RESOLVER)];
        files.into_iter().map(write).collect()
    }

    /// Removes the folders of gateways that were killed.
    pub(super) fn sweep_beside(&self) {
        let all = self.folder.path().parent().and_then(|all| all.read_dir().ok());
        for path in all.into_iter().flatten().flatten().map(|entry| entry.path()) {
            // One with nothing in it yet may be about to be locked.
            if path.join(FILES).exists() && is_unlocked(&path).unwrap_or(false) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }
}

/// Whether a container is this user's, and its gateway has ended.
pub(super) fn is_abandoned(owner: &str, is_running: bool) -> bool {
    let Some(folder) = owner.strip_prefix(&format!("{}:", geteuid())) else { return false };
    // A gateway in another mount namespace has a folder that we cannot see, but a dead one's container stops.
    is_unlocked(folder.as_ref())
        .unwrap_or_else(|error| error.kind() == io::ErrorKind::NotFound && !is_running)
}

fn is_unlocked(folder: &Path) -> io::Result<bool> {
    Ok(File::open(folder.join("."))?.try_lock_shared().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_abandoned_once_its_folder_is_unlocked() {
        let folder = tempfile::tempdir().unwrap();
        let owner = format!("{}:{}", geteuid(), folder.path().display());
        let lock = File::open(folder.path()).unwrap();
        lock.lock().unwrap();
        assert!(!is_abandoned(&owner, false));
        lock.unlock().unwrap();
        assert!(is_abandoned(&owner, true));
        assert!(!is_abandoned(&format!("1{owner}"), false), "another user's");
        drop(folder);
        assert!(is_abandoned(&owner, false) && !is_abandoned(&owner, true));
    }
}
