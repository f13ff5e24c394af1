//! Which servers a policy speaks of.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::classes::Analysis;
use super::{Invariant, Scope, Server};
use crate::rules::pattern::Pattern;
use crate::{Policy, Resolver};

/// The names and globs in the rules, guards, invariants and annotations of some policies.
pub struct ServerNames<'a> {
    patterns: Vec<&'a Pattern>,
    annotated: Vec<&'a str>,
}

impl<'a> ServerNames<'a> {
    pub fn of(policies: &[&'a Policy], more: &'a [Invariant]) -> Self {
        let invariants = policies.iter().copied().flat_map(|policy| &policy.invariants).chain(more);
        let rules = policies.iter().copied().flat_map(|policy| policy.rules.iter().chain(&policy.guards));
        let rules = rules.chain(invariants.map(|invariant| &*invariant.condition));
        let annotated = policies.iter().copied().flat_map(|policy| policy.annotations.keys());
        Self {
            patterns: rules.flat_map(|rule| &rule.servers).collect(),
            annotated: annotated.map(String::as_str).collect(),
        }
    }

    /// The server names that are written out, as opposed to globs.
    pub fn exact(&self) -> BTreeSet<&'a str> {
        self.patterns
            .iter()
            .copied()
            .filter_map(Pattern::exact)
            .chain(self.annotated.iter().copied())
            .collect()
    }

    /// Whether the policies refer to this server. A glob that matches every name does not count.
    pub fn include(&self, name: &str) -> bool {
        self.annotated.contains(&name) || self.patterns.iter().any(|it| it.matches(name) && !it.matches(""))
    }
}

/// One server for each class of names that the policies tell apart. `None` past a limit, which a diff reports.
pub fn distinct_servers(
    policies: &[Arc<Policy>],
    scope: &Scope,
    resolver: &dyn Resolver,
) -> Option<Vec<Server>> {
    Analysis::new(policies, &[], scope, resolver).servers().ok().map(|(servers, _)| servers)
}
