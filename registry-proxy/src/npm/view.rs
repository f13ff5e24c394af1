//! A package's document as a client is shown it.

use bytes::Bytes;
use hyper::header::HeaderValue;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::packument::Packument;
use super::tags;
use crate::answer::{Pieces, signed};
use crate::raw::{self, ItemEdit, Member};
use crate::refused::{Outcome, Refused};
use crate::rules::Hold;

/// How many held versions npm is told of, and for how many it is given the reason.
const MAX_RESTRICTED: usize = 1000;
const MAX_REASONS: usize = 5;

/// A document without its held versions.
pub(super) struct FilteredPackument<'a> {
    packument: &'a Packument,
    held: IndexMap<&'a str, &'a Hold>,
    pub(super) tags: IndexMap<&'a str, &'a str>,
}

impl<'a> FilteredPackument<'a> {
    /// `holds` has a verdict for each of the document's items.
    pub(super) fn new(packument: &'a Packument, holds: &'a [Option<Hold>]) -> Self {
        let verdicts = || packument.versions.iter().map(|it| it.key.as_str()).zip(holds);
        let held: IndexMap<_, _> = verdicts().filter_map(|(key, hold)| Some((key, hold.as_ref()?))).collect();
        let survivors = verdicts().filter(|(_, hold)| hold.is_none()).map(|(version, _)| version);
        Self {
            packument,
            tags: tags::repair(&packument.tags, |version| held.contains_key(version), survivors),
            held,
        }
    }

    pub(super) fn kind(&self) -> Option<&HeaderValue> {
        self.packument.kind.as_ref()
    }

    pub(super) fn held_latest(&self) -> Option<&Hold> {
        self.held.get(self.packument.tags.get("latest")?.as_str()).copied()
    }

    /// One version's manifest, by its number or by a tag.
    pub(super) fn version(&self, wanted: &str) -> Outcome<Bytes> {
        let original = self.packument.tags.get(wanted).map(String::as_str);
        let version = self.tags.get(wanted).copied().or(original).unwrap_or(wanted);
        if let Some(&hold) = self.held.get(version) {
            return Err(Refused::from(hold.clone()).quiet());
        }
        let member =
            self.packument.versions.iter().rfind(|it| it.key == version).ok_or_else(Refused::not_found)?;
        Ok(self.packument.raw.slice(member.value.clone()))
    }

    pub(super) fn render(&self, name: &str, explains: bool) -> Pieces {
        let Packument { raw, others, versions_at, versions, times, .. } = self.packument;
        if self.held.is_empty() {
            return raw.clone().into();
        }
        let mut out = Pieces::default();
        let write_survivors = |out: &mut Pieces, opening: &'static str, members: &[Member]| {
            out.push(opening);
            let item_edits = members
                .iter()
                .map(|it| ItemEdit::kept_if(!self.held.contains_key(it.key.as_str()), &it.whole));
            raw::join(out, raw, ",", item_edits);
            out.push("}");
        };
        let write_other = |out: &mut Pieces, member: &Member| match member.key.as_str() {
            "time" => write_survivors(out, "\"time\":{", times),
            "dist-tags" => out.push(format!("\"dist-tags\":{}", json!(self.tags))),
            _ => out.push(raw.slice(member.whole.clone())),
        };
        out.push("{");
        for member in &others[..*versions_at] {
            write_other(&mut out, member);
            out.push(",");
        }
        write_survivors(&mut out, "\"versions\":{", versions);
        for member in &others[*versions_at..] {
            out.push(",");
            write_other(&mut out, member);
        }
        if explains && others.iter().all(|member| member.key != "policyRestrictions") {
            out.push(format!(",\"policyRestrictions\":{}", self.restrictions(name)));
        }
        out.push("}");
        out
    }

    /// The `policyRestrictions` member. npm picks a version from it only if nothing else fits, and then fails with
    /// its message.
    fn restrictions(&self, name: &str) -> Value {
        let newest = || self.held.iter().rev();
        let stub = |version: &str| (version.to_owned(), json!({"name": name, "version": version}));
        let versions: Map<_, _> = newest().take(MAX_RESTRICTED).map(|(version, _)| stub(version)).collect();
        let mut lines: Vec<_> = newest().take(MAX_REASONS).map(|(_, hold)| signed(&hold.reason)).collect();
        if let Some(more @ 1..) = self.held.len().checked_sub(MAX_REASONS) {
            lines.push(signed(&format!("{more} more versions of {name} are held; see the audit log")));
        }
        json!({"message": lines.join("\n"), "versions": versions})
    }
}
