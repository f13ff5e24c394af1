//! `ic-gateway policy replay`: the recorded calls that a policy decides differently.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use ic_authoring::{Finding, Level, LogItem, LoggedCall, Output, Replayer, Report, read_calls};
use ic_policy::Verdict;
use ic_session::Options;

/// The rest are only counted.
const MAX_FINDINGS: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An audit log
    log: PathBuf,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    output: Output,
}

#[derive(Default)]
struct Tally {
    same: usize,
    widened: usize,
    narrowed: usize,
    undecidable: usize,
    unjudged: usize,
}

/// Exits 1 if any call is decided differently, or cannot be decided.
pub(super) fn run(args: Args) -> Result<ExitCode> {
    let mut replayer = Replayer::new(args.options);
    let (mut tally, mut findings, mut workspace) = (Tally::default(), Vec::new(), None);
    read_calls(&args.log, |place, entry| {
        let finding = match entry {
            LogItem::Unjudged => {
                tally.unjudged += 1;
                None
            }
            LogItem::Lost(cause) => Some(undecidable(&mut tally, cause)),
            LogItem::Call(logged) => {
                workspace.clone_from(&logged.workspace);
                let finding =
                    match replayer.rules(&logged)?.replay(&logged.call.request(), &logged.recorded()) {
                        Ok(verdict) => compare(&mut tally, &logged, verdict),
                        Err(cause) => Some(undecidable(&mut tally, cause.to_string())),
                    };
                finding.map(|it| {
                    it.detail(format!("call: {:.500}", logged.call.to_string())).with("call", &logged.call)
                })
            }
        };
        findings.extend(
            finding.filter(|_| findings.len() < MAX_FINDINGS).map(|it| it.at(&place.file, place.line)),
        );
        Ok(())
    })?;

    let Tally { same, widened, narrowed, undecidable, unjudged } = tally;
    let mut summary = format!(
        "Under the policy {}: {same} the same, {widened} widened, {narrowed} narrowed, {undecidable} undecidable.",
        replayer.offline(workspace.as_ref())?.policy().name()
    );
    if unjudged > 0 {
        summary += &format!(" {unjudged} more were settled before any rule was read.");
    }
    if widened + narrowed + undecidable > MAX_FINDINGS {
        summary += &format!(" The first {MAX_FINDINGS} are shown.");
    }
    Report { command: "policy replay", findings, summary }.print(args.output)
}

fn undecidable(tally: &mut Tally, cause: String) -> Finding {
    tally.undecidable += 1;
    Finding::new(Level::Error, "undecidable", cause)
}

fn compare(tally: &mut Tally, logged: &LoggedCall, verdict: Verdict) -> Option<Finding> {
    let (old, new) = (logged.decision, verdict.decision);
    let (count, code) = match new.cmp(&old) {
        std::cmp::Ordering::Equal => (&mut tally.same, None),
        std::cmp::Ordering::Less => (&mut tally.widened, Some("widened")),
        std::cmp::Ordering::Greater => (&mut tally.narrowed, Some("narrowed")),
    };
    *count += 1;
    let finding = Finding::new(Level::Error, code?, format!("{old} becomes {new}"))
        .detail(format!("was:  {old} by `{}`", logged.rule))
        .detail(format!("now:  {new} by `{}`: {}", verdict.rule, verdict.reason));
    Some(
        finding.with("old", old).with("new", new).with("oldRule", &logged.rule).with("newRule", verdict.rule),
    )
}
