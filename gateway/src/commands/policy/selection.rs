//! The servers that a command is to look at. A check of one that does not exist would pass, and prove nothing.

use std::collections::BTreeSet;

use anyhow::Result;
use ic_authoring::Offline;
use ic_base::nearest;
use ic_policy::ServerRequest;
use ic_policy::analysis::{Invariant, Scope, Server, ServerNames};
use ic_session::usage;

/// The gateway's own server, which no config lists.
const BUILT_IN: &str = "proxy";

#[derive(Clone, Default, clap::Args)]
pub(super) struct Servers {
    /// Look only at this server; repeatable [default: every server, named or not]
    #[arg(long = "server", value_name = "NAME")]
    only: Vec<String>,
}

impl Servers {
    /// The servers that `current` configures, with their tools where the lock file has them.
    pub(super) fn scope(
        self,
        current: &Offline,
        earlier: Option<&Offline>,
        more: &[Invariant],
    ) -> Result<Scope> {
        let sides: Vec<_> = earlier.into_iter().chain([current]).collect();
        let named = ServerNames::of(&sides.iter().map(|side| &**side.policy()).collect::<Vec<_>>(), more);
        let mut known: BTreeSet<_> = sides.iter().flat_map(|side| configured(side)).collect();
        let has_config = !known.is_empty();
        known.insert(BUILT_IN);
        if !has_config {
            known.extend(named.exact());
            known.extend(current.policy().pack_names().iter().copied());
        }
        let is_known = |name: &str| known.contains(name) || (!has_config && named.include(name));
        if let Some(name) = self.only.iter().find(|name| !is_known(name)) {
            let cause =
                if has_config { "the config has no server" } else { "no policy or pack names a server" };
            let fix = match nearest(name, known.iter().copied()) {
                Some(close) => format!("did you mean `{close}`?"),
                None if has_config => {
                    format!("use one of {}", Vec::from_iter(known.iter().copied()).join(", "))
                }
                None => "pass the --config that has it".into(),
            };
            return Err(usage(format!("--server: {cause} {name:?}; {fix}")));
        }
        let server = |name: &str| Server { facts: current.facts(name), tools: current.tools(name) };
        Ok(Scope { servers: configured(current).map(server).collect(), only: self.only })
    }
}

fn configured(offline: &Offline) -> impl Iterator<Item = &str> {
    offline.configuration.servers.iter().map(|server| server.name.as_str())
}

/// What is wrong with a call to a server or tool that nothing knows, if its name is nearly that of one that is known.
pub(super) fn misspelling(offline: &Offline, call: &ServerRequest) -> Option<String> {
    let (named, server) = (ServerNames::of(&[offline.policy()], &[]), call.server.as_str());
    let known: BTreeSet<_> = configured(offline).chain(named.exact()).collect();
    if !known.contains(server) && !named.include(server) && !offline.policy().pack_names().contains(&server) {
        return Some(format!(
            "nothing names a server {server:?}; did you mean `{}`?",
            nearest(server, known)?
        ));
    }
    let tools = offline.tools(server).filter(|_| call.is_tool_call())?;
    let close = nearest(&call.name, tools.iter().map(|tool| tool.name.as_str()))?;
    let is_pinned = tools.iter().any(|tool| tool.name == call.name);
    (!is_pinned).then(|| format!("the lock file has no tool {:?}; did you mean `{close}`?", call.name))
}
