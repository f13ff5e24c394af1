//! Chooses the mounts that give a container a sandbox's grants. Each keeps its path, so that what was
//! judged is what the server opens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ic_sandbox::{Access, Confinement};

use crate::reach::Reach;

/// Nothing in these is mounted: they hold devices, sockets, and the bridge's own files.
const NEVER_INSIDE: [&str; 5] = ["/dev", "/opt/ic-gateway", "/proc", "/run", "/sys"];
/// Nor these or a folder above them, which would replace the image's programs or the container's own files.
const NEVER_OVER: [&str; 11] = [
    "/bin",
    "/etc/group",
    "/etc/hosts",
    "/etc/passwd",
    "/etc/resolv.conf",
    "/home/agent",
    "/lib",
    "/sbin",
    "/usr/bin",
    "/usr/lib",
    "/usr/local/bin",
];
const MAX_MOUNTS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum MountError {
    #[error("{} cannot be mounted: {}", .0.display(), .1)]
    Unmountable(PathBuf, &'static str),
    #[error("it needs over {MAX_MOUNTS} mounts; grant a folder that holds several of them")]
    TooMany,
}

pub struct Mounts {
    /// The paths to mount, each with whether it is writable. A folder comes before what it holds.
    pub paths: BTreeMap<PathBuf, bool>,
    /// One sentence for each grant that is not mounted.
    pub left_out: Vec<String>,
}

impl Mounts {
    /// A grant that cannot be mounted is left out. An approved name that cannot is an error.
    pub fn of(confinement: &Confinement) -> Result<Self, MountError> {
        let reach = Reach::of(confinement);
        let (mut wanted, mut left_out) = (BTreeMap::new(), Vec::new());
        for granted in confinement.write.iter().chain(&confinement.readable) {
            let resolved =
                confinement.resolve_grant(granted).ok_or("a link that a sandbox can change leads there");
            match resolved.and_then(|path| check(&path).map(|()| path)) {
                Ok(path) if path.exists() && reach.can_read(&path) => {
                    wanted.insert(path.clone(), reach.can_write(&path));
                }
                Ok(_) => {}
                Err(why) => left_out.push(format!("{} is not mounted: {why}.", granted.display())),
            }
        }
        for name in confinement.approved.iter().filter(|name| name.path.exists()) {
            check(&name.path).map_err(|why| MountError::Unmountable(name.path.clone(), why))?;
            *wanted.entry(name.path.clone()).or_default() |= name.access != Access::Read;
        }
        let mut paths = BTreeMap::new();
        for (path, writable) in wanted {
            let inherited = path.ancestors().find_map(|folder| paths.get(folder).copied());
            if inherited.is_none_or(|inherited: bool| writable && !inherited) {
                paths.insert(path, writable);
            }
        }
        if paths.len() > MAX_MOUNTS {
            return Err(MountError::TooMany);
        }
        Ok(Self { paths, left_out })
    }

    /// Whether nothing of the host's can be mounted at this path.
    pub fn is_containers_own(path: &Path) -> bool {
        NEVER_INSIDE.iter().any(|own| path.starts_with(own))
            || NEVER_INSIDE.iter().chain(&NEVER_OVER).any(|own| Path::new(own).starts_with(path))
    }

    /// The confinement that these mounts amount to: all else of the host's is hidden.
    pub fn as_enforced(&self, mut asked: Confinement) -> Confinement {
        let with = |wanted| self.paths.iter().filter(move |(_, writable)| **writable == wanted);
        let paths = |writable| with(writable).map(|(path, _)| path.clone()).collect();
        asked.hidden.push("/".into());
        Confinement { write: paths(true), readable: paths(false), approved: Vec::new(), ..asked }
    }
}

fn check(path: &Path) -> Result<(), &'static str> {
    if Mounts::is_containers_own(path) {
        Err("the container needs its own")
    } else if path.exists() && !path.is_file() && !path.is_dir() {
        Err("it is neither a file nor a folder")
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ic_sandbox::Approved;

    use super::*;

    #[test]
    fn only_existing_unredirected_grants_are_mounted_and_each_once() {
        let folder = tempfile::tempdir().unwrap();
        let root = &folder.path().canonicalize().unwrap();
        for name in ["w/inner", "docs/out", "secret", "linked"] {
            std::fs::create_dir_all(root.join(name)).unwrap();
        }
        std::os::unix::fs::symlink(root.join("secret"), root.join("w/planted")).unwrap();
        std::os::unix::fs::symlink(root.join("linked"), root.join("users-link")).unwrap();
        let paths = |names: &[&str]| names.iter().map(|name| root.join(name)).collect();
        let mut confinement = Confinement {
            write: paths(&["w", "w/inner", "w/planted", "docs/out", "missing"]),
            readable: paths(&["docs", "w/inner", "users-link", "/", "/proc/1", "/usr"]),
            ..Confinement::default()
        };
        let mounts = Mounts::of(&confinement).unwrap();
        let expected = [("docs", false), ("docs/out", true), ("linked", false), ("w", true)];
        assert_eq!(mounts.paths, expected.map(|(name, writable)| (root.join(name), writable)).into());
        assert_eq!(mounts.left_out.len(), 4, "{:?}", mounts.left_out);

        let reach = Reach::of(&mounts.as_enforced(confinement.clone()));
        assert!(reach.can_write(&root.join("docs/out/a")) && reach.can_read(&root.join("docs/a")));
        assert!(!reach.can_write(&root.join("docs/a")) && !reach.can_read(&root.join("secret")));

        confinement.approved.push(Approved { path: "/etc/passwd".into(), access: Access::Read });
        assert!(Mounts::of(&confinement).is_err_and(|why| why.to_string().contains("needs its own")));
    }
}
