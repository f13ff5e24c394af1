//! Judges everything in a listing, tells the log what was held, and remembers what a person let through.

use std::collections::HashSet;

use ic_base::text::printable;
use jiff::Timestamp;

use crate::access::{PackageKey, RegistryAccess, off_thread};
use crate::ecosystem::is_version;
use crate::refused::{Outcome, Refused};
use crate::rules::Hold;
use crate::{Event, Rule, Step};

/// How many held versions of one listing get a log line each. One more line counts the rest.
const MAX_REPORTED: usize = 50;
/// Bounds the tables of reported holds and of approvals. A full table is emptied, which only repeats a log line or a question.
const MAX_REMEMBERED: usize = 16_384;
const MAX_QUOTED_CHARS: usize = 200;

/// A version, or on PyPI one file of a version.
#[derive(Clone, Copy)]
pub(crate) struct ListedItem<'a> {
    /// Empty if the file's name gives none.
    pub(crate) version: &'a str,
    pub(crate) file: Option<&'a str>,
    pub(crate) published: Option<Timestamp>,
}

impl ListedItem<'_> {
    /// What an approval covers.
    pub(crate) fn unit(&self) -> &str {
        self.file.unwrap_or(self.version)
    }
}

impl RegistryAccess {
    /// Runs `answer`, which reads about `bytes` of a listing and has its items judged by the function that it is
    /// given. What was held is in the log before the result is returned.
    pub(crate) async fn filter_listing<T: Send + 'static>(
        &self,
        package: &str,
        bytes: usize,
        answer: impl FnOnce(&mut dyn FnMut(&[ListedItem<'_>]) -> Outcome<Vec<Option<Hold>>>) -> Outcome<T>
        + Send
        + 'static,
    ) -> Outcome<T> {
        let (access, name) = (self.clone(), package.to_owned());
        let (outcome, events) = off_thread(bytes, move || {
            let mut events = Vec::new();
            let outcome = answer(&mut |items| {
                access.holds(&name, items).inspect(|holds| events = access.events_about(&name, items, holds))
            });
            (outcome, events)
        })
        .await?;
        for event in events {
            self.report_once(package, &event).await?;
        }
        outcome
    }

    /// For each item in order, why it is held, if it is.
    fn holds(&self, package: &str, items: &[ListedItem<'_>]) -> Outcome<Vec<Option<Hold>>> {
        let judge = self.judge(package)?;
        let approved = self.sandbox.approved.lock().get(&self.key(package)).cloned().unwrap_or_default();
        let hold = |item: &ListedItem<'_>| {
            if !is_version(item.version) {
                let reason =
                    format!("'{}' of {package} is held: it names no readable version", quoted(item.unit()));
                return Some(Hold::new(Rule::UnknownFile, reason));
            }
            let hold = judge.version(item.version, item.published).err();
            hold.filter(|hold| !(hold.can_be_approved() && approved.contains(item.unit())))
        };
        Ok(items.iter().map(hold).collect())
    }

    /// The log lines for the held items. They start from the end, because registries list the newest versions last.
    fn events_about(&self, package: &str, items: &[ListedItem<'_>], holds: &[Option<Hold>]) -> Vec<Event> {
        let mut seen = HashSet::new();
        let held = items.iter().zip(holds).rev().filter_map(|(item, hold)| Some((item, hold.as_ref()?)));
        let mut held = held.filter(|(item, hold)| seen.insert((item.version, hold.rule)));
        let (about, mut events) = (self.event(Step::Filter, Some(package)), Vec::new());
        for (item, hold) in held.by_ref().take(MAX_REPORTED) {
            let version = is_version(item.version).then(|| item.version.into());
            let about = Event { version, file: item.file.map(quoted), ..about.clone() };
            events.push(Refused::from(hold.clone()).event(about));
        }
        let Some((_, hold)) = held.next() else { return events };
        let reason = format!("{} more versions of {package} are held", 1 + held.count());
        events.push(Refused::forbidden(hold.rule, reason).event(about));
        events
    }

    async fn report_once(&self, package: &str, event: &Event) -> Outcome<()> {
        let key = (self.key(package), event.version.clone().unwrap_or_default(), event.rule);
        let mut reported = self.sandbox.reported.lock().await;
        if !reported.contains(&key) {
            self.record(event).await?;
            if reported.len() >= MAX_REMEMBERED {
                reported.clear();
            }
            reported.insert(key);
        }
        Ok(())
    }

    pub(crate) fn has_approval_in(&self, package: &str) -> bool {
        self.sandbox.approved.lock().contains_key(&self.key(package))
    }

    pub(crate) fn is_approved(&self, package: &str, unit: &str) -> bool {
        self.sandbox.approved.lock().get(&self.key(package)).is_some_and(|units| units.contains(unit))
    }

    pub(crate) fn remember_approval(&self, package: &str, unit: &str) {
        let mut approved = self.sandbox.approved.lock();
        if approved.values().map(HashSet::len).sum::<usize>() >= MAX_REMEMBERED {
            approved.clear();
        }
        approved.entry(self.key(package)).or_default().insert(unit.into());
    }

    fn key(&self, package: &str) -> PackageKey {
        (self.source.index, package.into())
    }
}

/// Fails with the newest hold if nothing passed, since an empty listing would tell the client nothing.
pub(crate) fn require_survivor(holds: &[Option<Hold>]) -> Outcome<()> {
    let newest = holds.iter().flatten().max_by_key(|hold| (hold.rule != Rule::UnknownFile, hold.until));
    match newest {
        Some(hold) if holds.iter().all(Option::is_some) => Err(Refused::from(hold.clone()).quiet()),
        _ => Ok(()),
    }
}

/// Text from a registry or an agent, made short and safe to print.
pub(crate) fn quoted(text: &str) -> String {
    printable(&text.chars().take(MAX_QUOTED_CHARS).collect::<String>()).into()
}

/// A time with no offset is in UTC, as in PyPI's `upload_time`.
pub(crate) fn date(text: &str) -> Option<Timestamp> {
    let date: Timestamp = text.parse().or_else(|_| format!("{text}Z").parse()).ok()?;
    // Mirrors write the zero of their clock for a date that they do not know.
    (date > Timestamp::UNIX_EPOCH).then_some(date)
}
