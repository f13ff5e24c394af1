//! What a change opens beyond the verdicts: in the sandboxes, the server list and the lock file.

use std::path::{Path, PathBuf};

use ic_config::{Network, SandboxConfig, ServerConfig, Transport};
use ic_guarded::{HostExecuted, is_env_file};
use ic_policy::analysis::{Scope, distinct_servers};
use ic_policy::{Grant, SystemResolver};
use ic_session::ChangeKind;
use serde::Serialize;

use crate::offline::Offline;

/// It quotes no variable, header or argument, since those may hold a secret.
#[derive(Serialize)]
pub struct Opening {
    pub server: String,
    pub reason: String,
}

pub fn openings(old: &Offline, new: &Offline, scope: &Scope) -> Vec<Opening> {
    let mut found = Vec::new();
    let mut add = |server: &str, reasons: Vec<String>| {
        found.extend(reasons.into_iter().map(|reason| Opening { server: server.into(), reason }));
    };
    let policies = [old, new].map(|side| side.policy().clone());
    for server in distinct_servers(&policies, scope, &SystemResolver).unwrap_or_default() {
        let name = &server.facts.name;
        let will_run = scope.servers.is_empty() || entry(new, name).is_some();
        if server.facts.local && will_run {
            add(name, new_grants(old, new, name));
        }
    }
    let moved = Moved::between(old, new);
    let host_executed = HostExecuted::new(new.policy().workspace());
    for server in
        new.configuration.servers.iter().filter(|it| scope.only.is_empty() || scope.only.contains(&it.name))
    {
        let name = &server.name;
        match entry(old, name) {
            Some(before) => add(
                name,
                [in_entry(before, server, &moved, &host_executed), in_lock(old, new, name)].concat(),
            ),
            None => add(name, vec!["it is new in the server list".into()]),
        }
    }
    found
}

fn entry<'a>(offline: &'a Offline, name: &str) -> Option<&'a ServerConfig> {
    offline.configuration.servers.iter().find(|server| server.name == name)
}

/// An allow rule's `within` opens its whole folder to the server's process, however few calls the rule allows.
fn new_grants(old: &Offline, new: &Offline, server: &str) -> Vec<String> {
    let before = old.rules(server).grants();
    let was_open = |grant: &Grant| {
        grant.path.starts_with(new.policy().workspace())
            || before.iter().any(|it| grant.path.starts_with(&it.path) && (it.write || !grant.write))
    };
    let describe = |grant: Grant| {
        format!(
            "a rule lets its sandbox {} {}",
            if grant.write { "write" } else { "read" },
            grant.path.display()
        )
    };
    new.rules(server).grants().into_iter().filter(|grant| !was_open(grant)).map(describe).collect()
}

fn in_entry(
    old: &ServerConfig,
    new: &ServerConfig,
    moved: &Moved,
    host_executed: &HostExecuted,
) -> Vec<String> {
    let mut transport = old.transport.clone();
    if let Transport::Stdio { cwd: Some(cwd), .. } = &mut transport {
        *cwd = moved.apply(cwd);
    }
    let is_same_program = [&old.transport, &transport].contains(&&new.transport) && old.image == new.image;
    let flags = [
        (!is_same_program, "its command, variables, image, URL or headers changed"),
        (old.oauth != new.oauth, "its `oauth` changed"),
        (old.pack != new.pack, "its `pack` changed, and with it the roles of its arguments"),
        (!old.trust_hints && new.trust_hints, "its hints are now trusted"),
        (
            old.include_tools.is_some() && new.include_tools.is_none(),
            "its tools are no longer limited to a list",
        ),
        (old.sandbox.is_some() && new.sandbox.is_none(), "it is no longer sandboxed"),
    ];
    let mut reasons: Vec<_> =
        flags.into_iter().filter(|(holds, _)| *holds).map(|(_, reason)| reason.into()).collect();
    if let Some((before, after)) = old.include_tools.as_ref().zip(new.include_tools.as_ref()) {
        reasons.extend(only_in(after, before).map(|tool| format!("the tool `{tool}` is now included")));
    }
    let excluded = only_in(&old.exclude_tools, &new.exclude_tools);
    reasons.extend(excluded.map(|tool| format!("the tool `{tool}` is no longer excluded")));
    for (variable, before) in &old.secrets {
        match new.secrets.get(variable) {
            Some(after) => {
                reasons.extend(only_in(after, before).map(|host| format!("{variable} is now sent to {host}")))
            }
            None => reasons.push(format!("{variable} is no longer in its `secrets`")),
        }
    }
    for (variable, hosts) in new.secrets.iter().filter(|(variable, _)| !old.secrets.contains_key(*variable)) {
        reasons.extend(hosts.iter().map(|host| format!("it may now reach {host}, with {variable}")));
    }
    let unswapped = only_in(&new.unswapped, &old.unswapped);
    reasons.extend(unswapped.map(|variable| format!("its `secrets` now gives it the real {variable}")));
    if let Some((before, after)) = old.sandbox.as_ref().zip(new.sandbox.as_ref()) {
        reasons.extend(in_sandbox(before, after, moved, host_executed));
    }
    reasons
}

fn in_sandbox(
    old: &SandboxConfig,
    new: &SandboxConfig,
    moved: &Moved,
    host_executed: &HostExecuted,
) -> Vec<String> {
    let mut reasons = Vec::new();
    let readable = [&old.allow_read[..], &old.allow_write].concat();
    for (access, before, after) in
        [("write", &old.allow_write, &new.allow_write), ("read", &readable, &new.allow_read)]
    {
        let was_open = |path: &Path| {
            // Naming such a file lifts its guard, which naming its folder does not.
            let is_guarded = path.file_name().is_some_and(is_env_file)
                || (access == "write" && host_executed.covers(path));
            let opens = |granted: &Path| if is_guarded { path == granted } else { path.starts_with(granted) };
            before.iter().any(|it| opens(it) || opens(&moved.apply(it)))
        };
        let opened = after.iter().filter(|path| !was_open(path));
        reasons.extend(opened.map(|path| format!("its sandbox may now {access} {}", path.display())));
    }
    for (key, before, after) in
        [("denyRead", &old.deny_read, &new.deny_read), ("denyWrite", &old.deny_write, &new.deny_write)]
    {
        let is_closed =
            |path: &Path| after.iter().any(|it| path.starts_with(it) || moved.apply(path).starts_with(it));
        let opened = before.iter().filter(|path| !is_closed(path));
        reasons.extend(opened.map(|path| format!("{} is no longer in its `{key}`", path.display())));
    }
    if new.network != Network::Off {
        reasons.extend((old.network == Network::Off).then(|| "its network is no longer off".into()));
        let allowed = only_in(&new.allowed_domains, &old.allowed_domains);
        reasons.extend(allowed.map(|domain| format!("{domain} is new in its `allowedDomains`")));
        let denied = only_in(&old.denied_domains, &new.denied_domains);
        reasons.extend(denied.map(|domain| format!("{domain} is no longer in its `deniedDomains`")));
    }
    reasons.extend((!old.ssh_agent && new.ssh_agent).then(|| "it may now use your SSH agent".into()));
    reasons
}

fn in_lock(old: &Offline, new: &Offline, server: &str) -> Vec<String> {
    let Some(before) = old.configuration.pins_of(server) else { return Vec::new() };
    let Some(after) = new.configuration.pins_of(server) else {
        return vec!["no lock file pins it any more".into()];
    };
    let accepted = before
        .differences(&after)
        .into_iter()
        .filter(|it| matches!(it.change(), ChangeKind::Added | ChangeKind::Changed));
    let describe = |tool: Option<&str>| match tool {
        Some(tool) => format!("the lock file accepts a new or changed tool `{tool}`"),
        None => "the lock file accepts other instructions".into(),
    };
    accepted.map(|difference| describe(difference.part.tool())).collect()
}

fn only_in<'a>(list: &'a [String], other: &'a [String]) -> impl Iterator<Item = &'a String> {
    list.iter().filter(|item| !other.contains(item))
}

/// The old server list may lie in another checkout, where its relative paths mean the same as here.
struct Moved {
    from: PathBuf,
    to: PathBuf,
}

impl Moved {
    fn between(old: &Offline, new: &Offline) -> Self {
        let [mut from, mut to] = [old, new].map(|Offline { location, .. }| {
            let config = location.options.config.as_deref().map(|config| location.absolute(config));
            config.and_then(|config| Some(config.parent()?.to_owned())).unwrap_or_default()
        });
        while from.file_name().is_some() && from.file_name() == to.file_name() {
            from.pop();
            to.pop();
        }
        Self { from, to }
    }

    fn apply(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.from).map_or_else(|_| path.to_owned(), |rest| self.to.join(rest))
    }
}
