//! The text of a file, read once, so that what is checked and what is loaded are the same bytes.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::{Problem, files};

/// A larger file is refused. `~/.claude.json` is the largest that people bring.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// A file's name and content. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct Source {
    path: PathBuf,
    content: Arc<str>,
}

impl Source {
    pub fn new(name: impl Into<PathBuf>, content: &str) -> Self {
        Self { path: name.into(), content: content.into() }
    }

    pub fn read(path: impl AsRef<Path>) -> Result<Self, Problem> {
        let path = path.as_ref();
        Self::read_if_present(path)?.ok_or_else(|| Problem::new(path, "no such file", "check the path"))
    }

    pub fn read_if_present(path: impl AsRef<Path>) -> Result<Option<Self>, Problem> {
        let path = path.as_ref();
        let bytes = match files::read_start(path, MAX_FILE_BYTES + 1) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => {
                let fix = "name a regular file that you may read";
                return Err(Problem::new(path, format!("cannot be read: {error}"), fix));
            }
        };
        if bytes.len() as u64 > MAX_FILE_BYTES {
            let cause = format!("is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Problem::new(path, cause, "check that this is the right file"));
        }
        match str::from_utf8(&bytes) {
            Ok(content) => Ok(Some(Self::new(path, content))),
            Err(error) => Err(Problem::new(path, "is not UTF-8 text", "save it as UTF-8")
                .on_line(line_at(&bytes, error.valid_up_to()))),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The content as stored, with any byte-order mark.
    pub fn content(&self) -> &str {
        &self.content
    }

    /// The content without a byte-order mark.
    pub fn text(&self) -> &str {
        self.content.trim_start_matches('\u{feff}')
    }

    /// The SHA-256 of the content, in hex.
    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(self.content.as_bytes()))
    }

    pub(crate) fn line_at(&self, offset: usize) -> usize {
        line_at(self.text().as_bytes(), offset)
    }
}

/// Leaves out the content, which may hold secrets.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("path", &self.path).finish_non_exhaustive()
    }
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
