//! The part of the machine that every confined program may read: the system, and nobody's files.

use std::path::{Path, PathBuf};

const TOP_FOLDERS: [&str; 15] = [
    "bin", "dev", "etc", "gnu", "lib", "lib32", "lib64", "libx32", "nix", "opt", "proc", "sbin", "snap",
    "sys", "usr",
];
/// What belongs to the system in folders that also hold people's data.
const INNER_FOLDERS: [&str; 14] = [
    "/home/linuxbrew",
    "/run/current-system",
    "/run/opengl-driver",
    "/run/systemd/resolve",
    "/run/wrappers",
    "/var/cache/fontconfig",
    "/var/lib/apt",
    "/var/lib/ca-certificates",
    "/var/lib/dpkg",
    "/var/lib/gems",
    "/var/lib/ghc",
    "/var/lib/rpm",
    "/var/lib/snapd/snap",
    "/var/lib/texmf",
];

pub(crate) fn is_system(path: &Path) -> bool {
    path.iter().nth(1).is_some_and(|top| TOP_FOLDERS.iter().any(|name| top == *name))
        || INNER_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// The entries of the root that are not the system's. A link is judged by where it leads.
pub(super) fn other_folders() -> impl Iterator<Item = PathBuf> {
    let entries = Path::new("/").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| !is_system(path) && !path.is_symlink())
}

/// What must be opened again inside those. Some systems keep `/opt` or `/usr/local` there, behind a link.
pub(super) fn folders_among_others() -> impl Iterator<Item = PathBuf> {
    let moved = TOP_FOLDERS.iter().chain(&["usr/local"]).map(|name| Path::new("/").join(name));
    let moved = moved.filter(|path| path.canonicalize().is_ok_and(|real| !is_system(&real)));
    INNER_FOLDERS.iter().map(PathBuf::from).filter(|path| path.exists()).chain(moved)
}
