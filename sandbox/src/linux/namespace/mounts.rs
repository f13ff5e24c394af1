//! The sandbox's view of the file system: read-only, with grants bound in and hidden paths masked.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_RDONLY};
use rustix::fs::{Mode, OFlags, mkdirat, open, openat, symlinkat};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount, mount_change, move_mount,
    open_tree,
};

use super::dns;
use crate::os::plan::{AccessPlan, Level, TMP};
use crate::os::{Context, handle_path, pin, sys};

const SHARED_MEMORY_SIZE: &str = "1g";
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// The first mounts, which also show whether this machine lets a new namespace mount at all.
pub(super) fn detach_from_host() -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).context("cannot mount")?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::RDONLY;
    mount("proc", "/proc", "proc", flags, None).context("cannot mount /proc")
}

/// Whether writable folders lie on several mounts, between which the kernel moves nothing.
pub(crate) fn splits_writable(plan: &AccessPlan) -> bool {
    layout(plan).values().filter(|&&(level, file_type)| level == Level::Write && file_type.is_dir()).count()
        > 1
}

/// The mounts to make, outermost first.
fn layout(plan: &AccessPlan) -> BTreeMap<&Path, (Level, fs::FileType)> {
    let mut mounts = BTreeMap::new();
    for boundary in plan.boundaries.iter().filter(|at| at.inside.wanted != at.outside.wanted) {
        let Some(file_type) = boundary.file_type else { continue };
        mounts.insert(boundary.path.as_path(), (boundary.inside.wanted, file_type));
        // Renaming a folder would move a restricted path in it away from its rule. A mount point cannot be
        // renamed, so each folder on the way is made one.
        for folder in boundary.path.ancestors().skip(1).take_while(|folder| plan.is_replaceable(folder)) {
            if let Ok(metadata) = fs::metadata(folder) {
                mounts.insert(folder, (Level::Write, metadata.file_type()));
            }
        }
    }
    // Otherwise a write beside a granted folder would seem to work, and be lost.
    for kept in plan.kept_in_tmp() {
        if let Ok(metadata) = fs::symlink_metadata(kept) {
            mounts.entry(kept).or_insert((Level::Hidden, metadata.file_type()));
        }
    }
    mounts.remove(Path::new("/"));
    mounts
}

pub(super) fn build(plan: &AccessPlan, cwd: &Path) -> io::Result<()> {
    let cwd = fs::canonicalize(cwd).context(format_args!("cannot enter {}", cwd.display()))?;
    // Every source is taken before any mask can cover it.
    let mut mounts = Vec::new();
    for (path, (level, file_type)) in layout(plan) {
        let source =
            source(path, level, file_type).context(format_args!("cannot bind {}", path.display()))?;
        mounts.push((path, source, file_type.is_dir(), level == Level::Hidden));
    }
    if !plan.is_writable(Path::new("/")) {
        sys::restrict_mount(pin(Path::new("/"))?.as_fd(), MOUNT_ATTR_RDONLY, true)
            .context("cannot make / read-only")?;
    }

    let mut builder = MountBuilder { plan, masks: Vec::new() };
    for (path, source, is_folder, is_hidden) in mounts {
        builder
            .place(path, source, is_folder, is_hidden)
            .context(format_args!("cannot mount {}", path.display()))?;
    }
    builder.finish(&cwd)
}

fn source(path: &Path, level: Level, file_type: fs::FileType) -> io::Result<OwnedFd> {
    let (original, attributes) = match level {
        Level::Hidden if file_type.is_dir() => return new_file_system("tmpfs", &[("mode", "755")]),
        // A device on a `nodev` mount cannot be opened at all.
        Level::Hidden => (Path::new("/dev/null"), MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV),
        // A device can still be written on a read-only mount, but its mode cannot be changed.
        Level::Write if !file_type.is_char_device() => (path, 0),
        Level::Write | Level::Read | Level::Listed => (path, MOUNT_ATTR_RDONLY),
    };
    copy_of(&pin(original)?, attributes)
}

fn copy_of(original: &OwnedFd, attributes: u64) -> io::Result<OwnedFd> {
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    let copy = open_tree(original, "", flags | OpenTreeFlags::AT_RECURSIVE)?;
    sys::restrict_mount(copy.as_fd(), attributes, true)?;
    Ok(copy)
}

fn new_file_system(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for &(key, value) in options {
        fsconfig_set_string(&context, key, value)?;
    }
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

fn attach(source: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(source, "", target, "", flags)?)
}

struct MountBuilder<'a> {
    plan: &'a AccessPlan,
    /// The empty folders that cover hidden ones. Nothing is ever created anywhere but in these.
    masks: Vec<(&'a Path, OwnedFd)>,
}

impl<'a> MountBuilder<'a> {
    fn place(&mut self, path: &'a Path, source: OwnedFd, is_folder: bool, is_hidden: bool) -> io::Result<()> {
        if let Some((mask, name)) = self.make_way(path)? {
            if is_folder {
                make_folder(mask, &name)?;
            } else {
                openat(mask, &name, OFlags::CREATE | OFlags::CLOEXEC, Mode::RUSR)?;
            }
        }
        attach(&source, &pin(path)?)?;
        if is_hidden && is_folder {
            self.masks.push((path, source));
        }
        if is_hidden && path == Path::new("/dev") {
            self.add_private_devices()?;
        }
        Ok(())
    }

    /// If `path` lies in a mask, makes the folders that lead to it, and returns it relative to that mask.
    fn make_way(&self, path: &Path) -> io::Result<Option<(&OwnedFd, PathBuf)>> {
        let Some(parent) = path.parent().filter(|parent| self.plan.state(parent).wanted == Level::Hidden)
        else {
            return Ok(None);
        };
        let masks = self.masks.iter().filter_map(|(top, mask)| Some((mask, parent.strip_prefix(top).ok()?)));
        let Some((mask, way)) = masks.min_by_key(|(_, way)| way.as_os_str().len()) else { return Ok(None) };
        let mut name = PathBuf::new();
        for step in way {
            name.push(step);
            make_folder(mask, &name)?;
        }
        name.extend(path.file_name());
        Ok(Some((mask, name)))
    }

    fn add_private_devices(&mut self) -> io::Result<()> {
        let terminals = new_file_system("devpts", &[("ptmxmode", "666"), ("mode", "620")])?;
        self.place(Path::new("/dev/pts"), terminals, true, false)?;
        let memory = new_file_system("tmpfs", &[("size", SHARED_MEMORY_SIZE)])?;

        self.place(Path::new("/dev/shm"), memory, true, true)?;
        DEVICE_LINKS
            .iter()
            .try_for_each(|(name, target)| self.link(&Path::new("/dev").join(name), Path::new(target)))
    }

    fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        match self.make_way(path)?.map(|(mask, name)| symlinkat(target, mask, name)) {
            None | Some(Ok(()) | Err(Errno::EXIST)) => Ok(()),
            Some(Err(error)) => Err(error.into()),
        }
    }

    /// Covers a system file, or the link that stands for it, with our own text.
    fn replace(&self, path: &str, text: &str) -> io::Result<()> {
        let Ok(target) = open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) else {
            return Ok(());
        };
        let Some((mask, name)) = self.make_way(Path::new(&format!("/dev/.private{path}")))? else {
            return Ok(());
        };
        let file = openat(mask, name, OFlags::CREATE | OFlags::CLOEXEC, Mode::from(0o644))?;
        fs::write(handle_path(&file), text)?;
        attach(&copy_of(&file, MOUNT_ATTR_RDONLY)?, &target)
    }

    fn finish(self, cwd: &Path) -> io::Result<()> {
        for (path, text) in dns::resolver_files() {
            self.replace(path, &text).context(format_args!("cannot replace {path}"))?;
        }
        for link in &self.plan.links {
            self.link(&link.path, &link.target)?;
        }
        // If the working folder is hidden, an empty one is made in its place.
        self.make_way(&cwd.join("anything"))?;
        for (path, mask) in &self.masks {
            if *path == Path::new("/dev/shm") || self.plan.has_own_tmp && *path == Path::new(TMP) {
                fs::set_permissions(handle_path(mask), fs::Permissions::from_mode(0o1777))?;
            } else {
                sys::restrict_mount(mask.as_fd(), MOUNT_ATTR_RDONLY, false)?;
            }
        }
        Ok(())
    }
}

fn make_folder(mask: &OwnedFd, name: &Path) -> io::Result<()> {
    match mkdirat(mask, name, Mode::from(0o755)) {
        Ok(()) | Err(Errno::EXIST) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
