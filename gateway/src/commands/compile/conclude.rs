//! Shows what a proposed policy changes, and puts it in force unless it widens without a yes.

use std::io::{IsTerminal, Write, stdin};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ic_compile::{Folder, Proposal};
use ic_mitm::model::Spend;
use ic_policy::analysis::{Diff, Unknown};
use serde_json::json;

use super::args::CompileArgs;
use super::failure::{INTERRUPTED, Interruption, fault};
use crate::commands::policy::diff;
use crate::{exit, prompt};

pub(super) async fn conclude(
    args: &CompileArgs,
    folder: Folder,
    proposal: &Proposal,
    spend: Spend,
    interruption: &mut Interruption,
) -> Result<ExitCode> {
    let (files, place) = (proposal.files(), folder.path().display().to_string());
    let difference = match (&proposal.current, &proposal.proposed) {
        (Ok(old), Some(new)) if !files.is_empty() => ic_compile::difference(old, new, &proposal.scope),
        (Err(problem), Some(_)) => {
            let reason = format!("the current policy does not load: {}", problem.cause);
            Diff { unknown: vec![Unknown { reason, ..Unknown::default() }], ..Diff::default() }
        }
        _ => Diff::default(),
    };
    // Printing comes first, and a reader that has gone must not make a refusal look like a success.
    let say = |text: &str| drop(writeln!(std::io::stdout(), "{text}"));
    let shown = diff::text(&difference);
    if !args.json && !files.is_empty() && proposal.proposed.is_some() {
        say(&shown);
    }
    let unseen = (args.json || !std::io::stdout().is_terminal()).then_some(shown);
    let accepted =
        difference.is_safe() || args.yes || stdin().is_terminal() && confirm(unseen, interruption).await?;
    let written = accepted && !files.is_empty();
    if written {
        ensure!(!interruption.has_come().await, INTERRUPTED);
        proposal.commit(folder).map_err(fault)?;
    }
    if args.json {
        let mut report = diff::json(&difference);
        let cost = (spend.cost_usd * 1e6).round() / 1e6;
        let own = json!({"files": files, "written": written, "requests": spend.steps, "tokens": spend.tokens, "costUsd": cost});
        own.as_object().into_iter().flatten().for_each(|(key, value)| report[key] = value.clone());
        say(&format!("{report:#}"));
    } else if written {
        say(&format!("Wrote {place}."));
    } else if accepted {
        say(&format!("{place} is up to date."));
    }
    if !accepted {
        tracing::error!(
            "the new policy may permit more, so it was not written; run this again with --yes to accept it"
        );
    }
    Ok(exit::check(accepted))
}

/// `unseen` is the diff, if stdout did not put it before the person.
async fn confirm(unseen: Option<String>, interruption: &mut Interruption) -> Result<bool> {
    let question = format!("{}\nPut this policy in force?", unseen.unwrap_or_default());
    tokio::select! {
        answer = tokio::task::spawn_blocking(move || prompt::confirm(&question)) => Ok(answer??),
        () = interruption.wait() => Ok(false),
    }
}
