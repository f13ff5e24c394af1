//! Runs several patterns side by side to find one string for each way that they can match together.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

use crate::analysis::scope::{Budget, TooLarge};

const MAX_AUTOMATON_BYTES: usize = 2 << 20;
const MAX_PRODUCT_STATES: usize = 50_000;
const MATCHED: u32 = 0;
const FAILED: u32 = 1;
const START: u32 = 2;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Expression {
    pub regex: String,
    pub is_glob: bool,
}

/// Tells whether a regex is found in a string. Once that is certain, it stays in `MATCHED` or `FAILED`.
pub(super) struct Dfa {
    class_of: [u8; 256],
    classes: usize,
    next: Vec<u32>,
    accepts: Vec<bool>,
}

impl Dfa {
    /// `None` if the regex is too large, or needs a Unicode word boundary. A glob's regex is over bytes.
    pub(super) fn new(regex: &str, is_glob: bool) -> Option<Self> {
        let limit = Some(MAX_AUTOMATON_BYTES);
        let config = dense::Config::new().start_kind(StartKind::Unanchored).accelerate(false);
        let dfa = dense::Builder::new()
            .configure(config.dfa_size_limit(limit).determinize_size_limit(limit))
            .syntax(syntax::Config::new().utf8(!is_glob).dot_matches_new_line(is_glob))
            .thompson(thompson::Config::new().utf8(!is_glob))
            .build(regex)
            .ok()?;
        let class_of: [u8; 256] = std::array::from_fn(|byte| dfa.byte_classes().get(byte as u8));
        let bytes: Vec<_> = dfa.byte_classes().representatives(..).filter_map(|unit| unit.as_u8()).collect();
        let mut next: Vec<_> = [MATCHED, FAILED].iter().flat_map(|sink| vec![*sink; bytes.len()]).collect();
        let mut accepts = vec![true, false];
        let mut states = IndexSet::from([dfa.start_state(&start::Config::new()).ok()?]);
        while let Some(&state) = states.get_index(accepts.len() - START as usize) {
            accepts.push(dfa.is_match_state(dfa.next_eoi_state(state)));
            next.extend(bytes.iter().map(|byte| match dfa.next_state(state, *byte) {
                reached if dfa.is_match_state(reached) => MATCHED,
                reached if dfa.is_dead_state(reached) => FAILED,
                reached => START + states.insert_full(reached).0 as u32,
            }));
        }
        Some(Self { class_of, classes: bytes.len(), next, accepts })
    }

    pub(super) fn size(&self) -> usize {
        self.next.len()
    }

    pub(super) fn after(&self, text: &str) -> DfaCursor<'_> {
        DfaCursor { dfa: self, state: self.run(START, text), ending: "" }
    }

    fn step(&self, state: u32, byte: u8) -> u32 {
        self.next[state as usize * self.classes + usize::from(self.class_of[usize::from(byte)])]
    }

    fn run(&self, state: u32, text: &str) -> u32 {
        text.bytes().fold(state, |state, byte| self.step(state, byte))
    }
}

/// A pattern part of the way through a string.
#[derive(Clone, Copy)]
pub(super) struct DfaCursor<'a> {
    dfa: &'a Dfa,
    pub state: u32,
    /// Text that is appended to each string before it is matched.
    ending: &'static str,
}

impl DfaCursor<'_> {
    pub(super) fn ending_in(self, ending: &'static str) -> Self {
        Self { ending, ..self }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.state < START
    }

    fn accepts_in(&self, state: u32) -> bool {
        self.dfa.accepts[self.dfa.run(state, self.ending) as usize]
    }

    pub(super) fn accepts(&self, text: &str) -> bool {
        self.accepts_in(self.dfa.run(self.state, text))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Samples {
    pub texts: Vec<String>,
    /// Some class may have no sample.
    pub is_partial: bool,
}

/// The shortest string for each combination of answers, among those that the first machine accepts.
fn explore(machines: &[DfaCursor], budget: &Budget) -> Result<Samples, TooLarge> {
    let readable = (b'a'..=b'z').rev().chain(b'0'..=b'9').chain(b'!'..=b'~').chain([b' ']);
    let mut alphabet = IndexMap::new();
    for byte in readable.chain(0..=u8::MAX) {
        let classes: Vec<_> = machines.iter().map(|it| it.dfa.class_of[usize::from(byte)]).collect();
        alphabet.entry(classes).or_insert(byte);
    }
    let first: Vec<_> = machines.iter().map(|machine| machine.state).collect();
    let mut reached = IndexMap::from([(first, (0, 0))]);
    let (mut samples, mut seen, mut next) = (Samples::default(), HashSet::new(), Vec::new());
    for index in 0.. {
        let Some(states) = reached.get_index(index).map(|(states, _)| states.clone()) else { break };
        let answers: Vec<_> = machines.iter().zip(&states).map(|(it, state)| it.accepts_in(*state)).collect();
        if answers[0] && seen.insert(answers) {
            let way = std::iter::successors(Some(index), |at| Some(reached[*at].0));
            let mut bytes: Vec<_> = way.take_while(|at| *at != 0).map(|at| reached[at].1).collect();
            bytes.reverse();
            samples.texts.extend(String::from_utf8(bytes));
        }
        if reached.len() > MAX_PRODUCT_STATES {
            samples.is_partial = true;
            continue;
        }
        budget.spend(alphabet.len() * (1 + machines.len() / 16))?;
        for &byte in alphabet.values().filter(|byte| machines[0].dfa.step(states[0], **byte) != FAILED) {
            next.clear();
            next.extend(machines.iter().zip(&states).map(|(it, state)| it.dfa.step(*state, byte)));
            if !reached.contains_key(&next) {
                reached.insert(next.clone(), (index, byte));
            }
        }
    }
    Ok(samples)
}

/// Patterns that would make the search much larger. A string can usually be made to match one by adding to it, and
/// `variants` lists such additions.
pub(super) struct ExtraPatterns<'a> {
    pub machines: Vec<DfaCursor<'a>>,
    pub variants: fn(&str) -> Vec<String>,
}

impl ExtraPatterns<'_> {
    pub(super) const NONE: Self = Self { machines: Vec::new(), variants: |text| vec![text.to_owned()] };
}

/// Like [`explore`] over `machines` and `extras` together. The extras are searched only if their variants miss a
/// combination.
pub(super) fn cover(
    machines: &[DfaCursor],
    extras: &ExtraPatterns,
    budget: &Budget,
) -> Result<Samples, TooLarge> {
    let plain = explore(machines, budget)?;
    let all = [machines, &extras.machines].concat();
    let mut seen = HashSet::new();
    let mut is_new = |text: &String| {
        let answers: Vec<_> = all.iter().map(|machine| machine.accepts(text)).collect();
        answers[0] && seen.insert(answers)
    };
    let mut texts: Vec<_> = plain.texts.iter().flat_map(|text| (extras.variants)(text)).collect();
    texts.retain(&mut is_new);
    if plain.is_partial || texts.len() == plain.texts.len() << extras.machines.len() {
        return Ok(Samples { texts, ..plain });
    }
    let exact = explore(&all, budget)?;
    texts.extend(exact.texts.into_iter().filter(is_new));
    Ok(Samples { texts, ..exact })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(regexes: &[&str]) -> Vec<String> {
        let dfas: Vec<_> = regexes.iter().map(|regex| Dfa::new(regex, false).unwrap()).collect();
        let machines: Vec<_> = dfas.iter().map(|dfa| dfa.after("")).collect();
        explore(&machines, &Budget::default()).unwrap().texts
    }

    #[test]
    fn finds_each_combination_that_exists_and_no_other() {
        assert_eq!(samples(&["^[ab]*$", "^a", "b$"]), ["", "b", "a", "ab"]);
        assert_eq!(samples(&["^[ab]*$", "ab", "^(a|b)*ab(a|b)*$"]), ["", "ab"], "the two are the same");
        assert_eq!(samples(&["^(?s:.*)$", "é"]), ["", "é"]);
    }

    #[test]
    fn an_automaton_has_2_mib() {
        // Every ASCII byte is told apart, so a state takes 1 KiB. A few states stand for no byte.
        let ascii: String = (0..128).map(|byte| format!(r"\x{byte:02x}")).collect();
        let fits = |length: usize| Dfa::new(&format!("^{ascii}a{{{}}}$", length - 128), false).is_some();
        assert_eq!([2048 - 8, 2048].map(fits), [true, false]);
    }

    #[test]
    fn a_search_has_50_000_states() {
        for (states, is_partial) in [(50_000, false), (50_001, true)] {
            let ring = (1..=states).map(|state| START + state % states);
            let next: Vec<_> = [MATCHED, FAILED].into_iter().chain(ring).collect();
            let dfa = Dfa { class_of: [0; 256], classes: 1, accepts: vec![true; next.len()], next };
            assert_eq!(explore(&[dfa.after("")], &Budget::default()).unwrap().is_partial, is_partial);
        }
    }
}
