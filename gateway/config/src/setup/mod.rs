//! Puts the gateway in front of the servers that installed clients already have, and takes it out again.
//!
//! [`plan`] only reads. Nothing here prompts or prints: a [`Plan`] is shown through `Display` or `Serialize`.

mod clients;
mod docker_run;
mod edit;
mod folders;
mod gateway_entry;
mod journal;
mod keys;
mod plan;
mod planner;
mod proposals;
mod returning;
mod reversal;

pub use self::clients::ClientKind;
pub use self::journal::{Restored, Undone, undo};
pub use self::keys::{save_keys, save_registries};
pub use self::plan::{FilePlan, Kept, Moved, Plan};
use crate::{Home, LoadContext, Problem};

/// What setup would do to the files of `clients`. Project files are looked for in `context.workspace`.
pub fn plan(home: &Home, context: &LoadContext<'_>, clients: &[ClientKind]) -> Result<Plan, Problem> {
    plan_with(home, context, clients, Containers::AsWritten)
}

/// What becomes of an entry that calls `docker run`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Containers {
    /// It runs unconfined, as it did.
    AsWritten,
    /// It becomes an `image` entry, if it can.
    AsImages,
}

/// As [`plan`], with a choice about containers.
pub fn plan_with(
    home: &Home,
    context: &LoadContext<'_>,
    clients: &[ClientKind],
    containers: Containers,
) -> Result<Plan, Problem> {
    let mut taken = journal::entry_names(home)?;
    let mut plan = Plan::default();
    for location in clients.iter().flat_map(|client| client.locations(context)) {
        match planner::plan_file(home, context, &location, &taken, containers) {
            Ok(None) => {}
            Ok(Some(file)) => {
                taken.extend(file.entry_name.clone().map(|name| (location, name)));
                plan.files.push(file);
            }
            Err(problem) => plan.problems.push(problem),
        }
    }
    Ok(plan)
}
