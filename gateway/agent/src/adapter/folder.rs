//! A folder in which an agent may have put anything, even just now. No link inside it is followed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};

const NO_LINK: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC).union(OFlag::O_NONBLOCK);

/// Paths are relative to it, with no `..`.
pub(super) struct Folder(OwnedFd);

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(File::open(path)?.into()))
    }

    /// Opens a regular file to read it.
    pub(super) fn file(&self, path: &Path) -> io::Result<File> {
        let (folder, name) = self.above(path, enter)?;
        let file = File::from(openat(&folder, name, NO_LINK, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    /// Replaces the file in one step, and makes its folders.
    pub(super) fn replace(
        &self,
        path: &Path,
        content: &[u8],
        mode: Mode,
        modified: SystemTime,
    ) -> io::Result<()> {
        let (folder, name) = self.above(path, enter_or_make)?;
        // A rename replaces a link, where an open would follow it or write through a hard one.
        let draft = format!(".draft-{}", uuid::Uuid::new_v4().simple());
        let flags = NO_LINK | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
        let mut file = File::from(openat(&folder, &*draft, flags, mode)?);
        file.write_all(content)
            .and_then(|()| file.set_modified(modified))
            .and_then(|()| Ok(renameat(&folder, &*draft, &folder, name)?))
            .inspect_err(|_| _ = unlinkat(&folder, &*draft, UnlinkatFlags::NoRemoveDir))
    }

    /// Removes a file, and the folders that this leaves empty.
    pub(super) fn remove(&self, path: &Path) {
        let kinds =
            std::iter::once(UnlinkatFlags::NoRemoveDir).chain(std::iter::repeat(UnlinkatFlags::RemoveDir));
        let _ = path.ancestors().zip(kinds).try_for_each(|(path, kind)| -> io::Result<()> {
            let (folder, name) = self.above(path, enter)?;
            Ok(unlinkat(&folder, name, kind)?)
        });
    }

    /// The folder that holds `path`, and the name in it.
    fn above<'a>(
        &self,
        path: &'a Path,
        step: fn(&OwnedFd, &Path) -> nix::Result<OwnedFd>,
    ) -> io::Result<(OwnedFd, &'a Path)> {
        let mut parents = path.parent().into_iter().flatten();
        let folder = parents.try_fold(self.0.try_clone()?, |parent, part| step(&parent, part.as_ref()))?;
        Ok((folder, Path::new(path.file_name().unwrap_or_default())))
    }
}

fn enter(parent: &OwnedFd, name: &Path) -> nix::Result<OwnedFd> {
    openat(parent, name, NO_LINK | OFlag::O_DIRECTORY, Mode::empty())
}

/// The new folder takes the place of a link or a file of that name.
fn enter_or_make(parent: &OwnedFd, name: &Path) -> nix::Result<OwnedFd> {
    match enter(parent, name) {
        Err(Errno::ENOENT) => {}
        Err(Errno::ENOTDIR | Errno::ELOOP) => unlinkat(parent, name, UnlinkatFlags::NoRemoveDir)?,
        opened => return opened,
    }
    match mkdirat(parent, name, Mode::S_IRWXU) {
        Ok(()) | Err(Errno::EEXIST) => enter(parent, name),
        Err(error) => Err(error),
    }
}
