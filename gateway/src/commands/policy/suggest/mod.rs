//! `ic-gateway policy suggest`: the narrowest rules that cover a recorded run.

mod draft;
mod literal;
mod yaml;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use draft::Draft;
use ic_audit::{is_redacted, printable};
use ic_documents::{Document, Format};
use ic_policy::Decision;

use super::recording::{self, Entry, LoggedCall};
use super::replayer::Replayer;
use crate::exit::{self, usage};
use crate::options::Options;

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

    // The draft is tried in another folder, from which a relative path would lead elsewhere.
    let extends = args.extends.map(|name| match ic_policy::scenario::built_in(&name) {
        Some(_) => Ok(name),
        None => std::path::absolute(name).map(|path| path.to_string_lossy().into_owned()),
    });
    let policy = draft.finish(extends.transpose()?);
    let (text, format) = if args.json {
        (format!("{policy:#}\n"), Format::Json)
    } else {
        (yaml::render(&policy), Format::Yaml)
    };
    ensure!(
        *Document::parse("the suggestion", &text, format)?.value() == policy,
        "the suggestion does not read back"
    );
    let (covered, missed) = confirm(&text, format, &args.log, args.options)?;

    write!(std::io::stdout(), "{text}")?;
    let rules = policy["rules"].as_array().map_or(0, Vec::len);
    tracing::info!(
        "with these {rules} rules, a replay allows {covered} of the {} calls that ran; \
         {left_out} entries that were refused or are damaged were left out",
        covered + missed
    );
    Ok(exit::check(missed == 0))
}

/// Returns how many other entries there are.
fn each_sent(log: &Path, mut each: impl FnMut(usize, &LoggedCall) -> Result<()>) -> Result<usize> {
    let mut others = 0;
    recording::read(log, |line, entry| match entry {
        Entry::Call(logged) if logged.was_sent => each(line, &logged),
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
    each_sent(log, |line, logged| {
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
            let warning =
                format!("{}:{line}: not covered: {:.200}: {cause}", log.display(), logged.call.to_string());
            tracing::warn!("{}", printable(&warning));
        }
        Ok(())
    })?;
    Ok((covered, missed))
}
