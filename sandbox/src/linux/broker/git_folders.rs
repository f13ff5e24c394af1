//! The two things that the guard must know about git: a `HEAD` file turns a folder into a repository, and the
//! index records which files are unchanged.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ic_guarded::files_beside_head;
use rustix::fs::{AtFlags, OFlags, Stat, statat};
use rustix::io::Errno;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::call::FolderEntry;
use super::contents::reopen;
use super::guards::{FileGuard, NotCarriedOut};
use super::view::without_links;
use crate::{Change, Content};

const MAX_INDEX_BYTES: u64 = 256 << 20;

type HashFunction = fn(&[u8]) -> Vec<u8>;

pub(super) fn is_head(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case("HEAD")
}

/// Whether this folder holds settings or hooks that git would use if it also held a `HEAD`.
pub(super) fn holds_settings(folder: &OwnedFd) -> bool {
    let mut names = files_beside_head().chain(["hooks".into()]);
    names.any(|name| statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok())
}

/// Passes if a `HEAD` may appear at `entry`. From then on the files beside it are guarded, so they are first
/// written anew: the program may hold them open, or have other names for them.
pub(super) fn check_new_head(entry: &FolderEntry, guards: &mut FileGuard) -> Result<(), NotCarriedOut> {
    if !is_head(&entry.name) || !guards.is_executed(&entry.path) {
        return Ok(());
    }
    for file in files_beside_head() {
        let way = Path::new(".").join(file.parent().unwrap_or(&file));
        let folder = without_links(&entry.folder, way.as_os_str().as_bytes(), OFlags::DIRECTORY);
        let (Ok(folder), Some(name)) = (folder, file.file_name()) else { continue };
        let beside = FolderEntry::new(folder, name)?;
        if let Some(Content::File { bytes, .. }) = beside.content()? {
            beside.replace(&bytes, None)?;
        }
    }
    let after = Some(Content::File { bytes: Vec::new(), executable: false });
    guards.check_change(Change { path: entry.path.clone(), before: None, after })
}

/// Git pairs the content that it read with the file's times. If that content was a stand-in, the host's git
/// would take the real file for committed, and overwrite it at the next checkout. So the times are erased.
pub(super) fn distrust_stand_ins(index: &FolderEntry, faked: &[Stat]) -> io::Result<()> {
    let Some(file) = index.locate()?.filter(|file| file.kind().is_file()) else { return Ok(()) };
    let mut bytes = Vec::new();
    reopen(&file.file, OFlags::RDONLY)?.take(MAX_INDEX_BYTES + 1).read_to_end(&mut bytes)?;
    if !bytes.starts_with(b"DIRC") {
        return Ok(());
    }
    if bytes.len() as u64 > MAX_INDEX_BYTES {
        return Err(Errno::FBIG.into());
    }
    // An entry has the time of the last write, in two words, and then the device and the inode.
    let places = faked.iter().flat_map(|real| {
        let (seconds, inode) = ((real.st_mtime as u32).to_be_bytes(), (real.st_ino as u32).to_be_bytes());
        let bytes = &bytes;
        let found = memchr::memmem::find_iter(bytes, &seconds).collect::<Vec<_>>();
        found.into_iter().filter(move |&at| bytes.get(at + 12..at + 16) == Some(&inode))
    });
    let places: Vec<_> = places.collect();
    if places.is_empty() {
        return Ok(());
    }
    let hashes: [HashFunction; 2] =
        [|body| Sha1::digest(body).to_vec(), |body| Sha256::digest(body).to_vec()];
    let length = |hash: HashFunction| bytes.len().saturating_sub(hash(&[]).len());
    // With `index.skipHash` the checksum is all zeros, and stays so.
    let hash = hashes
        .into_iter()
        .map(|hash| (hash, length(hash)))
        .find(|&(hash, end)| hash(&bytes[..end]) == bytes[end..]);
    places.into_iter().for_each(|at| bytes[at..at + 8].fill(0));
    if let Some((hash, end)) = hash {
        let checksum = hash(&bytes[..end]);
        bytes[end..].copy_from_slice(&checksum);
    }
    File::write_all_at(&reopen(&file.file, OFlags::WRONLY)?, &bytes, 0)
}
