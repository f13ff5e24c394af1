//! Compares three accounts of the same calls: the clients', the audit log's and the servers' own.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::call::{Answer, Outcome, Tag, tags_in};
use crate::stage::Stage;

#[derive(Clone, Copy, Debug, Default)]
struct Trace {
    intents: u32,
    endings: u32,
    receipts: u32,
}

#[derive(Default)]
pub(crate) struct Ledger {
    traces: HashMap<Tag, Trace>,
    /// From `audit verify`, for each log that has a whole line.
    reports: Vec<Value>,
    pub(crate) files: usize,
}

impl Ledger {
    /// Verifies and reads these logs, and reads what the servers received. Nothing may be writing either.
    pub(crate) async fn read(stage: &Stage, logs: &[PathBuf]) -> Result<Self> {
        let ledger = Self::read_after_full_disk(stage, logs).await?;
        ensure!(ledger.reports.iter().all(|it| it["ok"] == true), "lines are missing: {:?}", ledger.reports);
        Ok(ledger)
    }

    /// The same, but `audit verify` may fail for one reason: that the gateway counted lines it could not write.
    pub(crate) async fn read_after_full_disk(stage: &Stage, logs: &[PathBuf]) -> Result<Self> {
        let mut ledger = Self::default();
        for log in logs {
            let mut whole_lines = 0;
            for part in parts(log) {
                ledger.files += 1;
                for_each_line(&part, |line| whole_lines += u64::from(ledger.add_entry(line)))?;
            }
            if whole_lines > 0 {
                let verified = stage.command().args(["audit", "verify", "--json"]).arg(log).output().await?;
                let report: Value = serde_json::from_slice(&verified.stdout)?;
                let only_lacks_lines = report["missingLines"].as_u64() > Some(0)
                    && report["firstBad"].is_null()
                    && report["seal"] != "broken";
                ensure!(verified.status.success() == (report["ok"] == true), "{}: {report}", verified.status);
                let is_whole = (report["ok"] == true || only_lacks_lines) && report["firstSeq"] == 1;
                ensure!(is_whole && report["lines"].as_u64() >= Some(whole_lines), "{log:?}: {report}");
                ledger.reports.push(report);
            }
        }
        for record in stage.servers().iter().map(|server| stage.record(server)).filter(|it| it.exists()) {
            for_each_line(&record, |line| ledger.add_receipts(line))?;
        }
        Ok(ledger)
    }

    /// Returns whether the line is a whole entry. A partial line counts as no record of its call.
    fn add_entry(&mut self, line: &str) -> bool {
        #[derive(serde::Deserialize)]
        struct LogLine<'a> {
            kind: &'a str,
        }
        let Ok(LogLine { kind }) = serde_json::from_str(line) else { return false };
        if let Some(tag) = tags_in(line).next() {
            let trace = self.traces.entry(tag).or_default();
            trace.intents += u32::from(kind == "intent");
            trace.endings += u32::from(kind == "call");
        }
        true
    }

    fn add_receipts(&mut self, line: &str) {
        tags_in(line).for_each(|tag| self.traces.entry(tag).or_default().receipts += 1);
    }

    /// What must hold whatever happened to the gateway.
    pub(crate) fn check(&self, answers: &[Answer]) -> Result<()> {
        for (tag, trace) in &self.traces {
            ensure!(trace.receipts == 0 || trace.intents > 0, "call {tag} reached a server unrecorded");
            let most = trace.intents.max(trace.endings).max(trace.receipts);
            ensure!(most <= 1, "call {tag} was repeated: {trace:?}");
        }
        for Answer { tag, outcome } in answers {
            let receipts = self.traces.get(tag).map_or(0, |trace| trace.receipts);
            match outcome {
                Outcome::Succeeded => ensure!(receipts == 1, "call {tag} succeeded and no server had it"),
                Outcome::Failed => {}
                _ => ensure!(receipts == 0, "call {tag} was refused and a server had it"),
            }
        }
        Ok(())
    }

    /// What must also hold if the log could always be written.
    pub(crate) fn check_endings(&self, answers: &[Answer]) -> Result<()> {
        let has_none = |answer: &&Answer| self.traces.get(&answer.tag).is_none_or(|it| it.endings == 0);
        answers.iter().find(has_none).map_or(Ok(()), |it| anyhow::bail!("call {} has no `call` line", it.tag))
    }

    /// Checks that at most `unclosed` sessions lack their closing line.
    pub(crate) fn check_closed(&self, unclosed: u64) -> Result<()> {
        ensure!(self.total("openSessions") <= unclosed, "a session was not closed: {:?}", self.reports);
        Ok(())
    }

    pub(crate) fn received(&self) -> usize {
        self.traces.values().filter(|trace| trace.receipts > 0).count()
    }

    /// Calls that were forwarded and never ended.
    pub(crate) fn interrupted(&self) -> usize {
        self.traces.values().filter(|trace| trace.intents > trace.endings).count()
    }

    pub(crate) fn torn_lines(&self) -> u64 {
        self.total("recoveredLines") + self.reports.iter().filter(|it| it["tornTail"] == true).count() as u64
    }

    fn total(&self, field: &str) -> u64 {
        self.reports.iter().filter_map(|report| report[field].as_u64()).sum()
    }
}

/// The files of a log that exist, in any order.
fn parts(log: &Path) -> Vec<PathBuf> {
    let beside = fs::read_dir(log.with_file_name("")).into_iter().flatten().flatten();
    let is_part = |name: &str| name.starts_with("audit-") && name.ends_with(".jsonl");
    let parts = beside.filter(|entry| entry.path() == log || entry.file_name().to_str().is_some_and(is_part));
    parts.map(|entry| entry.path()).collect()
}

fn for_each_line(path: &Path, mut visit: impl FnMut(&str)) -> Result<()> {
    for line in
        BufReader::new(File::open(path).with_context(|| format!("cannot read {path:?}"))?).split(b'\n')
    {
        visit(&String::from_utf8_lossy(&line?));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_disagreement_is_noticed() {
        const INTENT: &str = r#"{"kind":"intent","arguments":{"tag":"t7"}}"#;
        const CALL: &str = r#"{"kind":"call","arguments":{"tag":"t7"}}"#;
        let torn = &INTENT[..INTENT.len() - 1];
        for (log, receipts, outcome, complaint) in [
            (&[INTENT, CALL][..], 1, Outcome::Succeeded, None),
            (&[CALL], 1, Outcome::Succeeded, Some("reached a server unrecorded")),
            (&[torn, CALL], 1, Outcome::Failed, Some("reached a server unrecorded")),
            (&[INTENT, CALL], 2, Outcome::Succeeded, Some("was repeated")),
            (&[INTENT, CALL], 0, Outcome::Succeeded, Some("no server had it")),
            (&[INTENT, CALL], 1, Outcome::Unrecordable, Some("was refused and a server had it")),
            (&[INTENT], 1, Outcome::Succeeded, Some("has no `call` line")),
        ] {
            let mut ledger = Ledger::default();
            for line in log {
                ledger.add_entry(line);
            }
            ledger.add_receipts(&r#"{"arguments":{"tag":"t7"}}"#.repeat(receipts));
            let answers = [Answer { tag: 7, outcome }];
            let found = ledger.check(&answers).and_then(|()| ledger.check_endings(&answers)).err();
            let found = found.map(|error| error.to_string());
            assert_eq!(found.is_some(), complaint.is_some(), "{found:?}");
            assert!(found.unwrap_or_default().contains(complaint.unwrap_or_default()), "{complaint:?}");
        }
    }
}
