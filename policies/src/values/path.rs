//! Canonical paths, resolved one component at a time as the kernel does.

use std::io;
use std::path::{Component, Path, PathBuf};

use crate::{PathEntry, Resolver};

pub(crate) const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;

#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("it is longer than {MAX_PATH_BYTES} bytes")]
    TooLong,
    #[error("it leads through more than {MAX_LINKS} symbolic links")]
    TooManyLinks,
    #[error("it holds a NUL character")]
    Nul,
    #[error("it leads to a name that is not UTF-8")]
    NotUtf8,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Where an absolute path leads, with no link, `.` or `..` left in it. Links are followed even if they
/// dangle, and components that do not exist are kept.
pub fn canonical_path(path: &Path, resolver: &dyn Resolver) -> Result<PathBuf, PathError> {
    check(path)?;
    if path.is_absolute() && resolver.is_free_of_links(path) {
        return Ok(lexical(path));
    }
    let mut walk = Walk { reached: PathBuf::from("/"), missing: 0, links: 0, resolver };
    walk.follow(path)?;
    check(&walk.reached)?;
    Ok(walk.reached)
}

/// As [`canonical_path`], but a link in the last place is named and not followed.
pub(crate) fn canonical_entry(path: &Path, resolver: &dyn Resolver) -> Result<PathBuf, PathError> {
    check(path)?;
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(canonical_path(parent, resolver)?.join(name)),
        _ => canonical_path(path, resolver),
    }
}

/// Removes `.`, `..` and repeated slashes from an absolute path as text.
pub(crate) fn lexical(path: &Path) -> PathBuf {
    let mut clean = PathBuf::with_capacity(path.as_os_str().len());
    clean.push("/");
    for component in path.components() {
        match component {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir => drop(clean.pop()),
            _ => {}
        }
    }
    clean
}

/// Both paths must be canonical, which lets this compare bytes.
pub(crate) fn is_within(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || folder == b"/")
}

fn check(path: &Path) -> Result<(), PathError> {
    match path.to_str() {
        None => Err(PathError::NotUtf8),
        Some(text) if text.len() > MAX_PATH_BYTES => Err(PathError::TooLong),
        Some(text) if text.contains('\0') => Err(PathError::Nul),
        Some(_) => Ok(()),
    }
}

struct Walk<'a> {
    reached: PathBuf,
    /// How many of the last components of `reached` do not exist. Nothing below them can be a link.
    missing: usize,
    links: usize,
    resolver: &'a dyn Resolver,
}

impl Walk<'_> {
    fn follow(&mut self, path: &Path) -> Result<(), PathError> {
        for component in path.components() {
            match component {
                Component::RootDir | Component::Prefix(_) => self.reached.push("/"),
                Component::CurDir => {}
                Component::ParentDir => {
                    self.reached.pop();
                    self.missing = self.missing.saturating_sub(1);
                }
                Component::Normal(name) => {
                    self.reached.push(name);
                    self.look()?;
                }
            }
        }
        Ok(())
    }

    fn look(&mut self) -> Result<(), PathError> {
        // The system cannot be asked about a longer path, so a link there would go unseen.
        if self.reached.as_os_str().len() >= MAX_PATH_BYTES {
            return Err(PathError::TooLong);
        }
        let entry = if self.missing > 0 { PathEntry::Missing } else { self.resolver.entry(&self.reached)? };
        match entry {
            PathEntry::Missing => self.missing += 1,
            PathEntry::Other => {}
            PathEntry::Link(_) if self.links == MAX_LINKS => return Err(PathError::TooManyLinks),
            PathEntry::Link(target) => {
                self.links += 1;
                self.reached.pop();
                self.follow(&target)?;
            }
        }
        Ok(())
    }
}
