//! Says where a tier falls short of one confinement.

use std::io;
use std::path::{Path, PathBuf};

use super::filter::Shape;
use super::plan::{Boundary, Level, Plan};
use super::ruleset::{ABI_MOVE, ABI_SIGNALS, ABI_UNIX};
use crate::Tier;

/// How many paths one gap names before it only counts.
const MAX_NAMED: usize = 8;

/// Fails if Landlock alone would leave one of these paths writable.
pub(super) fn refuse_exposure(plan: &Plan, must_hide: &[PathBuf]) -> io::Result<()> {
    for path in must_hide {
        let path = path.canonicalize().unwrap_or_else(|_| path.clone());
        let writable = path.ancestors().take_while(|folder| plan.state(folder).landlock == Level::Write);
        if let Some(folder) = writable.last() {
            return Err(io::Error::other(format!(
                "the landlock tier cannot hide {} inside the writable folder {} (grant a narrower folder, or move it out)",
                path.display(),
                folder.display()
            )));
        }
    }
    Ok(())
}

pub(super) fn describe(plan: &Plan, shape: Shape, has_keeper: bool) -> Vec<String> {
    let landlock = shape.tier == Tier::Landlock;
    let nested = shape.needs_keeper() && !has_keeper;
    let general = [
        (landlock, "names, sizes and times inside hidden folders can be seen, but not contents"),
        (landlock, "other processes' command lines can be read"),
        (landlock, "a program that ignores proxy variables has no network"),
        (
            landlock,
            "listening sockets, new terminals, /dev/shm and System V IPC are refused, as they cannot be made private",
        ),
        (!landlock && shape.abi < ABI_UNIX, "listening on a Unix socket is refused below Landlock ABI 9"),
        (shape.abi < ABI_MOVE, "hard links between folders are refused at Landlock ABI 1"),
        (shape.keep_terminal, "the terminal is shared, so what is typed there can be read"),
        (
            nested && landlock,
            "inside another sandbox there is no network, and only that sandbox limits changes to modes, owners, times and priorities",
        ),
        (nested && landlock && shape.abi < ABI_SIGNALS, "only the outer sandbox limits signals"),
        (
            nested && !landlock,
            "inside another sandbox, files cannot be moved between separately granted folders",
        ),
    ];
    let mut gaps: Vec<String> = general.iter().filter(|gap| gap.0).map(|gap| gap.1.to_owned()).collect();
    gaps.extend(naming(
        "not granted, because a link that a sandbox could have planted leads there",
        plan.redirected.iter().map(|path| path.as_path()),
    ));
    gaps.extend(naming(
        "not writable, because missing at the start",
        plan.missing.iter().filter(|path| !plan.is_writable(path)).map(|path| path.as_path()),
    ));

    let mut add = |what: &str, applies: &dyn Fn(&Boundary) -> bool| {
        let mut found: Vec<_> = plan.boundaries.iter().filter(|at| applies(at)).collect();
        // Only the first few are named, and those that exist matter most.
        found.sort_by_key(|at| at.file_type.is_none());
        gaps.extend(naming(what, found.iter().map(|at| at.path.as_path())));
    };
    let beyond_landlock = |at: &Boundary| at.is_beyond_landlock() && !shape.guards_files;
    if landlock {
        add("cannot be hidden inside a writable folder", &|at| {
            beyond_landlock(at) && at.inside.wanted == Level::Hidden
        });
        add("cannot be kept read-only inside a writable folder", &|at| {
            beyond_landlock(at) && at.inside.wanted == Level::Read
        });
    } else {
        add("not protected, because missing from a writable folder", &|at| {
            beyond_landlock(at) && at.file_type.is_none() && at.outside.wanted != Level::Hidden
        });
        add("protected only until something outside replaces it", &|at| {
            beyond_landlock(at) && at.file_type.is_some()
        });
        add("names, but not contents, can be seen beside an approved name in", &|at| {
            at.inside.wanted == Level::Listed
        });
    }
    gaps
}

fn naming<'a>(what: &str, mut paths: impl Iterator<Item = &'a Path>) -> Option<String> {
    let named: Vec<_> =
        paths.by_ref().take(MAX_NAMED).map(|path| format!("{:.512}", path.to_string_lossy())).collect();
    let more = match paths.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    (!named.is_empty()).then(|| format!("{what}: {}{more}", named.join(", ")))
}
