//! Gives up capabilities and lowers resource limits.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs};

use crate::Limits;

/// The capabilities that root keeps, so that it can work in a granted folder that another user owns. Landlock and
/// the mounts still apply to them.
const OWNER: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::FOWNER).union(CapabilitySet::CHOWN);

pub(super) fn drop_for_program() -> io::Result<()> {
    // Without this, root would regain every capability at the next `exec`.
    set_no_new_privs(true)?;
    keep_only(OWNER)
}

/// The keeper changes files on the program's behalf, so it must have no more power over them.
pub(super) fn drop_for_keeper() -> io::Result<()> {
    keep_only(OWNER | CapabilitySet::SYS_PTRACE)
}

fn keep_only(wanted: CapabilitySet) -> io::Result<()> {
    let kept = capabilities(None)?.permitted & wanted;
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?)
}

pub(super) fn lower_limits(limits: &Limits) -> io::Result<()> {
    for (resource, limit) in [
        (Resource::Core, Some(0)),
        (Resource::Nofile, limits.open_files),
        (Resource::Nproc, limits.processes),
        (Resource::Data, limits.memory_bytes),
        (Resource::Fsize, limits.file_bytes),
        (Resource::Cpu, limits.cpu_seconds),
    ] {
        let Some(limit) = limit else { continue };
        let lower = |old: Option<u64>| Some(old.map_or(limit, |old| old.min(limit)));
        let old = getrlimit(resource);
        setrlimit(resource, Rlimit { current: lower(old.current), maximum: lower(old.maximum) })?;
    }
    Ok(())
}

/// Raises the limit on open files for our own processes, whose tables are bounded but may pass the usual limit.
pub(super) fn allow_many_files() -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// Raises the limit for one step only, so that a program started afterwards inherits the usual limit.
pub(super) fn with_many_files<T>(step: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let usual = getrlimit(Resource::Nofile);
    allow_many_files()?;
    let outcome = step();
    setrlimit(Resource::Nofile, usual)?;
    outcome
}
