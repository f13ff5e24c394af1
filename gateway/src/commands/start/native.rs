//! The runtime that needs no Docker: the user's own copy of the agent, in the sandbox that `run` uses.

use anyhow::{Result, bail};
use tokio::sync::mpsc::Receiver;

use super::Job;
use crate::adapter::Adapter;
use crate::commands::confined::{Confined, Terminal};
use crate::commands::extras::Extras;
use crate::commands::signals::Caught;
use crate::confine;
use crate::loading::Loaded;
use crate::site::Site;

pub(super) async fn check(adapter: &Adapter, extras: &Extras, site: &Site, loaded: &Loaded) -> Result<()> {
    let variables = extras.variables(site);
    let path = variables.get("PATH").map(String::as_str).or(site.environment.get("PATH"));
    let command = std::slice::from_ref(&adapter.program);
    if let Err(reason) = confine::resolve_agent(site, &loaded.policy, &[], command, path).await {
        let how = adapter.install.as_ref().map(|how| format!(" ({})", ic_base::inert(how)));
        bail!("{reason}; install it{}, or use --runtime docker", how.unwrap_or_default());
    }
    Ok(())
}

pub(super) async fn run(job: &Job<'_>, signals: Receiver<Caught>) -> Result<i32> {
    let confined = Confined {
        gateway: job.gateway,
        name: &job.choice.adapter.name,
        budget: &job.args.budget,
        extras: &job.args.extras,
        private: job.private,
        // Agents file their history by folder, so a resumed one must start where it did before.
        cwd: &job.gateway.site.workspace,
        terminal: if job.mode.interactive { Terminal::Own } else { Terminal::OutputOnly },
    };
    let configure =
        |inside: &_, variables: &_| job.configure(inside, variables).map(|it| (it.command, it.variables));
    confined.run(configure, signals).await
}
