//! One sample for each class of values that some policies can tell apart.
//!
//! A list here may hold several samples of a class. What matters is that it misses none.

mod automaton;
mod hosts;
pub(super) mod numbers;
mod paths;
pub(super) mod text;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use automaton::Dfa;
pub(super) use automaton::Samples;
pub(super) use paths::{MAX_PATH_TESTS, SUPPOSED_HOST_EXECUTED};

use super::{Budget, Invariant, Scope, TooLarge};
use crate::rules::Rule;
use crate::rules::value::ValueTest;
use crate::{Policy, Resolver};

/// What one analysis is about, and the classes that it has needed so far.
pub(crate) struct Universe<'a> {
    pub policies: &'a [Arc<Policy>],
    pub invariants: &'a [Invariant],
    pub scope: &'a Scope,
    pub resolver: &'a dyn Resolver,
    pub budget: Budget,
    automata: RefCell<HashMap<text::Expression, Option<Rc<Dfa>>>>,
    paths: OnceCell<Result<Samples, TooLarge>>,
    urls: OnceCell<Vec<String>>,
    words: OnceCell<Vec<String>>,
}

impl<'a> Universe<'a> {
    pub(super) fn new(
        policies: &'a [Arc<Policy>],
        invariants: &'a [Invariant],
        scope: &'a Scope,
        resolver: &'a dyn Resolver,
    ) -> Self {
        let (budget, automata, paths, urls, words) = Default::default();
        Self { policies, invariants, scope, resolver, budget, automata, paths, urls, words }
    }

    /// The conditions of the invariants and their exemptions.
    pub(super) fn promises(&self) -> impl Iterator<Item = &'a Rule> + use<'a> {
        self.invariants
            .iter()
            .flat_map(|it| [&it.condition].into_iter().chain(&it.exemptions))
            .map(|it| &**it)
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &'a Rule> + use<'a> {
        self.policies.iter().flat_map(|it| it.rules.iter().chain(&it.guards)).chain(self.promises())
    }

    fn value_tests(&self) -> impl Iterator<Item = &'a ValueTest> + use<'a> {
        self.rules().flat_map(|rule| &rule.values)
    }

    pub(super) fn paths(&self) -> Result<&Samples, TooLarge> {
        self.paths.get_or_init(|| paths::samples(self)).as_ref().map_err(|error| *error)
    }

    /// For the URL roles.
    pub(super) fn urls(&self) -> &[String] {
        self.urls.get_or_init(|| hosts::urls(self))
    }

    /// For the roles that are neither paths nor URLs.
    pub(super) fn words(&self) -> &[String] {
        self.words.get_or_init(|| hosts::words(self))
    }

    fn automaton(&self, expression: &text::Expression) -> Result<Option<Rc<Dfa>>, TooLarge> {
        const COST_OF_FAILING: usize = 1_000_000;
        if let Some(known) = self.automata.borrow().get(expression) {
            return Ok(known.clone());
        }
        let dfa = Dfa::new(&expression.regex, expression.is_glob).map(Rc::new);
        self.budget.spend(dfa.as_ref().map_or(COST_OF_FAILING, |dfa| 2 * dfa.size()))?;
        self.automata.borrow_mut().insert(expression.clone(), dfa.clone());
        Ok(dfa)
    }
}
