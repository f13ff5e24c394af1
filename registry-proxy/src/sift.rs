//! Judges everything in a listing, tells the log what was held, and remembers what a person let through.

use std::collections::{HashMap, HashSet};

use ic_base::inert;
use jiff::Timestamp;

use crate::ecosystem::is_version;
use crate::refused::{Outcome, Refused};
use crate::rules::Hold;
use crate::visit::Visit;
use crate::{Event, Rule, Step};

/// Held versions of one listing that get a line each. One more line counts the rest.
const MAX_REPORTED: usize = 50;
const MAX_REMEMBERED: usize = 16_384;
const MAX_QUOTED_CHARS: usize = 200;

/// A version, or on PyPI one file of a version.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    /// Empty if the file's name gives none.
    pub(crate) version: &'a str,
    pub(crate) file: Option<&'a str>,
    pub(crate) published: Option<Timestamp>,
}

impl Item<'_> {
    /// What an approval covers.
    pub(crate) fn unit(&self) -> &str {
        self.file.unwrap_or(self.version)
    }
}

/// A registry's place in the list, and a package's name there.
type Package = (usize, String);

/// What one sandbox has been told and granted. A full table starts again, which only repeats a line or a question.
#[derive(Default)]
pub(crate) struct Memory {
    reported: HashSet<(Package, String, Rule)>,
    approved: HashMap<Package, HashSet<String>>,
}

impl Visit {
    /// For each item in order, why it is held, if it is.
    pub(crate) fn sift(&self, package: &str, items: &[Item<'_>]) -> Outcome<Vec<Option<Hold>>> {
        let judge = self.judge(package)?;
        let approved =
            self.sandbox.memory.lock().approved.get(&self.key(package)).cloned().unwrap_or_default();
        let hold = |item: &Item<'_>| {
            if !is_version(item.version) {
                let reason =
                    format!("'{}' of {package} is held: it names no readable version", quoted(item.unit()));
                return Some(Hold::new(Rule::UnknownFile, reason));
            }
            let hold = judge.version(item.version, item.published).err();
            hold.filter(|hold| !(hold.can_be_approved() && approved.contains(item.unit())))
        };
        let holds: Vec<_> = items.iter().map(hold).collect();
        self.report(package, items, &holds)?;
        Ok(holds)
    }

    /// Registries list the newest last, and those are the ones that a person wants to hear of.
    fn report(&self, package: &str, items: &[Item<'_>], holds: &[Option<Hold>]) -> Outcome<()> {
        let mut seen = HashSet::new();
        let held = items.iter().zip(holds).rev().filter_map(|(item, hold)| Some((item, hold.as_ref()?)));
        let mut held = held.filter(|(item, hold)| seen.insert((item.version, hold.rule)));
        let about = self.event(Step::Filter, Some(package));
        for (item, hold) in held.by_ref().take(MAX_REPORTED) {
            let version = is_version(item.version).then(|| item.version.into());
            let about = Event { version, file: item.file.map(quoted), ..about.clone() };
            self.report_once(package, &Refused::from(hold.clone()).event(about))?;
        }
        let Some((_, hold)) = held.next() else { return Ok(()) };
        let reason = format!("{} more versions of {package} are held", 1 + held.count());
        self.report_once(package, &Refused::forbidden(hold.rule, reason).event(about))
    }

    fn report_once(&self, package: &str, event: &Event) -> Outcome<()> {
        let key = (self.key(package), event.version.clone().unwrap_or_default(), event.rule);
        let mut memory = self.sandbox.memory.lock();
        if !memory.reported.contains(&key) {
            self.record(event)?;
            if memory.reported.len() >= MAX_REMEMBERED {
                memory.reported.clear();
            }
            memory.reported.insert(key);
        }
        Ok(())
    }

    pub(crate) fn has_approval_in(&self, package: &str) -> bool {
        self.sandbox.memory.lock().approved.contains_key(&self.key(package))
    }

    pub(crate) fn is_approved(&self, package: &str, unit: &str) -> bool {
        self.sandbox.memory.lock().approved.get(&self.key(package)).is_some_and(|units| units.contains(unit))
    }

    pub(crate) fn remember_approval(&self, package: &str, unit: &str) {
        let approved = &mut self.sandbox.memory.lock().approved;
        if approved.values().map(HashSet::len).sum::<usize>() >= MAX_REMEMBERED {
            approved.clear();
        }
        approved.entry(self.key(package)).or_default().insert(unit.into());
    }

    fn key(&self, package: &str) -> Package {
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
    inert(&text.chars().take(MAX_QUOTED_CHARS).collect::<String>())
}

/// A time with no offset is in UTC, as in PyPI's `upload_time`.
pub(crate) fn date(text: &str) -> Option<Timestamp> {
    let date: Timestamp = text.parse().or_else(|_| format!("{text}Z").parse()).ok()?;
    // Mirrors write the zero of their clock for a date that they do not know.
    (date > Timestamp::UNIX_EPOCH).then_some(date)
}
