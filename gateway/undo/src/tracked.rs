//! Which files a repository tracks. They are saved even where a rule ignores them.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ic_base::files::read_plain;

use crate::objects::{Conversation, Objects};

const MAX_INDEX_BYTES: u64 = 128 << 20;
const MAX_POINTER_BYTES: u64 = 4096;

pub(crate) struct Tracked<'a> {
    objects: &'a Objects,
    /// The names in each repository that was asked about, in order and each between two NULs.
    names: HashMap<PathBuf, (Vec<u8>, Vec<usize>)>,
}

impl<'a> Tracked<'a> {
    pub(crate) fn new(objects: &'a Objects) -> Self {
        Self { objects, names: HashMap::new() }
    }

    /// Whether the repository at `top` tracks `path`, or anything in it. An index that git cannot read tracks nothing.
    pub(crate) fn holds(&mut self, top: &Path, path: &Path) -> bool {
        let (names, starts) = self.names.entry(top.to_owned()).or_insert_with(|| {
            let names = list(self.objects, top).unwrap_or_default();
            let starts =
                memchr::memchr_iter(0, &names).map(|at| at + 1).filter(|at| *at < names.len()).collect();
            (names, starts)
        });
        let name = path.strip_prefix(top).unwrap_or(path).as_os_str().as_bytes();
        [b"\0", b"/"].iter().any(|end| {
            let wanted = [name, *end].concat();
            let first = starts.partition_point(|&at| names[at..] < wanted[..]);
            starts.get(first).is_some_and(|&at| names[at..].starts_with(&wanted))
        })
    }
}

/// In a submodule or a linked worktree, `.git` is a file that names the real folder.
pub(crate) fn git_folder(top: &Path) -> PathBuf {
    let pointer = read_plain(&top.join(".git"), MAX_POINTER_BYTES).unwrap_or_default();
    let named = str::from_utf8(&pointer).ok().and_then(|text| text.trim_end().strip_prefix("gitdir: "));
    top.join(named.unwrap_or(".git"))
}

/// Git reads a copy of the index in our own repository, where no setting of the workspace's applies.
fn list(objects: &Objects, top: &Path) -> io::Result<Vec<u8>> {
    let index = read_plain(&git_folder(top).join("index"), MAX_INDEX_BYTES)?;
    let mut copy = tempfile::NamedTempFile::new_in(&objects.folder)?;
    copy.write_all(&index)?;
    let mut git = objects.command(&["ls-files", "-z"]);
    git.env("GIT_INDEX_FILE", copy.path());
    let mut names = vec![0];
    Conversation::start(git)?.talk(|_, output| output.take(MAX_INDEX_BYTES).read_to_end(&mut names))?;
    Ok(names)
}
