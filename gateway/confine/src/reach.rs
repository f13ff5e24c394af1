//! Answers, without asking the kernel, whether a sandbox covers a path. Nothing is enforced here: the
//! answers choose between instances and explain refusals.

use std::path::{Path, PathBuf};

use ic_policy::{SystemResolver, canonical_path};
use ic_sandbox::Confinement;

/// With links resolved, as far as the path exists.
pub fn real_path(path: &Path) -> PathBuf {
    canonical_path(path, &SystemResolver).unwrap_or_else(|_| path.to_owned())
}

pub struct Reach {
    pub write: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
}

impl Reach {
    pub fn of(confinement: &Confinement) -> Self {
        let resolve = |paths: &[PathBuf]| paths.iter().map(|path| real_path(path)).collect();
        // The kernel is given no rule for a missing path.
        let write: Vec<_> = confinement.write.iter().filter(|path| path.exists()).cloned().collect();
        let approved = confinement.approved.iter();
        let mut reach = Self {
            write: resolve(&write),
            readable: resolve(&confinement.readable),
            hidden: resolve(&confinement.hidden),
            read_only: resolve(&confinement.read_only),
        };
        for approved in approved {
            let list = if approved.access == ic_sandbox::Access::Read {
                &mut reach.readable
            } else {
                &mut reach.write
            };
            list.push(approved.path.clone());
        }
        reach
    }

    pub fn can_read(&self, path: &Path) -> bool {
        let hidden = closeness(&self.hidden, path);
        hidden.is_none() || closeness(&self.readable, path).max(closeness(&self.write, path)) > hidden
    }

    pub fn can_write(&self, path: &Path) -> bool {
        closeness(&self.write, path) > closeness(&self.hidden, path).max(closeness(&self.read_only, path))
    }

    /// Whether a process can have `folder` as its current one.
    pub fn can_enter(&self, folder: &Path) -> bool {
        self.can_read(folder)
            || self.write.iter().chain(&self.readable).any(|granted| granted.starts_with(folder))
    }
}

/// The depth of the deepest of `folders` that holds `path`.
fn closeness(folders: &[PathBuf], path: &Path) -> Option<usize> {
    folders.iter().filter(|folder| path.starts_with(folder)).map(|folder| folder.components().count()).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_path_wins() {
        let paths = |paths: &[&str]| paths.iter().map(PathBuf::from).collect();
        let reach = Reach {
            write: paths(&["/u/project"]),
            readable: paths(&["/u/docs"]),
            hidden: paths(&["/u", "/u/project/.env"]),
            read_only: paths(&["/u/project/vendor"]),
        };
        for (path, read, write) in [
            ("/etc/hosts", true, false),
            ("/u/notes", false, false),
            ("/u/docs/a", true, false),
            ("/u/project/a", true, true),
            ("/u/project/.env", false, false),
            ("/u/project/vendor/a", true, false),
        ] {
            assert_eq!(
                (reach.can_read(path.as_ref()), reach.can_write(path.as_ref())),
                (read, write),
                "{path}"
            );
        }
    }
}
