//! Asks the engine what it makes of one sample, and keeps only what can bear on a verdict.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use ic_guarded::HostExecuted;
use indexmap::IndexSet;
use serde_json::Value;

use super::outline::{PolicySide, RuleId};
use crate::analysis::classes::Analysis;
use crate::analysis::classes::paths::SUPPOSED_HOST_EXECUTED;
use crate::analysis::targets::Target;
use crate::judge::call::Call;
use crate::judge::resolve::resolve_by;
use crate::places::Places;
use crate::roles::plan::ToolPlan;
use crate::values::role_value::{RoleValue, Subject};
use crate::verdict::Match;
use crate::{Arguments, Direction, PathEntry, Request, Resolver, Role};

/// A rule, and the position of one of its value tests.
pub(super) type TestId = (RuleId, usize);

/// Whether a path is protected. `None` if the policies disagree, which only means that each protects its own files;
/// such calls are left out.
pub(super) type Protection = Option<bool>;

/// One value in one role.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct ValueFacts {
    pub role: Role,
    pub judged: bool,
    pub tree: bool,
    /// The tests that it matches at least partly, in order.
    pub hits: Vec<(TestId, Match)>,
    pub in_workspace: bool,
    pub protected: Protection,
    pub denied_domain: bool,
    pub outside_allowed_domains: bool,
}

impl ValueFacts {
    pub(super) fn level(&self, test: TestId) -> Match {
        self.hits.binary_search_by_key(&test, |hit| hit.0).map_or(Match::No, |at| self.hits[at].1)
    }
}

/// What one value of one argument adds to a call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct SampleReading {
    pub refused: bool,
    pub roles: Vec<Role>,
    /// For each value, its position among the reader's facts: as it is, and as it becomes in a call that takes
    /// folders whole.
    pub facts: Vec<[usize; 2]>,
    /// Set if it names the git repository: whether a call that takes the whole repository would meet a protected
    /// file.
    pub repository: Option<Protection>,
    pub remote_unknown: bool,
}

/// A resolver with no links and no git remotes. Nothing is lost, since a call can also give their targets directly.
struct EmptyMachine {
    /// The sample stands for a path that a setting makes the host execute.
    executes: bool,
}

impl Resolver for EmptyMachine {
    fn entry(&self, _: &Path) -> io::Result<PathEntry> {
        Ok(PathEntry::Missing)
    }

    fn is_host_executed(&self, _: &HostExecuted, _: &Path, _: bool) -> bool {
        self.executes
    }

    fn git_remote_urls(&self, _: &Path, _: Option<&str>, _: Direction) -> Vec<String> {
        Vec::new()
    }
}

pub(super) fn is_supposed(sample: &Value) -> bool {
    match sample {
        Value::String(text) => text.contains(SUPPOSED_HOST_EXECUTED),
        Value::Array(elements) => elements.iter().any(is_supposed),
        Value::Object(members) => members.values().any(is_supposed),
        _ => false,
    }
}

pub(super) struct SampleReader<'a> {
    analysis: &'a Analysis<'a>,
    target: &'a Target<'a>,
    pub side: &'a PolicySide<'a>,
    may_take_trees: bool,
    pub facts: IndexSet<ValueFacts>,
    known: HashMap<(Role, String, [bool; 3]), [usize; 2]>,
    pub steps: usize,
}

impl<'a> SampleReader<'a> {
    pub(super) fn new(analysis: &'a Analysis<'a>, target: &'a Target<'a>, side: &'a PolicySide<'a>) -> Self {
        let planned = side.arguments().flat_map(|argument| argument.roles.possible());
        let mut roles = planned.chain(side.plan.iter().flat_map(|plan| plan.inferred_roles).copied());
        let may_take_trees = side.plan.as_ref().is_some_and(|plan| plan.takes_trees)
            || roles.any(|role| role == Role::DeletePath);
        Self {
            analysis,
            target,
            side,
            may_take_trees,
            facts: IndexSet::new(),
            known: HashMap::new(),
            steps: 0,
        }
    }

    /// Also returns the spellings under which a resource or prompt may be looked up.
    pub(super) fn read(
        &mut self,
        name: &str,
        arguments: &Arguments,
        plan: Option<&ToolPlan>,
    ) -> (SampleReading, Vec<String>) {
        const COST: usize = 20;
        self.steps += COST;
        let request = Request { method: self.target.method_name, name, arguments, working_dir: None };
        let bare = EmptyMachine {
            executes: name.contains(SUPPOSED_HOST_EXECUTED) || is_supposed(arguments.value()),
        };
        let Ok(resolved) = resolve_by(self.side.server, self.target.method, &request, &bare, plan) else {
            return (SampleReading { refused: true, ..SampleReading::default() }, Vec::new());
        };
        let call = resolved.call;
        let sweeps = |path: &Path| match self.side.sweeps() {
            Some(_) => self.agreed(|places| self.analysis.sweeps(places, path)),
            None => Some(false),
        };
        let repository = resolved.repository.as_deref().map(sweeps);
        let facts = call.items.iter().map(|item| self.both_forms(item, &call)).collect();
        let reading = SampleReading {
            refused: false,
            roles: call.roles,
            facts,
            repository,
            remote_unknown: call.remote_unknown,
        };
        (reading, call.uri_readings)
    }

    fn agreed(&self, ask: impl Fn(&Places) -> bool) -> Protection {
        let mut answers = self.analysis.policies.iter().map(|policy| ask(&policy.places));
        answers.next().filter(|first| answers.all(|answer| answer == *first))
    }

    fn both_forms(&mut self, item: &RoleValue, call: &Call) -> [usize; 2] {
        let key = (item.role, item.text.clone(), [item.judged, item.tree, item.host_executed]);
        if let Some(known) = self.known.get(&key) {
            return *known;
        }
        let plain = self.fact(item, call);
        let tree = match self.may_take_trees && item.role.is_path() && !item.tree {
            true => self.fact(&RoleValue { tree: true, ..item.clone() }, call),
            false => plain,
        };
        self.known.insert(key, [plain, tree]);
        [plain, tree]
    }

    fn fact(&mut self, item: &RoleValue, call: &Call) -> usize {
        let (side, server, tool) = (self.side, self.side.server, self.target.tool);
        let mut ids: Vec<_> = if self.target.is_tool() && !item.tree {
            let subject = Some(Subject::Value(item));
            let guards = server.candidate_guards(tool, subject).map(|at| side.guards_from + at);
            let invariant_rules = side.rules.range(side.invariants_from..).map(|(id, _)| *id);
            server.candidate_rules(tool, subject).chain(guards).chain(invariant_rules).collect()
        } else {
            side.rules.keys().copied().collect()
        };
        ids.dedup();
        self.steps += 4 + ids.len() / 2;
        let mut hits = Vec::new();
        for (id, rule) in ids.into_iter().filter_map(|id| Some((id, side.rules.get(&id)?))) {
            let is_guard = (side.guards_from..side.invariants_from).contains(&id);
            let tests = rule.values.iter().enumerate().filter(|(_, test)| test.roles.contains(&item.role));
            for (position, test) in tests.filter(|_| item.judged || is_guard) {
                let level = rule.test(test, item, call);
                hits.extend((level != Match::No).then_some(((id, position), level)));
            }
        }
        let is_protected = |places: &Places| {
            item.role.is_path()
                && (places.is_protected(item.path())
                    || (item.tree && !places.protected_below(item.path()).is_empty()))
        };
        let address = item.address.as_ref().filter(|_| item.judged);
        let fact = ValueFacts {
            role: item.role,
            judged: item.judged,
            tree: item.tree,
            hits,
            in_workspace: server.policy.ironcurtain_from.is_some()
                && server.facts.local
                && item.role.is_path()
                && server.policy.places.in_workspace(item.path()),
            protected: self.agreed(is_protected),
            denied_domain: address.is_some_and(|it| it.matches_any(&server.denied_domains) != Match::No),
            outside_allowed_domains: address
                .is_some_and(|it| it.matches_any(&server.allowed_domains) != Match::Fully),
        };
        self.facts.insert_full(fact).0
    }
}
