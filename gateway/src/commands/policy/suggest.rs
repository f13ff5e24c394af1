//! `ic-gateway policy suggest`: the narrowest rules that cover a recorded run.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use ic_audit::is_redacted;
use ic_authoring::{Draft, LogItem, LoggedCall, Place, Replayer, read_calls, render_yaml};
use ic_base::text::printable;
use ic_base::{Document, Format};
use ic_policy::Decision;
use ic_session::{Options, usage};

use crate::exit;

const MAX_WARNINGS: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An audit log
    log: PathBuf,

    /// Build on this policy, with rules only for the tools that it did not allow outright
    #[arg(long, value_name = "DIR|FILE|NAME", conflicts_with = "policy")]
    extends: Option<String>,

    #[command(flatten)]
    options: Options,

    /// Print the policy as JSON, not YAML
    #[arg(long)]
    json: bool,
}

/// Prints the policy. Exits 1 if it leaves out a call that ran.
pub(super) fn run(args: Args) -> Result<ExitCode> {
    let mut draft = Draft::default();
    let policy = args.extends.clone().or(args.options.policy.clone());
    let mut base = Replayer::new(Options { policy, ..args.options.clone() });
    let left_out = each_sent(&args.log, |_, logged| {
        let workspace = base.offline(logged.workspace.as_ref())?.policy().workspace().to_owned();
        // What the log hides cannot be written down, and is reported below.
        if let Ok(trace) = base.rules(logged)?.explain_replay(&logged.call.request(), &logged.recorded()) {
            let is_needed = args.extends.is_none() || trace.verdict.decision != Decision::Allow;
            draft.add(&logged.call, &trace, &workspace, is_needed).map_err(usage)?;
        }
        Ok(())
    })?;

    let policy = draft.finish(args.extends.clone());
    let format = if args.json { Format::Json } else { Format::Yaml };
    // It is tried in another folder, from which a relative path would lead elsewhere.
    let mut on_trial = policy.clone();
    if let Some(file) = args.extends.filter(|name| ic_policy::scenario::built_in(name).is_none()) {
        on_trial["extends"] = std::path::absolute(file)?.to_string_lossy().into();
    }
    let (covered, missed) = confirm(&render(&on_trial, format)?, format, &args.log, args.options)?;

    write!(std::io::stdout(), "{}", render(&policy, format)?)?;
    let rules = policy["rules"].as_array().map_or(0, Vec::len);
    tracing::info!(
        "a replay confirms that this allows {covered} of the {} calls that ran (rules: {rules}; \
         refused or damaged entries left out: {left_out})",
        covered + missed
    );
    Ok(exit::check(missed == 0))
}

fn render(policy: &serde_json::Value, format: Format) -> Result<String> {
    let text = if format == Format::Json { format!("{policy:#}\n") } else { render_yaml(policy) };
    let read_back = Document::parse("the suggestion", &text, format)?;
    ensure!(read_back.value() == policy, "the suggestion does not read back as it was written");
    Ok(text)
}

/// Returns how many other entries there are.
fn each_sent(log: &Path, mut each: impl FnMut(Place, &LoggedCall) -> Result<()>) -> Result<usize> {
    let mut others = 0;
    read_calls(log, |place, entry| match entry {
        LogItem::Call(logged) if logged.was_sent => each(place, &logged),
        _ => {
            others += 1;
            Ok(())
        }
    })?;
    Ok(others)
}

/// Loads the text as a gateway would. Returns how many of the calls that ran it allows, and how many not.
fn confirm(text: &str, format: Format, log: &Path, options: Options) -> Result<(usize, usize)> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join(if format == Format::Json { "suggestion.json" } else { "suggestion.yaml" });
    std::fs::write(&file, text)?;
    let mut replayer =
        Replayer::new(Options { policy: Some(file.to_string_lossy().into_owned()), ..options });
    let (mut covered, mut missed) = (0, 0);
    each_sent(log, |place, logged| {
        let cause = match replayer.rules(logged)?.replay(&logged.call.request(), &logged.recorded()) {
            Ok(verdict) if verdict.decision == Decision::Allow => {
                covered += 1;
                return Ok(());
            }
            Ok(_) if is_redacted(&logged.call.to_string()) => "the log redacts part of it".to_owned(),
            Ok(verdict) => {
                format!("it would get {} by `{}`: {}", verdict.decision, verdict.rule, verdict.reason)
            }
            Err(undecidable) => undecidable.to_string(),
        };
        missed += 1;
        if missed <= MAX_WARNINGS {
            let warning = format!("{place}: not covered: {:.200}: {cause}", logged.call.to_string());
            tracing::warn!("{}", printable(&warning));
        }
        Ok(())
    })?;
    Ok((covered, missed))
}
