//! Samples for the `args` conditions that end at one place in the arguments.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::analysis::classes::text::StringConditions;
use crate::analysis::classes::{Analysis, numbers};
use crate::analysis::scope::TooLarge;
use crate::rules::argument::{ArgumentTest, Literal, Operator};
use crate::values::number::Decimal;

#[derive(Default)]
pub(super) struct ConditionSamples {
    pub language: StringConditions,
    pub strings: Vec<Value>,
    /// Booleans, numbers, and the arrays and objects that a condition spells out.
    pub others: Vec<Value>,
    pub is_partial: bool,
}

impl ConditionSamples {
    pub(super) fn new(analysis: &Analysis, tests: &[&ArgumentTest], depth: usize) -> Result<Self, TooLarge> {
        let mut conditions = Self::default();
        if tests.is_empty() {
            return Ok(conditions);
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
                    patterns.iter().for_each(|pattern| conditions.language.add(pattern));
                    continue;
                }
                Operator::Regex(regex) => {
                    conditions.language.add_regex(regex.as_str());
                    continue;
                }
                Operator::Is(_) => continue,
            };
            for literal in literals {
                match literal {
                    Literal::Number(number) => _ = bounds.insert(number.clone()),
                    Literal::Other(Value::String(text)) => {
                        _ = conditions.language.literals.insert(text.clone())
                    }
                    Literal::Other(value) => spelt_out.push(value.clone()),
                }
            }
        }
        // The empty string is falsy, and so a class of its own.
        let was_named = !conditions.language.literals.insert(String::new());
        let mut strings = conditions.language.samples(analysis)?;
        if !was_named {
            conditions.language.literals.remove("");
        }
        strings.texts.sort_by_key(String::is_empty);
        let (numbers, lacks_numbers) = numbers::samples(&bounds);
        conditions.strings = strings.texts.into_iter().map(Value::String).collect();
        conditions.others = [json!(true), json!(false)].into_iter().chain(numbers).chain(spelt_out).collect();
        conditions.is_partial = strings.is_partial || lacks_numbers;
        Ok(conditions)
    }
}
