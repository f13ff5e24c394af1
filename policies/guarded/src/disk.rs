//! Bounded reads of the host's files. Every path here is the host's name for the file.

use std::ffi::OsString;
use std::fs::{self, FileType};
use std::path::{Component, Path, PathBuf};

pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;
/// The kernel follows no more links than this in one path.
const MAX_LINKS: usize = 40;

#[derive(Debug)]
pub(crate) struct Disk {
    pub workspace: PathBuf,
    /// Where this process sees the workspace, if not at the host's path.
    pub mount: Option<PathBuf>,
}

/// Where a path ends, and the links that lead there.
pub(crate) struct Resolved {
    pub path: PathBuf,
    pub links: Vec<PathBuf>,
}

impl Disk {
    pub(crate) fn host_name(&self, seen: &Path) -> PathBuf {
        self.mount
            .as_deref()
            .and_then(|mount| moved(seen, mount, &self.workspace))
            .unwrap_or_else(|| seen.into())
    }

    pub(crate) fn seen_name(&self, host: &Path) -> PathBuf {
        self.mount
            .as_deref()
            .and_then(|mount| moved(host, &self.workspace, mount))
            .unwrap_or_else(|| host.into())
    }

    /// Does not follow a link at the end.
    pub(crate) fn kind(&self, path: &Path) -> Option<FileType> {
        self.seen_name(path).symlink_metadata().ok().map(|found| found.file_type())
    }

    pub(crate) fn list(&self, folder: &Path) -> impl Iterator<Item = (OsString, FileType)> + use<> {
        let entries = fs::read_dir(self.seen_name(folder)).into_iter().flatten().map_while(Result::ok);
        entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?)))
    }

    /// `None` for anything but a regular file of a bounded size.
    pub(crate) fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let content = ic_base::files::read_start(&self.seen_name(path), MAX_FILE_BYTES as u64 + 1).ok()?;
        (content.len() <= MAX_FILE_BYTES).then_some(content)
    }

    /// Follows links as the host would. What is missing is taken as written.
    pub(crate) fn resolve(&self, path: &Path) -> Resolved {
        let mut resolved = Resolved { path: PathBuf::new(), links: Vec::new() };
        self.walk(path, &mut resolved);
        resolved
    }

    fn walk(&self, path: &Path, so_far: &mut Resolved) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = so_far.path.pop(),
                _ => {
                    so_far.path.push(part);
                    if so_far.links.len() < MAX_LINKS
                        && let Ok(target) = self.seen_name(&so_far.path).read_link()
                    {
                        so_far.links.push(so_far.path.clone());
                        so_far.path.pop();
                        self.walk(&target, so_far);
                    }
                }
            }
        }
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
}
