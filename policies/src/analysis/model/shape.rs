//! A JSON value that is not known yet: a choice among samples, a list of any of them, or an object of more shapes.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::conditions::ConditionSamples;
use super::reading::is_supposed;
use super::space::VariableSpace;
use crate::analysis::logic::{Assignment, FALSE, Formula, MatchFormula, TRUE};
use crate::analysis::scope::TooLarge;
use crate::rules::argument::{ArgumentTest, Operator};
use crate::verdict::Match;

const MAX_ELEMENT_CLASSES: usize = 256;
/// Bounds an example's length, since it needs an element for each position before the one that is tested.
const MAX_POSITION: usize = 1024;
const MAX_DEPTH: usize = 32;

/// The cost of each unusual feature of an example call. The cheapest call is the one shown.
pub(super) mod cost {
    pub(crate) const VALUE: u32 = 100;
    pub(crate) const ODD_VALUE: u32 = 150;
    pub(crate) const LEFT_OUT: u32 = 400;
    pub(crate) const EMPTY: u32 = 500;
    pub(crate) const UNDECLARED: u32 = 600;
    pub(crate) const SUPPOSED: u32 = 2000;
}

/// The samples and costs that an argument's roles add to those of its `args` conditions.
pub(super) struct RoleSamples<'a> {
    pub samples: &'a [Value],
    pub cost_if_absent: u32,
    pub cost_if_given: u32,
    /// Gives the same number to two values exactly if the engine resolves them alike.
    pub read: &'a mut dyn FnMut(Option<&Value>) -> usize,
}

pub(super) struct ValueShape {
    depth: usize,
    /// The samples for the value as a whole, each with the condition that selects it. The first stands for an absent
    /// value.
    pub wholes: Vec<(Formula, Option<Value>)>,
    pub list: Formula,
    /// Whether the list, if it is one, holds an element of this class.
    pub elements: Vec<(Formula, Value)>,
    positions: BTreeMap<usize, ValueShape>,
    pub object: Formula,
    members: IndexMap<String, ValueShape>,
    /// Set if the samples may miss a class: the condition that selects a made-up value, and each test's free result
    /// on it.
    unsampled: Option<(Formula, HashMap<String, MatchFormula>)>,
}

impl ValueShape {
    fn nested(space: &VariableSpace, tests: &[&ArgumentTest], depth: usize) -> Result<Self, TooLarge> {
        if depth > MAX_DEPTH {
            return Err(TooLarge::Tool);
        }
        let content = RoleSamples { samples: &[], cost_if_absent: 0, cost_if_given: 0, read: &mut |_| 0 };
        Self::new(space, tests, depth, &ConditionSamples::new(space.analysis, tests, depth)?, content)
    }

    /// The first `depth` steps of each test's pointer lead here.
    pub(super) fn new(
        space: &VariableSpace,
        tests: &[&ArgumentTest],
        depth: usize,
        conditions: &ConditionSamples,
        content: RoleSamples,
    ) -> Result<Self, TooLarge> {
        let logic = &space.logic;
        let mut below = IndexMap::<&str, Vec<_>>::new();
        for test in tests.iter().filter(|test| test.pointer.len() > depth) {
            below.entry(&test.pointer[depth]).or_default().push(*test);
        }
        let (for_each, lacks_elements) = match below.get("*") {
            Some(tests) => Self::enumerate(space, tests, depth + 1)?,
            None => (Vec::new(), false),
        };
        let count =
            conditions.others.len() + content.samples.len() + conditions.strings.len() + for_each.len();
        space.analysis.budget.spend(count * (1 + tests.len()))?;
        let cost_of = |value: &Value, levels: &[Match], rank: usize| match value {
            _ if value.is_null() || value == "" || *value == json!([]) => cost::EMPTY,
            _ if is_supposed(value) => cost::SUPPOSED,
            _ if levels.contains(&Match::Partly) => cost::VALUE + cost::ODD_VALUE,
            _ => cost::VALUE + rank.min(40) as u32,
        };

        let scalars = conditions.others.iter().chain(content.samples).chain(&conditions.strings);
        let empty = [Value::Null, json!([]), json!("")];
        let (mut wholes, mut costs, mut seen) = (vec![None], vec![content.cost_if_absent], HashSet::new());
        for value in scalars.filter(|_| !tests.is_empty()).chain(&empty) {
            let levels: Vec<_> = tests.iter().map(|test| test.level_at(Some(value), depth)).collect();
            let cost = content.cost_if_given + cost_of(value, &levels, wholes.len());
            if seen.insert((levels, (content.read)(Some(value)))) {
                wholes.push(Some(value.clone()));
                costs.push(cost);
            }
        }
        let is_scalar = !tests.is_empty() && below.is_empty();
        costs.push(content.cost_if_given + if is_scalar { cost::ODD_VALUE } else { 0 } + 1);
        let is_keyed = below.keys().any(|step| *step != "*" && step.parse::<usize>().is_err());
        costs.extend(
            (!tests.is_empty()).then_some(content.cost_if_given + if is_keyed { 1 } else { cost::EMPTY }),
        );
        let options = logic.choice(&costs);
        let (list, object) = (options[wholes.len()], options.get(wholes.len() + 1).copied().unwrap_or(FALSE));

        let (mut elements, mut seen) = (Vec::new(), HashSet::new());
        let not_a_string = (!tests.is_empty()).then_some(json!(0));
        for value in for_each.iter().chain(content.samples).chain(&conditions.strings).chain(&not_a_string) {
            let levels: Vec<_> =
                tests.iter().flat_map(|test| levels_as_element(test, value, depth)).collect();
            let cost = cost_of(value, &levels, elements.len());
            if seen.insert((levels, (content.read)(Some(&json!([value]))))) {
                let is_odd = !value.is_string() && for_each.is_empty();
                elements
                    .push((logic.variable(cost + if is_odd { cost::LEFT_OUT } else { 0 }), value.clone()));
            }
        }
        let (mut positions, mut members) = (BTreeMap::<usize, Vec<_>>::new(), IndexMap::new());
        for (step, tests) in &below {
            members.insert((*step).to_owned(), Self::nested(space, tests, depth + 1)?);
            if let Ok(position) = step.parse() {
                positions.entry(position).or_default().extend(tests);
            }
        }
        let positions =
            positions.into_iter().map(|(at, tests)| Ok((at, Self::nested(space, &tests, depth + 1)?)));
        let positions: BTreeMap<_, _> = positions.collect::<Result<_, _>>()?;
        let filled = positions.values().map(|shape| logic.not(shape.absent()));
        space.require(logic.either(list, logic.any(elements.iter().map(|it| it.0).chain(filled)), TRUE));

        let is_read_twice = below.contains_key("*")
            && tests
                .iter()
                .any(|it| it.pointer.len() == depth && it.operators.iter().any(|op| it.looks_into(op)));
        let unsampled = (conditions.is_partial || lacks_elements || is_read_twice).then(|| {
            let any_level = || {
                let may = logic.variable(0);
                MatchFormula { may, full: logic.and(may, logic.variable(0)) }
            };
            (space.made_up(), tests.iter().map(|test| (test.meaning(), any_level())).collect())
        });
        let wholes = options.into_iter().zip(wholes).collect();
        Ok(Self { depth, wholes, list, elements, positions, object, members, unsampled })
    }

    /// One value for each way to pass and fail the tests, and whether some way has none.
    fn enumerate(
        outer: &VariableSpace,
        tests: &[&ArgumentTest],
        depth: usize,
    ) -> Result<(Vec<Value>, bool), TooLarge> {
        let space = VariableSpace::new(outer.analysis);
        let (shape, logic) = (Self::nested(&space, tests, depth)?, &space.logic);
        let levels: Vec<_> = tests.iter().map(|test| shape.level(&space, test)).collect();
        let (mut rest, mut values) = (logic.without(space.possible(), shape.absent()), Vec::new());
        while let Some(choice) =
            logic.cheapest(logic.and(rest, space.real())).filter(|_| values.len() < MAX_ELEMENT_CLASSES)
        {
            let value = shape.value(&space, &choice).0.unwrap_or_default();
            let wanted =
                levels.iter().map(|it| (logic.holds(it.may, &choice), logic.holds(it.full, &choice)));
            let got = tests.iter().map(|test| test.level_at(Some(&value), depth));
            if !wanted.eq(got.map(|level| (level != Match::No, level == Match::Fully))) {
                break;
            }
            let as_chosen = |it: Formula| if logic.holds(it, &choice) { it } else { logic.not(it) };
            rest =
                logic.without(rest, logic.all(levels.iter().flat_map(|it| [it.may, it.full]).map(as_chosen)));
            values.push(value);
        }
        logic.settle(&space.analysis.budget)?;
        Ok((values, rest != FALSE))
    }

    pub(super) fn absent(&self) -> Formula {
        self.wholes[0].0
    }

    pub(super) fn is_nested(&self) -> bool {
        !self.members.is_empty()
    }

    /// How far this value matches the test. It mirrors `ArgumentTest::descend`.
    pub(super) fn level(&self, space: &VariableSpace, test: &ArgumentTest) -> MatchFormula {
        let logic = &space.logic;
        let (of_list, of_object) = match test.pointer.get(self.depth) {
            None => {
                let levels = test.operators.iter().map(|operator| self.of_list(space, test, operator));
                let of_list = levels.fold(TRUE.into(), |all, next| logic.weaker(all, next));
                (of_list, test.level_at(Some(&json!({"\0": 0})), self.depth).into())
            }
            Some(step) => {
                let each =
                    self.elements.iter().map(|(held, it)| (*held, test.level_at(Some(it), self.depth + 1)));
                let of_list = match step.parse().ok().and_then(|position| self.positions.get(&position)) {
                    Some(shape) => shape.level(space, test),
                    None if step == "*" => logic.of_all(each),
                    None => Match::Partly.into(),
                };
                (of_list, self.members[step].level(space, test))
            }
        };
        let wholes =
            self.wholes.iter().map(|(case, it)| (*case, test.level_at(it.as_ref(), self.depth).into()));
        let level = logic
            .by_cases(&wholes.chain([(self.list, of_list), (self.object, of_object)]).collect::<Vec<_>>());
        match &self.unsampled {
            Some((case, levels)) => {
                logic.by_cases(&[(*case, levels[&test.meaning()]), (logic.not(*case), level)])
            }
            None => level,
        }
    }

    fn of_list(&self, space: &VariableSpace, test: &ArgumentTest, operator: &Operator) -> MatchFormula {
        let as_a_whole = operator.level_of(&json!([{"\0": 0}])).into();
        if !test.looks_into(operator) {
            return as_a_whole;
        }
        let logic = &space.logic;
        let mixed = logic.any(self.elements.iter().filter(|it| !it.1.is_string()).map(|it| it.0));
        let each = logic.of_all(self.elements.iter().map(|(held, value)| (*held, operator.level_of(value))));
        logic.by_cases(&[(mixed, as_a_whole), (logic.not(mixed), each)])
    }

    /// The chosen value, and a formula for having chosen it.
    pub(super) fn value(&self, space: &VariableSpace, choice: &Assignment) -> (Option<Value>, Formula) {
        let logic = &space.logic;
        if let Some((case, value)) = self.wholes.iter().find(|(case, _)| logic.holds(*case, choice)) {
            return (value.clone(), *case);
        }
        let is_list = logic.holds(self.list, choice);
        let mut chosen = if is_list { self.list } else { self.object };
        let mut value_of = |shape: &Self| {
            let (value, case) = shape.value(space, choice);
            chosen = logic.and(chosen, case);
            value
        };
        if !is_list {
            let members =
                self.members.iter().filter_map(|(key, shape)| Some((key.clone(), value_of(shape)?)));
            return (Some(members.collect::<Map<_, _>>().into()), chosen);
        }
        let placed: BTreeMap<_, _> = self
            .positions
            .range(..MAX_POSITION)
            .filter_map(|(at, shape)| Some((*at, value_of(shape)?)))
            .collect();
        let held: Vec<_> = self.elements.iter().filter(|(held, _)| logic.holds(*held, choice)).collect();
        let filler = held.first().map_or(Value::Null, |it| it.1.clone());
        let length = placed.keys().last().map_or(0, |last| last + 1);
        let front = (0..length).map(|at| placed.get(&at).unwrap_or(&filler).clone());
        let list = front.chain(held.iter().map(|it| it.1.clone())).collect();
        (Some(list), logic.and(chosen, logic.all(held.iter().map(|it| it.0))))
    }
}

/// All that a test can learn from one element of a list.
fn levels_as_element(test: &ArgumentTest, value: &Value, depth: usize) -> Vec<Match> {
    match test.pointer.get(depth) {
        None => {
            let operators = test.operators.iter().filter(|operator| test.looks_into(operator));
            operators.map(|it| if value.is_string() { it.level_of(value) } else { Match::Partly }).collect()
        }
        Some(step) if step == "*" => vec![test.level_at(Some(value), depth + 1)],
        Some(_) => Vec::new(),
    }
}
