//! Faults in one policy: broken invariants, rules that do nothing, and rules that are easy to get round.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use super::classes::Universe;
use super::logic::{FALSE, Formula};
use super::model::Model;
use super::model::outline::{Outline, RuleId};
use super::model::verdicts::Cause;
use super::targets::{Binding, Target};
use super::{Invariant, Scope, TooLarge, report};
use crate::judge::resolve::resolve;
use crate::rules::Rule;
use crate::{Arguments, Decision, Policy, Resolver, ServerRequest, Verdict};

const MAX_CANDIDATES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    BrokenInvariant,
    /// Neither shown nor ruled out.
    Undecided,
    UnknownTool,
    /// One more value in a call gets it past a deny or escalate rule.
    Slip,
    /// Earlier rules decide all that it matches.
    Shadowed,
    /// No call matches it.
    Unreachable,
    /// A server or tool that nothing names, though it may exist.
    DoubtfulName,
    /// No rule matches any call to the tool.
    Uncovered,
}

impl Fault {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::BrokenInvariant => "invariant",
            Self::Undecided => "unknown",
            Self::UnknownTool => "unknown-tool",
            Self::Slip => "extra-value",
            Self::Shadowed => "shadowed",
            Self::Unreachable => "unreachable",
            Self::DoubtfulName => "doubtful-name",
            Self::Uncovered => "uncovered-tool",
        }
    }

    /// The others are warnings.
    pub fn is_error(self) -> bool {
        self < Self::DoubtfulName
    }
}

#[derive(Debug, Clone)]
pub struct Finding {
    pub fault: Fault,
    /// The rule, guard or invariant that it is about.
    pub name: Option<String>,
    /// For a built-in policy, its name.
    pub file: PathBuf,
    pub line: Option<usize>,
    pub message: String,
    pub examples: Vec<Example>,
    pub fix: Option<String>,
}

/// A call and the engine's verdict on it.
#[derive(Debug, Clone)]
pub struct Example {
    pub call: ServerRequest,
    pub verdict: Verdict,
    /// What must be true of the running server. Without one, `policy eval` gives this verdict.
    pub supposing: Option<String>,
}

/// Holds the policy to its own invariants and to `more`. An invariant that no finding names was proved.
pub fn check(
    policy: &Arc<Policy>,
    more: &[Invariant],
    scope: &Scope,
    resolver: &dyn Resolver,
) -> Vec<Finding> {
    let invariants = [policy.invariants(), more].concat();
    let universe = Universe::new(std::slice::from_ref(policy), &invariants, scope, resolver);
    let mut survey = Survey::default();
    if let Err(error) = survey.run(&universe) {
        survey.gaps.insert(error.to_string());
    }
    report::findings(&universe, survey)
}

/// What is known about each rule, guard and invariant after looking at every target.
#[derive(Default)]
pub(super) struct Survey {
    pub bindings: Vec<Binding>,
    /// It may decide or fire for some call.
    pub used: BTreeSet<RuleId>,
    /// It may match some call. With an example that other rules decide, if there is one.
    pub matched: BTreeMap<RuleId, Option<Example>>,
    /// The call that it restricts, and the one with a value more.
    pub slips: BTreeMap<RuleId, [Example; 2]>,
    /// By the position of the invariant, with whether the example is contrived.
    pub broken: BTreeMap<usize, (bool, Example)>,
    /// Invariants that the model breaks, with where.
    pub doubted: BTreeMap<usize, String>,
    /// The tools that no rule matches, by server.
    pub uncovered: BTreeMap<String, Vec<Example>>,
    /// Why some calls were not looked at.
    pub gaps: BTreeSet<String>,
    /// By the signature of a target: a call to it, if no rule matches any.
    known: HashMap<String, Option<Arguments>>,
}

impl Survey {
    fn run(&mut self, universe: &Universe) -> Result<(), TooLarge> {
        let (servers, is_partial) = universe.servers()?;
        let bindings =
            servers.into_iter().map(|server| universe.bind(server)).collect::<Result<Vec<_>, _>>()?;
        if is_partial || bindings.iter().any(|binding| binding.is_partial) {
            self.gaps.insert("the globs on server and tool names combine in too many ways".into());
        }
        let mut visit_all = || {
            bindings.iter().try_for_each(|plain| self.visit(universe, plain))?;
            for plain in &bindings {
                for supposition in universe.suppositions(plain) {
                    self.visit(universe, &universe.suppose(plain, supposition)?)?;
                }
            }
            Ok(())
        };
        let result = visit_all();
        self.bindings = bindings;
        result
    }

    fn visit(&mut self, universe: &Universe, binding: &Binding) -> Result<(), TooLarge> {
        let mut uncovered = BTreeMap::<&str, Option<Example>>::new();
        for target in binding.targets() {
            let outline = Outline::new(universe, &target);
            universe.budget.spend(100 + outline.sides[0].rules.len())?;
            let signature = outline.signature();
            if !self.known.contains_key(&signature) {
                let arguments = match self.examine(universe, &outline) {
                    Err(error @ TooLarge::Tool) => {
                        self.gaps.insert(format!("{}: {error}", describe(&target)));
                        None
                    }
                    result => result?,
                };
                self.known.insert(signature.clone(), arguments);
            }
            if target.is_tool()
                && binding.named.contains(target.tool)
                && binding.supposition.words().is_none()
            {
                // A tool of two packs is covered if either form is.
                let example =
                    self.known[&signature].clone().map(|it| judge(universe, &target, target.request("", it)));
                let is_covered = example.is_none();
                uncovered.entry(target.tool).or_insert(example).take_if(|_| is_covered);
            }
        }
        let examples = uncovered.into_values().flatten().filter(|it| it.verdict.decision == Decision::Deny);
        self.uncovered.entry(binding.server.facts.name.clone()).or_default().extend(examples);
        Ok(())
    }

    fn examine(&mut self, universe: &Universe, outline: &Outline) -> Result<Option<Arguments>, TooLarge> {
        let model = Model::new(universe, outline, true)?;
        let (logic, verdicts, side) = (&model.space.logic, &model.verdicts[0], &outline.sides[0]);
        let judged = logic.without(model.space.possible(), verdicts.refused);
        let calls = |cause| logic.and(judged, verdicts.involve(logic, cause));
        self.gaps.extend(model.gap.map(str::to_owned));
        for (&id, rule) in side.rules.range(..side.promises_from) {
            if !self.used.contains(&id) && calls(Cause::Rule(id)) != FALSE {
                self.used.insert(id);
            }
            if !self.used.contains(&id) && self.matched.get(&id).is_none_or(Option::is_none) {
                let matching = calls(Cause::Match(id));
                let example = first(universe, outline, &model, matching, |it| it.verdict != rule.verdict);
                self.matched.extend((matching != FALSE).then_some((id, example.map(|(_, example)| example))));
            }
        }
        self.hold_to_invariants(universe, outline, &model);
        self.find_slips(universe, outline, &model);

        let rules = side.rules.range(..side.guards_from).map(|(id, _)| Cause::Rule(*id));
        let covered = logic.any(rules.chain([Cause::Containment]).map(calls));
        let is_covered = logic.and(covered, model.declared()) != FALSE;
        let example = (!is_covered).then(|| model.candidate(judged).or_else(|| model.candidate(true.into())));
        model.settle()?;
        Ok(example.flatten().map(|candidate| candidate.request.arguments))
    }

    fn hold_to_invariants(&mut self, universe: &Universe, outline: &Outline, model: &Model) {
        let (logic, verdicts) = (&model.space.logic, &model.verdicts[0]);
        let mut next_id = outline.sides[0].promises_from;
        for (index, invariant) in universe.invariants.iter().enumerate() {
            let id = next_id;
            next_id += 1 + invariant.exemptions.len();
            let exempt = logic.any((id + 1..next_id).map(|id| verdicts.involve(logic, Cause::Exemption(id))));
            let covered = logic.without(verdicts.involve(logic, Cause::Rule(id)), exempt);
            let least = invariant.condition.decision();
            let breaking =
                logic.all([covered, verdicts.are_laxer_than(logic, least), model.space.possible()]);
            if breaking == FALSE || self.broken.get(&index).is_some_and(|(is_contrived, _)| !is_contrived) {
                continue;
            }
            self.doubted.entry(index).or_insert_with(|| describe(outline.target));
            let breaks = |it: &Example| {
                it.verdict.decision < least && is_covered(universe, outline, invariant, &it.call)
            };
            if let Some((is_contrived, example)) = first(universe, outline, model, breaking, breaks)
                && (!self.broken.contains_key(&index) || (!is_contrived && example.supposing.is_none()))
            {
                self.broken.insert(index, (is_contrived, example));
            }
        }
    }

    fn find_slips(&mut self, universe: &Universe, outline: &Outline, model: &Model) {
        let (logic, verdicts, side) = (&model.space.logic, &model.verdicts[0], &outline.sides[0]);
        for decision in [Decision::Deny, Decision::Escalate] {
            let is_open =
                |(id, rule): &(&RuleId, &&Rule)| rule.decision() == decision && !self.slips.contains_key(id);
            let rules: Vec<_> = side.rules.range(..side.guards_from).filter(is_open).collect();
            let by_rules = logic.any(rules.iter().map(|(id, _)| verdicts.involve(logic, Cause::Rule(**id))));
            let restricted = logic.all([by_rules, verdicts.are(logic, decision), model.complete()]);
            let restricted = logic.without(restricted, verdicts.refused);
            if restricted == FALSE {
                continue;
            }
            let laxer = logic.and(verdicts.are_laxer_than(logic, decision), model.space.possible());
            for addition in model.additions() {
                let slipping = logic.all([logic.given(laxer, addition.after), restricted, addition.before]);
                let Some(candidate) = model.candidate(slipping) else { continue };
                let mut arguments =
                    candidate.request.arguments.value().as_object().cloned().unwrap_or_default();
                let value = match arguments.get(addition.key) {
                    None if !addition.key.ends_with('s') => addition.value.clone(),
                    given => {
                        let given =
                            given.map(|it| it.as_array().cloned().unwrap_or_else(|| vec![it.clone()]));
                        given.into_iter().flatten().chain([addition.value.clone()]).collect()
                    }
                };
                arguments.insert(addition.key.to_owned(), value);
                let longer =
                    ServerRequest { arguments: Arguments::of(arguments), ..candidate.request.clone() };
                let [before, after] =
                    [candidate.request, longer].map(|call| judge(universe, outline.target, call));
                let rule = rules.iter().find(|(_, rule)| rule.verdict == before.verdict);
                if let Some((id, _)) = rule.filter(|_| after.verdict.decision < decision) {
                    self.slips.entry(**id).or_insert([before, after]);
                }
            }
        }
    }
}

fn describe(target: &Target) -> String {
    format!("{} {}", target.server_name(), if target.is_tool() { target.tool } else { target.method_name })
}

fn judge(universe: &Universe, target: &Target, call: ServerRequest) -> Example {
    let verdict = target.binding.sides[0].judge(&call.request(), universe.resolver).verdict;
    Example { call, verdict, supposing: target.binding.supposition.words() }
}

/// The plainest of these calls that the engine confirms, with whether it is contrived.
fn first(
    universe: &Universe,
    outline: &Outline,
    model: &Model,
    mut calls: Formula,
    confirms: impl Fn(&Example) -> bool,
) -> Option<(bool, Example)> {
    for _ in 0..MAX_CANDIDATES {
        let candidate = model.candidate(calls)?;
        calls = model.space.logic.without(calls, candidate.formula);
        let example = judge(universe, outline.target, candidate.request);
        if confirms(&example) {
            return Some((candidate.is_contrived, example));
        }
    }
    None
}

/// Asks the engine's own matching whether the invariant speaks of this call.
fn is_covered(universe: &Universe, outline: &Outline, invariant: &Invariant, call: &ServerRequest) -> bool {
    let resolved =
        resolve(outline.sides[0].server, outline.target.method, &call.request(), universe.resolver);
    resolved.and_then(|resolved| invariant.covers(resolved.call)).unwrap_or(false)
}
