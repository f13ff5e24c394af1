//! Turns the path lists of a confinement into one level of access for each path.

mod resolve;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) use resolve::Link;

use crate::{Access, Approved, Confinement};
use resolve::resolve;

pub(super) const TMP: &str = "/tmp";
const MAX_PATHS: usize = 4096;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

impl Confinement {
    /// Where a granted path leads. `None` if it passes a link that some sandbox could have planted.
    pub fn resolve_grant(&self, path: &Path) -> Option<PathBuf> {
        resolve(path, self.trust_in_links()).ok().map(|(resolved, _)| resolved)
    }

    fn trust_in_links(&self) -> impl Fn(&Path) -> bool + use<> {
        let writable = self.write.iter().chain(&self.written_by_others);
        let writable: Vec<_> = writable.filter_map(|path| fs::canonicalize(path).ok()).collect();
        move |link| !writable.iter().any(|folder| link.starts_with(folder))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    Hidden,
    /// Hidden by Landlock alone, so that a name which the keeper creates there can be seen.
    Listed,
    Read,
    Write,
}

/// In the order in which rules on one path apply, so the last wins a tie.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RuleKind {
    Write,
    Readable,
    ReadOnly,
    Hidden,
    ApprovedParent,
    ApprovedRead,
    ApprovedFolder,
}

/// The access that was asked for at one path, and the access that Landlock gives there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct AccessLevels {
    pub(super) wanted: Level,
    /// What Landlock alone achieves: it cannot take anything back inside a writable folder.
    pub(super) landlock: Level,
}

impl AccessLevels {
    const OUTSIDE: Self = Self { wanted: Level::Read, landlock: Level::Read };

    fn then(self, kind: RuleKind) -> Self {
        let wanted = match (kind, self.wanted) {
            (RuleKind::Write | RuleKind::ApprovedFolder, _) => Level::Write,
            (RuleKind::Readable | RuleKind::ApprovedRead, Level::Hidden | Level::Listed) => Level::Read,
            (RuleKind::ReadOnly, Level::Write) => Level::Read,
            (RuleKind::Hidden, _) => Level::Hidden,
            (RuleKind::ApprovedParent, Level::Hidden) if self.landlock != Level::Write => Level::Listed,
            (_, unchanged) => unchanged,
        };
        Self { wanted, ..self }
    }
}

/// A path whose access differs from its parent's.
pub(super) struct Boundary {
    pub(super) path: PathBuf,
    pub(super) outside: AccessLevels,
    pub(super) inside: AccessLevels,
    /// `None` if the path is missing.
    pub(super) file_type: Option<fs::FileType>,
}

impl Boundary {
    pub(super) fn is_beyond_landlock(&self) -> bool {
        self.inside.landlock == Level::Write && self.inside.wanted != Level::Write
    }
}

/// What approvals let the keeper do to one path.
#[derive(Clone, Copy, Default)]
pub(super) struct Rights {
    pub(super) write: bool,
    pub(super) delete: bool,
}

#[derive(Default)]
pub(crate) struct AccessPlan {
    /// Sorted, so a folder comes before what is in it.
    pub(super) boundaries: Vec<Boundary>,
    /// The links that lead to granted paths.
    pub(super) links: Vec<Link>,
    pub(super) sockets: Vec<PathBuf>,
    /// The approvals to write or delete, which the keeper carries out.
    pub(super) approved: Vec<Approved>,
    /// Grants left out, because a link that cannot be trusted leads to them.
    pub(super) redirected: Vec<PathBuf>,
    /// Grants for writing left out, because nothing is there.
    pub(super) missing: Vec<PathBuf>,
    /// In the `namespaces` tier, the mask over the host's `/tmp` is writable.
    pub(super) has_own_tmp: bool,
    /// Every `hidden` and `read_only` path.
    barriers: Vec<PathBuf>,
    /// Every `readable` and approved path.
    granted: Vec<PathBuf>,
}

impl AccessPlan {
    pub(super) fn new(confinement: &Confinement) -> io::Result<Self> {
        check_paths(confinement)?;
        let mut plan = Self::default();
        let mut rules = plan.grants(confinement);
        rules.extend(plan.restrictions(confinement)?);
        rules.extend(plan.approvals(confinement));
        rules.push(("/dev".into(), RuleKind::Hidden));
        let has_terminal = confinement.keep_terminal || confinement.workstation.is_some();
        let devices = DEVICES.into_iter().chain(has_terminal.then_some("/dev/tty"));
        rules.extend(devices.map(|device| (device.into(), RuleKind::Write)));
        rules.sort();

        for same_path in rules.chunk_by(|a, b| a.0 == b.0) {
            let path = &same_path[0].0;
            let outside = plan.state(path);
            let mut inside = same_path.iter().fold(outside, |state, &(_, kind)| state.then(kind));
            if outside.landlock != Level::Write {
                inside.landlock = if inside.wanted == Level::Listed { Level::Hidden } else { inside.wanted };
            }
            if inside != outside {
                let file_type = fs::symlink_metadata(path).ok().map(|metadata| metadata.file_type());
                plan.boundaries.push(Boundary { path: path.clone(), outside, inside, file_type });
            }
        }
        let is_masked = |at: &Boundary| {
            at.path == Path::new(TMP) && at.inside.wanted == Level::Hidden && at.file_type.is_some()
        };
        plan.has_own_tmp = confinement.workstation.is_some() && plan.boundaries.iter().any(is_masked);
        Ok(plan)
    }

    fn grants(&mut self, confinement: &Confinement) -> Vec<(PathBuf, RuleKind)> {
        let trusted = confinement.trust_in_links();
        let mut existing = |paths: &[PathBuf]| {
            let mut found = Vec::new();
            for path in paths {
                match resolve(path, &trusted) {
                    Ok((resolved, links)) if resolved.exists() => {
                        self.links.extend(links);
                        found.push(resolved);
                    }
                    Ok(_) => {}
                    Err(_) => self.redirected.push(path.clone()),
                }
            }
            found
        };
        let (write, readable) = (existing(&confinement.write), existing(&confinement.readable));
        self.sockets = existing(&confinement.unix_sockets);
        self.granted =
            readable.iter().chain(confinement.approved.iter().map(|it| &it.path)).cloned().collect();
        self.missing = confinement.write.iter().filter(|path| !path.exists()).cloned().collect();
        let readable =
            readable.into_iter().chain(self.sockets.clone()).map(|path| (path, RuleKind::Readable));
        write.into_iter().map(|path| (path, RuleKind::Write)).chain(readable).collect()
    }

    /// Any link is followed here, since a redirected restriction grants nothing.
    fn restrictions(&mut self, confinement: &Confinement) -> io::Result<Vec<(PathBuf, RuleKind)>> {
        let mut rules = Vec::new();
        for (paths, kind) in
            [(&confinement.read_only, RuleKind::ReadOnly), (&confinement.hidden, RuleKind::Hidden)]
        {
            for (path, _) in paths.iter().filter_map(|path| resolve(path, |_| true).ok()) {
                if kind == RuleKind::Hidden && path == Path::new("/") {
                    // Nothing can be mounted over the root, so what is in it is hidden instead.
                    let entries = fs::read_dir("/")?.flatten().map(|entry| entry.path());
                    let entries = entries.filter(|path| !path.is_symlink() && path != Path::new("/proc"));
                    rules.extend(entries.map(|path| (path, kind)));
                } else {
                    rules.push((path, kind));
                }
            }
        }
        self.barriers = rules.iter().map(|(path, _)| path.clone()).collect();
        Ok(rules)
    }

    fn approvals(&mut self, confinement: &Confinement) -> Vec<(PathBuf, RuleKind)> {
        let mut rules = Vec::new();
        for &Approved { ref path, access } in &confinement.approved {
            // A link may itself be deleted or moved, so only the way to it must be free of links.
            let (way, name) = match (access, path.parent(), path.file_name()) {
                (Access::Delete, Some(parent), Some(name)) => (parent, Some(name)),
                _ => (path.as_path(), None),
            };
            let Ok((mut path, _)) = resolve(way, |_| false) else {
                self.redirected.push(path.clone());
                continue;
            };
            path.extend(name);
            if path.exists() && !path.is_symlink() {
                let whole = access == Access::Write && path.is_dir();
                rules.push((
                    path.clone(),
                    if whole { RuleKind::ApprovedFolder } else { RuleKind::ApprovedRead },
                ));
            }
            if access != Access::Read {
                let parent = path.ancestors().skip(1).find(|folder| folder.exists());
                rules.extend(parent.map(|parent| (parent.to_owned(), RuleKind::ApprovedParent)));
                self.approved.push(Approved { path, access });
            }
        }
        rules
    }

    /// The access at a resolved path.
    pub(super) fn state(&self, path: &Path) -> AccessLevels {
        let place = |path| self.boundaries.binary_search_by_key(&path, |boundary| &*boundary.path).ok();
        path.ancestors()
            .find_map(place)
            .map_or(AccessLevels::OUTSIDE, |nearest| self.boundaries[nearest].inside)
    }

    /// The access to a file that the keeper is about to open. Its file system may ignore letter case, so a
    /// restriction applies under any spelling.
    pub(super) fn level_in_any_case(&self, path: &Path) -> Level {
        let state = self.state(path);
        if state.wanted != Level::Write {
            return state.wanted;
        }
        let bytes = path.as_os_str().as_encoded_bytes();
        let resembles = |at: &&Boundary| {
            let name = at.path.as_os_str().as_encoded_bytes();
            let Some((start, rest)) = bytes.split_at_checked(name.len()) else { return false };
            start.eq_ignore_ascii_case(name) && start != name && matches!(rest.first(), None | Some(b'/'))
        };
        self.beyond_landlock().find(resembles).map_or(Level::Write, |at| at.inside.wanted)
    }

    /// The entries of the host's `/tmp` that lead to a grant. They stay in sight in the sandbox's own `/tmp`.
    pub(super) fn kept_in_tmp(&self) -> impl Iterator<Item = &Path> {
        let paths = self.boundaries.iter().filter(|_| self.has_own_tmp).flat_map(|at| at.path.ancestors());
        paths.filter(|path| path.parent() == Some(Path::new(TMP)))
    }

    /// Whether the path is in a folder that the `namespaces` tier makes for the sandbox alone.
    pub(super) fn is_in_own_folder(&self, path: &Path) -> bool {
        path.starts_with("/dev/shm")
            || self.has_own_tmp
                && path.starts_with(TMP)
                && !self.kept_in_tmp().any(|kept| path.starts_with(kept))
    }

    /// The restrictions that lie in a writable folder.
    pub(super) fn beyond_landlock(&self) -> impl Iterator<Item = &Boundary> {
        self.boundaries.iter().filter(|at| at.is_beyond_landlock())
    }

    /// Whether a grant opens this path, and not merely the absence of a restriction.
    pub(super) fn is_granted(&self, path: &Path) -> bool {
        self.state(path).landlock == Level::Write
            || self.granted.iter().any(|granted| path.starts_with(granted))
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.state(path).wanted == Level::Write
    }

    /// Whether the grants alone let this name be made and removed.
    pub(super) fn is_replaceable(&self, path: &Path) -> bool {
        self.is_writable(path) && path.parent().is_some_and(|parent| self.is_writable(parent))
    }

    /// Whether moving this folder would carry a restricted path away from its restriction.
    pub(super) fn holds_barrier(&self, path: &Path) -> bool {
        self.barriers.iter().any(|barrier| barrier != path && barrier.starts_with(path))
    }

    /// Whether a file system that ignores letter case might take this path for a restricted one.
    pub(super) fn resembles_barrier(&self, path: &Path) -> bool {
        let fold = |path: &Path| PathBuf::from(path.to_string_lossy().to_uppercase().to_lowercase());
        let related = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
        let folded = fold(path);
        self.barriers.iter().any(|barrier| !related(barrier, path) && related(&fold(barrier), &folded))
    }

    pub(super) fn rights(&self, path: &Path) -> Rights {
        let mut rights = Rights::default();
        for approved in self.approved.iter().filter(|approved| path.starts_with(&approved.path)) {
            let mut between = path.ancestors().take_while(|&step| step != approved.path);
            if !between.any(|step| self.barriers.iter().any(|barrier| barrier == step)) {
                rights.write |= approved.access == Access::Write;
                rights.delete |= approved.access == Access::Delete || path != approved.path;
            }
        }
        rights
    }
}

fn check_paths(confinement: &Confinement) -> io::Result<()> {
    let Confinement { write, read_only, hidden, readable, written_by_others, unix_sockets, .. } = confinement;
    let lists = [write, read_only, hidden, readable, written_by_others, unix_sockets];
    let mut paths = lists.into_iter().flatten().chain(confinement.approved.iter().map(|name| &name.path));
    if paths.clone().count() > MAX_PATHS {
        return Err(io::Error::other(format!("a sandbox takes at most {MAX_PATHS} paths")));
    }
    match paths.find(|path| !path.is_absolute()) {
        Some(path) => Err(io::Error::other(format!("the sandbox path `{}` is not absolute", path.display()))),
        None => Ok(()),
    }
}
