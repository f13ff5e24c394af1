//! Boolean functions as binary decision diagrams, in which equal functions are the same node.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasherDefault, Hasher};

use super::scope::{Budget, TooLarge};
use crate::verdict::Match;

/// The limit for one tool. A step makes at most one node, so three node numbers fit in a `u64`.
const MAX_STEPS: usize = 2_000_000;
/// This bounds the stack, because operations recurse once for each variable.
const MAX_VARIABLES: usize = 8_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Formula(u32);

pub(super) const FALSE: Formula = Formula(0);
pub(super) const TRUE: Formula = Formula(1);

impl From<bool> for Formula {
    fn from(holds: bool) -> Self {
        Self(holds.into())
    }
}

/// A [`Match`] that depends on the call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct MatchFormula {
    /// Holds where the match is partial or full.
    pub may: Formula,
    pub full: Formula,
}

impl From<Match> for MatchFormula {
    fn from(level: Match) -> Self {
        Self { may: (level != Match::No).into(), full: (level == Match::Fully).into() }
    }
}

impl From<Formula> for MatchFormula {
    fn from(holds: Formula) -> Self {
        Self { may: holds, full: holds }
    }
}

/// The variables that are true.
#[derive(Debug, Default)]
pub(crate) struct Assignment(BTreeSet<u32>);

#[derive(Clone, Copy)]
struct Node {
    variable: u32,
    low: Formula,
    high: Formula,
}

/// Past a limit, results are meaningless and [`Logic::settle`] fails.
pub(crate) struct Logic(RefCell<NodeStore>);

struct NodeStore {
    nodes: Vec<Node>,
    unique: Table<Formula>,
    computed: Table<Formula>,
    /// The cost of making each variable true. An example call is the assignment with the lowest total cost.
    costs: Vec<u32>,
    steps: usize,
    charged: usize,
}

impl Logic {
    pub(super) fn new() -> Self {
        let nodes = [FALSE, TRUE].map(|leaf| Node { variable: u32::MAX, low: leaf, high: leaf }).into();
        let (unique, computed) = Default::default();
        Self(RefCell::new(NodeStore { nodes, unique, computed, costs: Vec::new(), steps: 0, charged: 0 }))
    }

    /// Charges the work so far. Call it before relying on a result.
    pub(super) fn settle(&self, budget: &Budget) -> Result<(), TooLarge> {
        let store = &mut *self.0.borrow_mut();
        let before = std::mem::replace(&mut store.charged, store.steps);
        budget.spend(store.steps - before)?;
        if store.steps >= MAX_STEPS { Err(TooLarge::Tool) } else { Ok(()) }
    }

    pub(super) fn variable(&self, cost: u32) -> Formula {
        let store = &mut *self.0.borrow_mut();
        if store.costs.len() == MAX_VARIABLES {
            store.steps = MAX_STEPS;
            return FALSE;
        }
        store.costs.push(cost);
        store.node(store.costs.len() as u32 - 1, FALSE, TRUE)
    }

    /// One formula for each cost, of which exactly one holds.
    pub(super) fn choice(&self, costs: &[u32]) -> Vec<Formula> {
        let Some((cheapest, least)) = costs.iter().enumerate().min_by_key(|(_, cost)| **cost) else {
            return Vec::new();
        };
        let (mut options, mut open) = (vec![FALSE; costs.len()], TRUE);
        for (index, cost) in costs.iter().enumerate().filter(|(index, _)| *index != cheapest) {
            let variable = self.variable(cost - least);
            options[index] = self.and(open, variable);
            open = self.without(open, variable);
        }
        options[cheapest] = open;
        options
    }

    pub(super) fn either(&self, condition: Formula, then: Formula, otherwise: Formula) -> Formula {
        self.0.borrow_mut().either(condition, then, otherwise)
    }

    pub(super) fn and(&self, one: Formula, other: Formula) -> Formula {
        self.either(one, other, FALSE)
    }

    pub(super) fn or(&self, one: Formula, other: Formula) -> Formula {
        self.either(one, TRUE, other)
    }

    pub(super) fn not(&self, formula: Formula) -> Formula {
        self.either(formula, FALSE, TRUE)
    }

    pub(super) fn without(&self, one: Formula, other: Formula) -> Formula {
        self.either(other, FALSE, one)
    }

    pub(super) fn any(&self, formulas: impl IntoIterator<Item = Formula>) -> Formula {
        // Combine in pairs, because adding one late variable at a time would copy the whole diagram each time.
        let mut rest: Vec<_> = formulas.into_iter().filter(|formula| *formula != FALSE).collect();
        while rest.len() > 1 {
            rest = rest.chunks(2).map(|pair| self.or(pair[0], pair[pair.len() - 1])).collect();
        }
        rest.pop().unwrap_or(FALSE)
    }

    pub(super) fn all(&self, formulas: impl IntoIterator<Item = Formula>) -> Formula {
        formulas.into_iter().fold(TRUE, |all, next| self.and(all, next))
    }

    pub(super) fn weaker(&self, one: MatchFormula, other: MatchFormula) -> MatchFormula {
        MatchFormula { may: self.and(one.may, other.may), full: self.and(one.full, other.full) }
    }

    /// The level of the case that holds. The cases exclude each other.
    pub(super) fn by_cases(&self, cases: &[(Formula, MatchFormula)]) -> MatchFormula {
        let part = |of: fn(&MatchFormula) -> Formula| {
            self.any(cases.iter().map(|(case, it)| self.and(*case, of(it))))
        };
        MatchFormula { may: part(|level| level.may), full: part(|level| level.full) }
    }

    /// [`Match::of_all`] over the values that are present.
    pub(super) fn of_all(&self, values: impl IntoIterator<Item = (Formula, Match)>) -> MatchFormula {
        let values: Vec<_> = values.into_iter().collect();
        let other_than = |level| self.any(values.iter().filter(|it| it.1 != level).map(|it| it.0));
        let may = other_than(Match::No);
        MatchFormula { may, full: self.without(may, other_than(Match::Fully)) }
    }

    /// The formula, with the variables of `fixed`, a conjunction, taking the values that it gives them.
    pub(super) fn given(&self, formula: Formula, fixed: Formula) -> Formula {
        self.0.borrow_mut().given(formula, fixed, &mut Table::default())
    }

    pub(super) fn holds(&self, mut formula: Formula, assignment: &Assignment) -> bool {
        let store = self.0.borrow();
        while formula != TRUE && formula != FALSE {
            let node = store.nodes[formula.0 as usize];
            formula = if assignment.0.contains(&node.variable) { node.high } else { node.low };
        }
        formula == TRUE
    }

    pub(super) fn cheapest(&self, mut formula: Formula) -> Option<Assignment> {
        let store = &mut *self.0.borrow_mut();
        let (mut costs, mut assignment) = (Table::default(), Assignment::default());
        while formula != TRUE && formula != FALSE {
            let node = store.nodes[formula.0 as usize];
            let is_needed = store.cost(node.low, &mut costs) > store.cost(formula, &mut costs);
            assignment.0.extend(is_needed.then_some(node.variable));
            formula = if is_needed { node.high } else { node.low };
        }
        store.steps += costs.len();
        (formula == TRUE).then_some(assignment)
    }
}

impl NodeStore {
    fn node(&mut self, variable: u32, low: Formula, high: Formula) -> Formula {
        if low == high {
            return low;
        }
        *self.unique.entry(key(variable, low, high)).or_insert_with(|| {
            self.nodes.push(Node { variable, low, high });
            Formula(self.nodes.len() as u32 - 1)
        })
    }

    fn either(&mut self, condition: Formula, then: Formula, otherwise: Formula) -> Formula {
        match (condition, then, otherwise) {
            (TRUE, ..) => return then,
            (FALSE, ..) => return otherwise,
            (_, TRUE, FALSE) => return condition,
            _ if then == otherwise => return then,
            _ if self.steps >= MAX_STEPS => return FALSE,
            _ => {}
        }
        let key = key(condition.0, then, otherwise);
        if let Some(known) = self.computed.get(&key) {
            return *known;
        }
        self.steps += 1;
        let first = |formula: Formula| self.nodes[formula.0 as usize].variable;
        let variable = first(condition).min(first(then)).min(first(otherwise));
        let (c, t, o) =
            (self.split(condition, variable), self.split(then, variable), self.split(otherwise, variable));
        let (low, high) = (self.either(c.0, t.0, o.0), self.either(c.1, t.1, o.1));
        let result = self.node(variable, low, high);
        self.computed.insert(key, result);
        result
    }

    fn split(&self, formula: Formula, variable: u32) -> (Formula, Formula) {
        let node = self.nodes[formula.0 as usize];
        if node.variable == variable { (node.low, node.high) } else { (formula, formula) }
    }

    fn given(&mut self, formula: Formula, fixed: Formula, known: &mut Table<Formula>) -> Formula {
        let (node, next) = (self.nodes[formula.0 as usize], self.nodes[fixed.0 as usize]);
        if node.variable == u32::MAX || next.variable == u32::MAX || self.steps >= MAX_STEPS {
            return formula;
        }
        if next.variable <= node.variable {
            let (low, high) = self.split(formula, next.variable);
            let (formula, rest) = if next.low == FALSE { (high, next.high) } else { (low, next.low) };
            return self.given(formula, rest, known);
        }
        let key = key(0, formula, fixed);
        if let Some(known) = known.get(&key) {
            return *known;
        }
        self.steps += 1;
        let (low, high) = (self.given(node.low, fixed, known), self.given(node.high, fixed, known));
        let result = self.node(node.variable, low, high);
        known.insert(key, result);
        result
    }

    fn cost(&self, formula: Formula, known: &mut Table<u32>) -> u32 {
        match (formula, known.get(&formula.0.into())) {
            (FALSE, _) => u32::MAX,
            (TRUE, _) => 0,
            (_, Some(cost)) => *cost,
            _ => {
                let node = self.nodes[formula.0 as usize];
                let high = self.cost(node.high, known).saturating_add(self.costs[node.variable as usize]);
                let cost = self.cost(node.low, known).min(high);
                known.insert(formula.0.into(), cost);
                cost
            }
        }
    }
}

fn key(first: u32, second: Formula, third: Formula) -> u64 {
    u64::from(first) << 42 | u64::from(second.0) << 21 | u64::from(third.0)
}

type Table<T> = HashMap<u64, T, BuildHasherDefault<KeyHasher>>;

/// The keys are our own numbers, so the standard hash's defence against chosen keys would only cost time.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64(u64::from(*byte)));
    }

    fn write_u64(&mut self, key: u64) {
        let product = u128::from(self.0 ^ key) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_has_8000_variables() {
        for (count, settled) in [(8000, Ok(())), (8001, Err(TooLarge::Tool))] {
            let logic = Logic::new();
            for _ in 0..count {
                logic.variable(0);
            }
            assert_eq!(logic.settle(&Budget::default()), settled);
        }
    }

    #[test]
    fn a_tool_is_given_up_at_its_two_millionth_step() {
        let logic = Logic::new();
        let [a, b, c] = [0; 3].map(|cost| logic.variable(cost));
        logic.0.borrow_mut().steps = 1_999_998;
        for (other, settled) in [(b, Ok(())), (c, Err(TooLarge::Tool))] {
            logic.and(a, other);
            assert_eq!(logic.settle(&Budget::default()), settled);
        }
    }
}
