//! The folder `<home>/run`, in which each running gateway has one socket.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use tokio::net::{UnixListener, UnixStream};

use crate::Id;

const SUFFIX: &str = ".approvals";
/// The longest path that a socket address holds.
const MAX_ADDRESS_BYTES: usize = 107;
const MAX_GATEWAYS: usize = 256;

#[derive(Clone)]
pub(crate) struct RunFolder(PathBuf);

impl RunFolder {
    pub(crate) fn new(home: &Path) -> Self {
        Self(home.join("run"))
    }

    fn socket(&self, gateway: Id) -> PathBuf {
        self.0.join(format!("{gateway}{SUFFIX}"))
    }

    pub(crate) fn listen(&self, gateway: Id) -> io::Result<UnixListener> {
        self.try_listen(gateway).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot take approvals in {}: {error}", self.0.display()))
        })
    }

    fn try_listen(&self, gateway: Id) -> io::Result<UnixListener> {
        ic_base::files::create_private_folder(&self.0)?;
        let folder = fs::metadata(&self.0)?;
        if folder.uid() != geteuid().as_raw() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"));
        }
        if folder.mode() & 0o077 != 0 {
            fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
        }
        // Between bind and listen a socket refuses connections, and another process would remove it as dead.
        // So it gets its real name only afterwards.
        let name = format!("{gateway}.new");
        let (address, _folder) = self.address(&name)?;
        let listener = UnixListener::bind(address)?;
        fs::set_permissions(self.0.join(&name), Permissions::from_mode(0o600))?;
        fs::rename(self.0.join(&name), self.socket(gateway))?;
        Ok(listener)
    }

    /// Reaches a gateway. `None` means that it has gone, and its socket is then removed.
    pub(crate) async fn connect(&self, gateway: Id) -> io::Result<Option<UnixStream>> {
        let (address, _folder) = self.address(&format!("{gateway}{SUFFIX}"))?;
        match UnixStream::connect(address).await {
            Ok(stream) => require_same_user(&stream).map(|()| Some(stream)),
            Err(error)
                if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) =>
            {
                self.remove(gateway);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn remove(&self, gateway: Id) {
        // Another process may have swept it first, and one left behind is swept later.
        let _ = fs::remove_file(self.socket(gateway));
    }

    pub(crate) fn gateways(&self) -> io::Result<Vec<Id>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let gateway = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(SUFFIX)?.parse().ok();
        Ok(entries.flatten().filter_map(gateway).take(MAX_GATEWAYS).collect())
    }

    /// A path to `name` that fits a socket address, and the open folder that it relies on if home is too deep.
    fn address(&self, name: &str) -> io::Result<(PathBuf, Option<File>)> {
        let direct = self.0.join(name);
        if direct.as_os_str().len() <= MAX_ADDRESS_BYTES {
            return Ok((direct, None));
        }
        let folder = File::open(&self.0)?;
        Ok((ic_sandbox::handle_path(&folder).join(name), Some(folder)))
    }
}

pub(crate) fn require_same_user(stream: &UnixStream) -> io::Result<()> {
    if stream.peer_cred()?.uid() == geteuid().as_raw() {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "the other end belongs to another user"))
    }
}
