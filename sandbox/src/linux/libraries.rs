//! Finds the shared libraries that this executable needs, so that it can be run in any container image.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::Context;

pub struct SharedLibraries {
    pub loader: PathBuf,
    /// The name by which each library is asked for, and its file.
    pub libraries: Vec<(String, PathBuf)>,
}

impl SharedLibraries {
    /// `executable` is the path of the running program. Returns `None` if that is linked statically.
    ///
    /// It blocks while the loader runs.
    pub fn of_this_program(executable: &Path) -> io::Result<Option<Self>> {
        let maps = fs::read("/proc/self/maps").context("cannot read /proc/self/maps")?;
        let Some(loader) = loader_in(&String::from_utf8_lossy(&maps)) else { return Ok(None) };
        // A mapped file's name need not be the one by which it is asked for, so the loader is asked for both.
        let mut list = Command::new(&loader);
        list.arg("--list").arg(executable).env_remove("LD_PRELOAD");
        let listed = list.output().context(format_args!("cannot run {}", loader.display()))?;
        if !listed.status.success() {
            return Err(io::Error::other(format!("cannot list the libraries of {}", executable.display())));
        }
        let listed = String::from_utf8_lossy(&listed.stdout);
        let libraries = libraries_in(&listed).map(|(name, path)| (name.into(), path.into())).collect();
        Ok(Some(Self { loader, libraries }))
    }
}

fn loader_in(maps: &str) -> Option<PathBuf> {
    // An upgrade leaves the old file mapped, and a new one under its name.
    let paths = maps.lines().filter_map(|line| Some(line[line.find('/')?..].trim_end_matches(" (deleted)")));
    let is_loader = |path: &&str| {
        path.rsplit('/').next().is_some_and(|name| name.starts_with("ld-") && name.contains(".so"))
    };
    paths.into_iter().find(is_loader).map(PathBuf::from)
}

/// Lines such as `libc.so.6 => /lib/libc.so.6 (0x7f00)`.
fn libraries_in(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.lines().filter_map(|line| {
        let (name, rest) = line.trim().split_once(" => ")?;
        Some((name, rest.rsplit_once(" (")?.0))
            .filter(|(name, path)| !name.contains('/') && path.starts_with('/'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_and_libraries_are_found_under_any_name() {
        let program =
            "5500-5600 r-xp 0 08:01 7 /home/a b/ld-tools/ic-gateway\n7f00-7f01 rw-p 0 00:00 0 [heap]\n";
        assert_eq!(loader_in(program), None);
        let maps = format!("{program}7f02-7f03 r-xp 0 08:01 9 /lib/ld-2.31.so (deleted)\n");
        assert_eq!(loader_in(&maps), Some("/lib/ld-2.31.so".into()));

        let list = "\tlinux-vdso.so.1 (0x1)\n\tlibc.so.6 => /my libs/libc.so.6 (0x2)\n\
                    \t/lib64/ld-linux-x86-64.so.2 => /lib/ld-2.31.so (0x3)\n";
        assert_eq!(libraries_in(list).collect::<Vec<_>>(), [("libc.so.6", "/my libs/libc.so.6")]);
    }
}
