//! `ic-gateway policy diff`: what a change of policy permits, and what it withdraws.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use ic_audit::printable;
use ic_policy::SystemResolver;
use ic_policy::analysis::{self, Change, Diff, Scope, Server, Unknown};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::offline::Offline;
use crate::exit::{self, usage};
use crate::options::Options;

/// The text form counts the rest.
const MAX_LISTED_TOOLS: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The policy before the change: a file, an IronCurtain folder or a built-in name
    old: String,

    /// The policy after it
    new: String,

    #[command(flatten)]
    servers: Servers,

    /// Print {widened, narrowed, unknown}, with a call for each tool and pair of rules
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Servers {
    /// Look only at this server; repeatable [default: every server, named or not]
    #[arg(long = "server", value_name = "NAME")]
    only: Vec<String>,
}

impl Servers {
    /// The configured servers, with their tools where the lock file has them.
    pub(crate) fn scope(self, offline: &Offline) -> Scope {
        let server = |name: &str| Server { facts: offline.facts(name), tools: offline.tools(name) };
        Scope { servers: offline.loaded.servers.iter().map(|it| server(&it.name)).collect(), only: self.only }
    }
}

/// Exits 1 if anything widened or is unknown.
pub(super) fn run(Args { old, new, servers, json: is_json, options }: Args) -> Result<ExitCode> {
    if options.policy.is_some() {
        return Err(usage("`policy diff` takes its two policies as arguments; remove --policy"));
    }
    let load = |policy| Offline::load(Options { policy: Some(policy), ..options.clone() });
    let (old, new) = (load(old)?, load(new)?);
    let diff = analysis::diff(old.policy(), new.policy(), &servers.scope(&new), &SystemResolver);
    let output = if is_json { serde_json::to_string_pretty(&json(&diff))? } else { text(&diff) };
    // A reader that stops early must not turn a widening into a success.
    match writeln!(std::io::stdout(), "{output}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit::check(diff.is_safe())),
    }
}

pub(crate) fn json(diff: &Diff) -> Value {
    let unknown = diff.unknown.iter().map(|Unknown { server, tool, reason, example }| {
        json!({"server": server, "tool": tool, "reason": reason, "example": example.as_ref().map(entry)})
    });
    let entries = |changes: &[Change]| changes.iter().map(entry).collect::<Value>();
    json!({"widened": entries(&diff.widened), "narrowed": entries(&diff.narrowed), "unknown": unknown.collect::<Value>()})
}

/// It is also a line of input for `policy eval`.
fn entry(change: &Change) -> Value {
    let mut entry = json!(change.call);
    entry["tool"] = json!(change.call.name);
    entry["old"] = json!(change.old.decision);
    entry["new"] = json!(change.new.decision);
    entry["oldRule"] = json!(change.old.rule);
    entry["newRule"] = json!(change.new.rule);
    entry
}

/// Safe to print: every name in it is made inert.
pub(crate) fn text(diff: &Diff) -> String {
    let mut lines = Vec::new();
    let mut counts = Vec::new();
    for (title, changes) in [("Widened", &diff.widened), ("Narrowed", &diff.narrowed)] {
        let groups = grouped(changes, |Change { old, new, .. }| {
            format!("{} ({}) -> {} ({})", old.decision, old.rule, new.decision, new.rule)
        });
        counts.push(groups.len());
        lines.extend((!groups.is_empty()).then(|| title.to_owned()));
        for (heading, changes) in groups {
            lines.extend([format!("  {heading}"), format!("    for example: {}", changes[0].call)]);
            lines.extend(tools_of(&changes));
            lines.push(String::new());
        }
    }
    let groups = grouped(&diff.unknown, |unknown| unknown.reason.clone());
    counts.push(groups.len());
    lines.extend((!groups.is_empty()).then(|| "Unknown".to_owned()));
    for (reason, unknowns) in groups {
        lines.push(format!("  {reason}"));
        let example = unknowns.iter().find_map(|unknown| unknown.example.as_ref());
        lines.extend(
            example.map(|it| {
                format!("    for example: {}: {} -> {}", it.call, it.old.decision, it.new.decision)
            }),
        );
        lines.extend(by_server(
            unknowns.iter().filter_map(|it| Some((it.server.as_deref()?, it.tool.as_deref()?))),
        ));
        lines.push(String::new());
    }
    lines.push(match counts[..] {
        [0, 0, 0] => "No call is decided differently.".to_owned(),
        _ => format!("{} widened, {} narrowed, {} unknown.", counts[0], counts[1], counts[2]),
    });
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn grouped<T>(items: &[T], heading: impl Fn(&T) -> String) -> IndexMap<String, Vec<&T>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    items.iter().for_each(|item| groups.entry(heading(item)).or_default().push(item));
    groups
}

fn tools_of(changes: &[&Change]) -> Vec<String> {
    // Where some tools change for an ordinary call, the others are only counted.
    let (listed, contrived): (Vec<&Change>, Vec<&Change>) =
        changes.iter().partition(|change| !change.is_contrived || changes[0].is_contrived);
    let (stand_ins, named): (Vec<&Change>, Vec<&Change>) = listed.into_iter().partition(|it| it.is_stand_in);
    let names = named.iter().map(|Change { call, .. }| {
        (call.server.as_str(), if call.is_tool_call() { call.name.as_str() } else { call.method.as_str() })
    });
    let mut lines = by_server(names);
    if !stand_ins.is_empty() {
        let servers: IndexSet<_> = stand_ins.iter().map(|change| change.call.server.as_str()).collect();
        lines.push(format!("    tools that nothing describes, on: {}", listing(&servers)));
    }
    if changes[0].is_contrived {
        lines.push("    each only if given an argument that it is not known to take".to_owned());
    } else if !contrived.is_empty() {
        lines.push(format!(
            "    and {} more, if given an argument that they are not known to take",
            contrived.len()
        ));
    }
    lines
}

fn by_server<'a>(tools: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let mut of_server = IndexMap::<_, IndexSet<_>>::new();
    tools.for_each(|(server, tool)| _ = of_server.entry(server).or_default().insert(tool));
    let mut alike = IndexMap::<_, Vec<_>>::new();
    of_server.iter().for_each(|(server, tools)| alike.entry(listing(tools)).or_default().push(*server));
    alike.iter().map(|(tools, servers)| format!("    {}: {tools}", servers.join(", "))).collect()
}

fn listing(names: &IndexSet<&str>) -> String {
    let shown = names.iter().take(MAX_LISTED_TOOLS).copied().collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(MAX_LISTED_TOOLS) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
