//! Says where a tier falls short of one confinement.

use std::io;
use std::path::PathBuf;

use super::filter::FilterOptions;
use super::plan::{AccessPlan, Boundary, Level};
use super::ruleset::{ABI_MOVE, ABI_SIGNALS};
use crate::{Gap, GapPaths, Tier};

/// Fails if Landlock alone would leave one of these paths writable.
pub(super) fn check_can_hide(plan: &AccessPlan, must_hide: &[PathBuf]) -> io::Result<()> {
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

pub(super) fn describe(plan: &AccessPlan, filter: FilterOptions, has_keeper: bool) -> Vec<Gap> {
    let landlock = filter.tier == Tier::Landlock;
    let nested = filter.needs_keeper() && !has_keeper;
    let general = [
        (landlock, Gap::HiddenNamesVisible),
        (landlock, Gap::CommandLinesVisible),
        (landlock, Gap::NetworkNeedsProxy),
        (landlock && !filter.is_workstation, Gap::SharedResourcesRefused),
        (landlock && filter.is_workstation, Gap::NoPrivateTmp),
        (filter.abi < ABI_MOVE, Gap::HardLinksRefused),
        (filter.keep_terminal, Gap::TerminalShared),
        (nested && landlock, Gap::NestedWithoutNetwork),
        (nested && landlock && filter.abi < ABI_SIGNALS, Gap::NestedWithoutSignalLimits),
        (nested && !landlock, Gap::NestedWithoutMoves),
    ];
    let mut gaps: Vec<_> = general.into_iter().filter_map(|(applies, gap)| applies.then_some(gap)).collect();
    gaps.extend(GapPaths::new(plan.redirected.iter()).map(Gap::BehindUntrustedLink));
    let missing = plan.missing.iter().filter(|path| !plan.is_writable(path));
    gaps.extend(GapPaths::new(missing).map(Gap::MissingWriteGrant));

    let mut add = |gap: fn(GapPaths) -> Gap, applies: &dyn Fn(&Boundary) -> bool| {
        let mut found: Vec<_> = plan.boundaries.iter().filter(|at| applies(at)).collect();
        // Only the first few are named, and those that exist matter most.
        found.sort_by_key(|at| at.file_type.is_none());
        gaps.extend(GapPaths::new(found.iter().map(|at| &at.path)).map(gap));
    };
    let beyond_landlock = |at: &Boundary| at.is_beyond_landlock() && !filter.guards_files;
    if landlock {
        add(Gap::NotHidden, &|at| beyond_landlock(at) && at.inside.wanted == Level::Hidden);
        add(Gap::NotReadOnly, &|at| beyond_landlock(at) && at.inside.wanted == Level::Read);
    } else {
        add(Gap::MissingRestriction, &|at| {
            beyond_landlock(at) && at.file_type.is_none() && at.outside.wanted != Level::Hidden
        });
        add(Gap::ProtectedUntilReplaced, &|at| beyond_landlock(at) && at.file_type.is_some());
        add(Gap::NamesVisibleBesideApproved, &|at| at.inside.wanted == Level::Listed);
    }
    gaps
}
