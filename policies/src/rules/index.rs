//! Finds the few rules that can match a value, however many the policy has.

use std::collections::HashMap;
use std::ffi::OsString;

use super::Rule;
use super::value::TestKind;
use crate::values::role_value::Subject;

/// The positions of one server's rules, filed by tool and then by folder or host.
#[derive(Debug, Default)]
pub(crate) struct Index {
    any_tool: RuleBucket,
    by_tool: HashMap<String, RuleBucket>,
    /// Rules with a tool glob, for tools that were not known when the index was built.
    globbed: RuleBucket,
}

#[derive(Debug, Default)]
struct RuleBucket {
    all: Vec<usize>,
    unkeyed: Vec<usize>,
    by_folder: HashMap<OsString, Vec<usize>>,
    by_host: HashMap<String, Vec<usize>>,
}

impl Index {
    pub(crate) fn new(rules: &[Rule], server: &str, known_tools: &[&str]) -> Self {
        let mut index = Self::default();
        for (position, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.covers_server(server)) {
            let mut names: Vec<_> = rule.tools.iter().filter_map(|pattern| pattern.exact()).collect();
            if rule.tools.is_empty() {
                index.any_tool.insert(position, rule);
            } else if names.len() < rule.tools.len() {
                index.globbed.insert(position, rule);
                names.extend(known_tools.iter().filter(|tool| rule.covers_tool(tool)));
            }
            for name in names {
                index.by_tool.entry(name.to_owned()).or_default().insert(position, rule);
            }
        }
        index
    }

    /// Positions in ascending order. With no subject, every rule that may apply to the tool.
    pub(crate) fn candidates(
        &self,
        tool: &str,
        tool_is_known: bool,
        subject: Option<Subject>,
    ) -> Candidates<'_> {
        let mut lists = Vec::with_capacity(4);
        let buckets =
            [Some(&self.any_tool), self.by_tool.get(tool), (!tool_is_known).then_some(&self.globbed)];
        for bucket in buckets.into_iter().flatten() {
            bucket.select(subject, &mut lists);
        }
        Candidates(lists)
    }
}

impl RuleBucket {
    fn insert(&mut self, position: usize, rule: &Rule) {
        self.all.push(position);
        match rule.values.first().map(|test| &test.kind).filter(|_| rule.values.len() == 1) {
            Some(TestKind::Paths(test)) if let Some(base) = &test.base => {
                self.by_folder.entry(base.into()).or_default().push(position);
            }
            Some(TestKind::Domains { patterns, of_server: false })
                if rule.values[0].roles.iter().all(|role| role.is_url())
                    && patterns.iter().all(|pattern| pattern.host().is_some()) =>
            {
                for host in patterns.iter().filter_map(|pattern| pattern.host()) {
                    self.by_host.entry(host.to_string()).or_default().push(position);
                }
            }
            _ => self.unkeyed.push(position),
        }
    }

    fn select<'a>(&'a self, subject: Option<Subject>, lists: &mut Vec<&'a [usize]>) {
        let item = match subject {
            // A folder that is taken whole can also match the rules for folders below it, so every rule is a
            // candidate.
            None => return lists.push(&self.all),
            Some(Subject::Value(item)) if item.tree => return lists.push(&self.all),
            Some(Subject::Value(item)) => item,
            Some(Subject::Call | Subject::Role(_)) => return lists.push(&self.unkeyed),
        };
        lists.push(&self.unkeyed);
        if item.role.is_path() && !self.by_folder.is_empty() {
            let filed = item.path().ancestors().filter_map(|folder| self.by_folder.get(folder.as_os_str()));
            lists.extend(filed.map(Vec::as_slice));
        }
        if let Some(host) = item.address.as_ref().and_then(|address| address.host.as_ref()) {
            lists.extend(host.and_parents().filter_map(|name| self.by_host.get(name)).map(Vec::as_slice));
        }
    }
}

/// Merges sorted lists. A position that was filed twice comes twice, which does no harm.
pub(crate) struct Candidates<'a>(Vec<&'a [usize]>);

impl Iterator for Candidates<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let list = self.0.iter_mut().filter(|list| !list.is_empty()).min_by_key(|list| list[0])?;
        list.split_off_first().copied()
    }
}
