//! Samples for the `args` conditions that end at one place in the arguments.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::analysis::TooLarge;
use crate::analysis::classes::text::Language;
use crate::analysis::classes::{Universe, numbers};
use crate::rules::argument::{ArgumentTest, Literal, Operator};
use crate::values::number::Decimal;

#[derive(Default)]
pub(super) struct Demands {
    pub language: Language,
    pub strings: Vec<Value>,
    /// Booleans, numbers, and the arrays and objects that a condition spells out.
    pub others: Vec<Value>,
    pub is_partial: bool,
}

impl Demands {
    pub(super) fn new(universe: &Universe, tests: &[&ArgumentTest], depth: usize) -> Result<Self, TooLarge> {
        let mut demands = Self::default();
        if tests.is_empty() {
            return Ok(demands);
        }
        let mut bounds: BTreeSet<_> = Decimal::parse("0").into_iter().collect();
        let mut spelt_out = Vec::new();
        for operator in
            tests.iter().filter(|test| test.pointer.len() == depth).flat_map(|test| &test.operators)
        {
            let literals = match operator {
                Operator::Equals(literal) => std::slice::from_ref(literal),
                Operator::In(literals) => literals,
                Operator::Min(bound) | Operator::Max(bound) => &[Literal::Number(bound.clone())],
                Operator::Glob(patterns) => {
                    patterns.iter().for_each(|pattern| demands.language.add(pattern));
                    continue;
                }
                Operator::Regex(regex) => {
                    demands.language.add_regex(regex.as_str());
                    continue;
                }
                Operator::Is(_) => continue,
            };
            for literal in literals {
                match literal {
                    Literal::Number(number) => _ = bounds.insert(number.clone()),
                    Literal::Other(Value::String(text)) => _ = demands.language.literals.insert(text.clone()),
                    Literal::Other(value) => spelt_out.push(value.clone()),
                }
            }
        }
        // The empty string is falsy, and so a class of its own.
        let was_named = !demands.language.literals.insert(String::new());
        let mut strings = demands.language.samples(universe)?;
        if !was_named {
            demands.language.literals.remove("");
        }
        strings.texts.sort_by_key(String::is_empty);
        let (numbers, lacks_numbers) = numbers::samples(&bounds);
        demands.strings = strings.texts.into_iter().map(Value::String).collect();
        demands.others = [json!(true), json!(false)].into_iter().chain(numbers).chain(spelt_out).collect();
        demands.is_partial = strings.is_partial || lacks_numbers;
        Ok(demands)
    }
}
