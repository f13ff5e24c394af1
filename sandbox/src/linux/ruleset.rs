//! The Landlock layer. Landlock can only grant, so "all but this" becomes a rule for each sibling.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope, make_bitflags,
};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::io::Errno;

use super::plan::{AccessPlan, Level, TMP};
use super::{Context, handle_path, pin, sys};
use crate::Tier;

/// The first ABI that lets a file move between folders.
pub(super) const ABI_MOVE: u8 = 2;
/// The first ABI that judges truncation.
pub(super) const ABI_TRUNCATE: u8 = 3;
/// The first ABI that keeps signals inside the sandbox.
pub(super) const ABI_SIGNALS: u8 = 6;
/// The first ABI that judges connections to Unix sockets by path.
pub(super) const ABI_UNIX: u8 = 9;
const ABI_NEWEST: u8 = 10;

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | Execute});
/// Not granted even in a writable folder. Sockets that the sandbox itself made need no right.
const WITHHELD: BitFlags<AccessFs> = make_bitflags!(AccessFs::{MakeChar | MakeBlock | ResolveUnix});

/// The newest ABI that both the kernel and the cap allow.
pub(super) fn usable_abi(cap: Option<u8>) -> io::Result<u8> {
    let kernel = sys::landlock_abi().context(
        "Landlock is not available (use Linux 5.14 or newer, with `landlock` in the `lsm=` boot parameter)",
    )?;
    match u8::try_from(kernel).unwrap_or(u8::MAX).min(cap.unwrap_or(u8::MAX)).min(ABI_NEWEST) {
        0 => Err(io::Error::other("Landlock is required, but its ABI is capped at 0")),
        abi => Ok(abi),
    }
}

/// Confines this process and all that it starts.
pub(super) fn enforce(plan: &AccessPlan, tier: Tier, abi: u8) -> io::Result<()> {
    let mut rules = LandlockRules::new(plan, abi).map_err(io::Error::other)?;
    let root = Path::new("/");
    let write = AccessFs::from_all(rules.abi) & !WITHHELD;
    // Landlock's right to list a folder covers all beneath it. The folders above a hidden one must be listable,
    // so listing is granted everywhere.
    rules.grant(root, AccessFs::ReadDir.into())?;
    rules.grant_reading(root)?;
    for boundary in plan.boundaries.iter().filter(|at| at.inside.landlock != at.outside.landlock) {
        match boundary.inside.landlock {
            Level::Write => rules.grant(&boundary.path, write)?,
            Level::Read => rules.grant_reading(&boundary.path)?,
            Level::Hidden | Level::Listed => {}
        }
    }
    for socket in &plan.sockets {
        rules.grant(socket, AccessFs::ResolveUnix.into())?;
    }
    if tier == Tier::Namespaces {
        for private in ["/dev/shm", "/dev/pts"].into_iter().chain(plan.has_own_tmp.then_some(TMP)) {
            rules.grant(Path::new(private), write)?;
        }
    }
    for stream in [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()] {
        rules.grant_reopening(stream);
    }
    match rules.ruleset.restrict_self().map_err(io::Error::other)?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        weaker => Err(io::Error::other(format!("the rules are {weaker:?}"))),
    }
}

/// From now on this thread can make a socket's file only beneath `folder`.
pub(super) fn keep_sockets_in(folder: impl AsFd) -> io::Result<()> {
    let restrict = || {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let ruleset = ruleset.handle_access(AccessFs::MakeSock)?.create()?;
        ruleset.add_rule(PathBeneath::new(folder, AccessFs::MakeSock))?.restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}

struct LandlockRules<'a> {
    ruleset: RulesetCreated,
    abi: ABI,
    /// The hidden paths. Reading is granted on everything beside them.
    holes: Vec<&'a Path>,
}

impl<'a> LandlockRules<'a> {
    fn new(plan: &'a AccessPlan, number: u8) -> Result<Self, landlock::RulesetError> {
        let abi = ABI::from(i32::from(number));
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(abi))?;
        if number >= ABI_SIGNALS {
            ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
        }
        let hidden = plan.boundaries.iter().filter(|boundary| boundary.inside.landlock == Level::Hidden);
        Ok(Self { ruleset: ruleset.create()?, abi, holes: hidden.map(|hole| hole.path.as_path()).collect() })
    }

    fn grant_reading(&mut self, path: &Path) -> io::Result<()> {
        if self.holes.contains(&path) {
            return Ok(());
        }
        if !self.holes.iter().any(|hole| hole.starts_with(path)) || !path.is_dir() {
            return self.grant(path, READ);
        }
        fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .try_for_each(|entry| self.grant_reading(&entry.path()))
    }

    fn grant(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        match pin(path) {
            Ok(file) => self.add(file.as_fd(), access),
            // A link needs no rule, and one on it would land on its target.
            Err(
                Errno::LOOP | Errno::NOENT | Errno::ACCESS | Errno::NOTDIR | Errno::NOTCONN | Errno::STALE,
            ) => Ok(()),
            Err(error) => Err(error.into()),
        }
        .context(path.display())
    }

    /// Lets the program open a standard stream again by a name such as `/dev/stdout`, with the access it already
    /// has.
    fn grant_reopening(&mut self, stream: BorrowedFd) {
        let access = match fcntl_getfl(stream).map(|flags| flags & OFlags::RWMODE) {
            Ok(OFlags::WRONLY) => make_bitflags!(AccessFs::{WriteFile | Truncate}),
            Ok(OFlags::RDWR) => make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | IoctlDev}),
            _ => AccessFs::ReadFile.into(),
        };
        // Pipes and sockets take no rule, and need none.
        if !handle_path(stream).is_dir() {
            let _ = self.add(stream, access);
        }
    }

    fn add(&mut self, file: BorrowedFd, access: BitFlags<AccessFs>) -> io::Result<()> {
        let is_folder = FileType::from_raw_mode(fstat(file)?.st_mode).is_dir();
        let access =
            access & if is_folder { AccessFs::from_all(self.abi) } else { AccessFs::from_file(self.abi) };
        if !access.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(file, access)).map_err(io::Error::other)?;
        }
        Ok(())
    }
}
